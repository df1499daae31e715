"""Random ops: their distributions, and when they repeat."""

import pickle

import isoform
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Op, fixed, parsed
from scipy import stats

F32 = np.float32
COUNT = 20000


def seeded(case, **options):
    kernel = isoform.compile(case.model, **options)
    kernel.seed(1)
    return kernel(*case.arguments.values())


@pytest.mark.parametrize(
    ("case", "law"),
    [
        (Op("RandomNormal", shape=[COUNT], mean=1.0, scale=2.0), stats.norm(1, 2)),
        (Op("RandomNormalLike", np.zeros(COUNT)), stats.norm()),
        (Op("RandomUniform", shape=[COUNT], low=-1.0, high=3.0), stats.uniform(-1, 4)),
        (Op("RandomUniformLike", np.zeros(COUNT, np.int32), dtype=11), stats.uniform()),
    ],
)
def test_draws_follow_their_law(case, law):
    x = seeded(case)
    assert stats.kstest(x, law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 0.03


def test_draws_of_classes():
    assert_allclose(seeded(Op("Bernoulli", np.full(COUNT, 0.3, F32))).mean(), 0.3, atol=0.015)
    drawn = seeded(Op("Multinomial", np.log(F32([[1, 2, 7]])), sample_size=COUNT))
    assert_allclose(np.bincount(drawn[0]) / COUNT, [0.1, 0.2, 0.7], atol=0.015)
    kept, mask = seeded(
        Op("Dropout", np.ones(COUNT, F32), fixed(0.75, F32), fixed(True, bool), outputs=2)
    )
    assert_array_equal(kept, 4 * mask)
    assert_allclose(mask.mean(), 0.25, atol=0.015)


def test_threads_change_no_draw():
    case = Op("RandomNormal", shape=[1 << 18])
    assert_array_equal(seeded(case, threads=1), seeded(case, threads=2))


def three_calls(kernel):
    calls = np.array([kernel() for _ in range(3)])
    assert len(np.unique(calls)) == calls.size
    return calls


def test_a_seed_in_the_model_repeats_the_sequence_of_calls():
    model = Op("RandomNormal", shape=[4], seed=5.0).model
    assert_array_equal(three_calls(isoform.compile(model)), three_calls(isoform.compile(model)))


def test_without_one_each_kernel_draws_afresh_until_it_is_seeded():
    first = isoform.compile(Op("RandomNormal", shape=[4]).model)
    second = pickle.loads(pickle.dumps(first))
    assert (three_calls(first) != three_calls(second)).all()
    for kernel in (first, second):
        kernel.seed(9)
    assert_array_equal(three_calls(first), three_calls(second))


def test_equal_nodes_and_rounds_of_a_loop_draw_apart():
    model = parsed(
        """g () => (float[4] a, float[4] b, float[3, 4] c) {
          a = RandomNormal<shape = [4]>()
          b = RandomNormal<shape = [4]>()
          n = Constant<value = int64 {3}>()
          yes = Constant<value = bool {1}>()
          c = Loop(n, yes) <body = body (int64 i, bool go) => (bool on, float[4] r) {
            on = Identity(go)
            r = RandomNormal<shape = [4]>()
          }>
        }"""
    )
    kernel = isoform.compile(model)
    kernel.seed(0)
    assert len(np.unique(np.vstack(kernel()))) == 20


def test_the_command_takes_a_seed(cli, tmp_path):
    model = Op("RandomNormal", shape=[4]).model
    onnx.save(model, tmp_path / "m.onnx")
    cli("run", tmp_path / "m.onnx", "--seed", 3, "-o", tmp_path / "y.npz")
    kernel = isoform.compile(model)
    kernel.seed(3)
    assert_array_equal(np.load(tmp_path / "y.npz")["out0"], kernel())
