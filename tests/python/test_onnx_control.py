"""Loops, sequences, sizes that depend on the data, and transforms."""

import pickle

import isoform
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx_models import Op, assert_alike, by_onnx_runtime, fixed, normal, parsed, uniform

F32 = np.float32


def agree(model, *feeds):
    kernel = isoform.compile(model, threads=1)
    for feed in feeds:
        assert_alike(kernel(**feed), by_onnx_runtime(model, feed))
    return kernel


DOUBLING = """g (int64 most, float[3] x) => (float[3] y, float[n, 3] all) {
  yes = Constant<value = bool {1}>()
  y, all = Loop(most, yes, x) <body = b (int64 i, bool c, float[3] s) => (bool go, float[3] t,
                                                                          float[3] row) {
    t = Add(s, s)
    row = Mul(t, x)
    top = ReduceMax<keepdims = 0>(t)
    limit = Constant<value = float {100}>()
    go = Less(top, limit)
  }>
}"""


def test_a_loop_ends_by_its_count_or_its_condition():
    x = F32([1, 2, 3])
    agree(parsed(DOUBLING), *({"most": np.array(n), "x": x} for n in (3, 50, 1)))


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_over_an_open_length(direction):
    model = parsed(
        f"""g (float[2] first, float[2, n] x) => (float[2] last, float[n, 2] all) {{
          last, all = Scan<num_scan_inputs = 1, scan_input_axes = [1],
                           scan_input_directions = [{direction}],
                           body = b (float[2] s, float[2] a) => (float[2] t, float[2] u) {{
            t = Add(s, a)
            u = Tanh(t)
          }}>(first, x)
        }}"""
    )
    agree(model, *({"first": normal(2), "x": normal(2, n)} for n in (5, 40, 1)))


def test_the_branches_of_an_if_may_differ_in_shape():
    model = parsed(
        """g (bool c, float[4] x) => (float[n] y) {
          y = If(c) <then_branch = a () => (float[8] t) { t = Concat<axis = 0>(x, x) },
                     else_branch = b () => (float[4] e) { e = Neg(x) }>
        }"""
    )
    agree(model, *({"c": np.array(c), "x": normal(4)} for c in (True, False, True)))


def test_sequences_of_a_fixed_length():
    model = parsed(
        """g (float[3, 4] x) => (float[4, 4] y, int64 n) {
          rows = SplitToSequence<keepdims = 0>(x)
          at = Constant<value = int64 {-1}>()
          last = SequenceAt(rows, at)
          turned = Neg(last)
          more = SequenceInsert(rows, turned)
          n = SequenceLength(more)
          y = ConcatFromSequence<axis = 1, new_axis = 1>(more)
        }"""
    )
    agree(model, {"x": normal(3, 4)})


def test_a_map_over_a_sequence():
    model = parsed(
        """g (float[2] x, float[3] y) => (float[5] z) {
          pair = SequenceConstruct(x, y)
          none = SequenceEmpty()
          one = SequenceInsert(none, x)
          extra = ConcatFromSequence<axis = 0>(one)
          three = SequenceInsert(pair, extra)
          two = SequenceErase(three)
          mapped = SequenceMap<body = b (float[n] a) => (float[n] e) { e = Exp(a) }>(two)
          z = ConcatFromSequence<axis = 0>(mapped)
        }"""
    )
    agree(model, {"x": normal(2), "y": normal(3)})


POSITIVE = """g (float[n] x) => (float[m] y, int64[1, m] at) {
  zero = Constant<value = float {0}>()
  keep = Greater(x, zero)
  at = NonZero(keep)
  picked = Compress(x, keep)
  y = Softmax<axis = 0>(picked)
}"""


def test_lengths_from_the_data_share_their_kernels():
    feeds = [{"x": np.append(normal(n), F32([1, 2]))} for n in range(1, 90, 4)]
    kernel = agree(parsed(POSITIVE), *feeds)
    compiled = len(kernel._model.variants())
    assert compiled <= 3
    assert kernel(-np.ones(5, F32))[0].shape == (0,)
    assert_alike(pickle.loads(pickle.dumps(kernel))(**feeds[0]), kernel(**feeds[0]))


def test_a_range_and_an_expansion_of_a_computed_length():
    model = parsed(
        """g (float[k] durations) => (float[n, 2] y) {
          whole = Ceil(durations)
          total = ReduceSum<keepdims = 0>(whole)
          zero = Constant<value = float {0}>()
          one = Constant<value = float {1}>()
          steps = Range(zero, total, one)
          last = Constant<value = int64[1] {1}>()
          column = Unsqueeze(steps, last)
          length = Shape(steps)
          two = Constant<value = int64[1] {2}>()
          shape = Concat<axis = 0>(length, two)
          y = Expand(column, shape)
        }"""
    )
    agree(model, *({"durations": uniform(0, 9, k)} for k in (3, 7, 200)))


def test_a_range_of_floats_leaves_a_size_open():
    model = parsed(
        """g (float[n] x) => (float[n] y) {
          size = Size(x)
          limit = Cast<to = 1>(size)
          zero = Constant<value = float {0}>()
          one = Constant<value = float {1}>()
          steps = Range(zero, limit, one)
          y = Mul(x, steps)
        }"""
    )
    kernel = agree(model, {"x": normal(5)}, {"x": normal(77)})
    assert [size["fixed_by"] for size in kernel.report["sizes"]] == [""]


@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(is_sorted):
    case = Op("Unique", F32([3, 1, 3, 7, 1, 1]), sorted=is_sorted, outputs=4, opset=21)
    agree(case.model, case.arguments, {"x0": F32([2] * 6)})


def test_non_max_suppression():
    limits = fixed([5]), fixed([0.3], F32), fixed([0.2], F32)
    feeds = [{"x0": uniform(0, 4, 2, 30, 4), "x1": uniform(0, 1, 2, 3, 30)} for _ in range(3)]
    agree(Op("NonMaxSuppression", *feeds[0].values(), *limits, opset=21).model, *feeds)


def test_a_model_in_stages_is_no_library(cli, tmp_path):
    onnx.save(parsed(POSITIVE), tmp_path / "m.onnx")
    done = cli("compile", tmp_path / "m.onnx", "--shape", "n=4", "-o", tmp_path / "m.so", status=1)
    assert "NonZero" in done.stderr


def test_nodes_may_come_in_any_order_but_not_in_a_cycle():
    agree(parsed("g (float[2] x) => (float[2] y) { y = Exp(t)  t = Neg(x) }"), {"x": normal(2)})
    with pytest.raises(isoform.Error, match="cycle"):
        isoform.compile(parsed("g (float[2] x) => (float[2] y) { y = Add(t, x)  t = Neg(y) }"))


@pytest.mark.parametrize("length", [1, 2, 12, 17, 64, 210, 1009, 4096])
@pytest.mark.parametrize("inverse", [0, 1])
def test_a_transform_of_any_length_is_accurate(length, inverse):
    x = normal(2, length, 2)
    got = isoform.compile(Op("DFT", x, inverse=inverse, opset=20).model)(x)
    want = (np.fft.ifft if inverse else np.fft.fft)(x.astype(float) @ [1, 1j])
    assert_allclose(got @ [1, 1j], want, atol=1e-6 * abs(want).max())


def test_a_transform_of_prime_length_is_not_quadratic():
    def cost(length):
        model = Op("DFT", normal(1, length, 2), opset=20).model
        return isoform.compile(model, threads=1, optimize=False).report["cost"]["after"]

    assert cost(16381) < 40 * cost(1021)


def test_short_time_transform():
    signal, window = normal(2, 300, 1), np.hanning(50).astype(F32)
    got = isoform.compile(Op("STFT", signal, fixed(20), fixed(window, F32)).model)(signal)
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], 50, 1)[:, ::20]
    assert_allclose(got @ [1, 1j], np.fft.rfft(frames * window.astype(float)), atol=1e-5)


def test_a_cache_stays_in_place_across_stages_in_any_order():
    past = np.zeros((1, 1, 0, 16), F32)
    lengths = np.int32([0]), np.array(1, np.int32)
    name, heads = "com.microsoft.GroupQueryAttention", {"num_heads": 1, "kv_num_heads": 1}
    model = Op(name, *[normal(1, 1, 16)] * 3, past, past, *lengths, outputs=3, **heads).model
    for declared in model.graph.input[3:5]:
        declared.type.tensor_type.shape.dim[2].dim_param = "past"
    kernel, keys, values, places = isoform.compile(model), past, past, []
    for step in range(8):
        inputs = *[normal(1, 1, 16)] * 3, keys, values, lengths[0] + step, lengths[1] + step
        feed = {f"x{k}": np.asarray(x) for k, x in enumerate(inputs)}
        _, values, keys = results = kernel(**feed)
        assert_alike(results, by_onnx_runtime(model, feed))
        places.append({keys.ctypes.data, values.ctypes.data})
    assert places[-1] == places[-2] == places[-3]


def test_the_rows_of_a_loop_that_ends_by_chance_are_those_that_it_drew():
    kernel = isoform.compile(
        parsed(
            """g (int64 most) => (float[n] all) {
              all = Loop(most, "") <body = b (int64 i, bool c) => (bool go, float u) {
                drawn = RandomUniform<shape = [1], low = 1.0, high = 2.0>()
                u = Squeeze(drawn)
                go = Less(u, limit)
              }>
            }""",
            limit=np.array(1.7, F32),
        )
    )
    kernel.seed(1)
    runs = [kernel(np.array(500)) for _ in range(20)]
    assert all(rows[-1] >= 1.7 and ((rows[:-1] >= 1) & (rows[:-1] < 1.7)).all() for rows in runs)
    assert len({rows[0] for rows in runs}) == 20 and len({len(rows) for rows in runs}) > 2


def test_a_branch_that_is_not_taken_need_not_fit():
    model = parsed(
        """g (bool c, float[n] x, float[m] past) => (float[n] y) {
          y = If(c) <then_branch = a () => (float[n] t) { l = Gather(past, last) t = Add(x, l) },
                     else_branch = b () => (float[n] e) { e = Neg(x) }>
        }""",
        last=np.array(-1),
    )
    agree(model, *({"c": np.array(m > 0), "x": normal(3), "past": normal(m)} for m in (0, 2)))


def test_a_loop_over_no_rows():
    model = parsed(
        """g (float[n, 2] x, float[2] first) => (float[2] y) {
          sizes = Shape<end = 1>(x)
          count = Squeeze(sizes)
          y = Loop(count, "", first) <body = b (int64 i, bool c, float[2] s) =>
                                               (bool c, float[2] t) {
            row = Gather(x, i)
            t = Add(s, row)
          }>
        }"""
    )
    agree(model, *({"x": normal(n, 2), "first": normal(2)} for n in (0, 3)))


def test_nonzero_over_four_open_axes():
    model = parsed("g (bool[a, b, c, d] x) => (int64[4, n] y) { y = NonZero(x) }")
    agree(model, {"x": normal(2, 3, 4, 2) > 0})


def test_a_vector_times_columns_with_their_own_scales_is_a_vector():
    model = parsed(
        "g (uint8[8] a) => (uint8[4] y) { y = QLinearMatMul(a, s, z, w, scales, zeros, s, z) }",
        s=np.array(0.5, F32),
        z=np.array(3, np.uint8),
        w=np.arange(32, dtype=np.int8).reshape(8, 4),
        scales=F32([0.5, 0.25, 0.125, 0.0625]),
        zeros=np.zeros(4, np.int8),
    )
    agree(model, {"a": np.arange(8, dtype=np.uint8)})
