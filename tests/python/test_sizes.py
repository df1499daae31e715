"""Open sizes, donated arguments and caches that grow."""

import pickle
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import assert_alike, by_onnx_runtime, normal, parsed
from programs import ROOT


def exported(function, *shapes, dtype=np.float32):
    scope = jax.export.SymbolicScope()
    specs = [jax.export.symbolic_shape(shape, scope=scope) for shape in shapes]
    return jax.export.export(jax.jit(function))(*(jax.ShapeDtypeStruct(s, dtype) for s in specs))


def variants(kernel):
    return len(kernel.__reduce__()[2]["variants"])


SIMILARITY = parsed("""g (float[rows, 8] x, float[rows] bias) => (float[rows, rows] y) {
  t = Transpose(x)
  s = MatMul(x, t)
  b = Add(s, bias)
  y = Softmax(b)
}""")

DECODER = parsed("""g (float[2, new, 8] x, float[2, past, 8] cache) => (float[] y, float[] next) {
  next = Concat<axis = 1>(cache, x)
  t = Transpose<perm = [0, 2, 1]>(next)
  s = MatMul(x, t)
  y = MatMul(s, next)
}""")

LOOKUP = parsed("""g (float[64, 4] state, float[1, 4] row, int64[1, 1] at) => (float[64, 4] y) {
  y = ScatterND(state, at, row)
}""")


def similarity(x, bias):
    s = x.astype(np.float64) @ x.T + bias
    e = np.exp(s - s.max(1, keepdims=True, initial=-np.inf))
    return e / e.sum(1, keepdims=True)


def test_a_few_kernels_serve_every_size():
    kernel = isoform.compile(SIMILARITY, require_proved_kernels=True)
    for rows in [*range(70), 511, 512, 513, 1000]:
        x, bias = normal(rows, 8), normal(rows)
        assert_allclose(kernel(x, bias), similarity(x, bias), atol=1e-5)
    assert variants(kernel) == 4
    assert_array_equal(pickle.loads(pickle.dumps(kernel))(x, bias), kernel(x, bias))


def test_errors_name_the_dimension():
    kernel = isoform.compile(SIMILARITY, shapes={"rows": range(2, 10)})
    with pytest.raises(isoform.Error, match="'rows' must be from 2 to 9"):
        kernel(normal(10, 8), normal(10))
    with pytest.raises(isoform.Error, match="rows"):
        kernel(normal(4, 8), normal(5))
    with pytest.raises(isoform.Error, match="rows"):
        isoform.compile(SIMILARITY)(normal(4, 8), normal(5))
    with pytest.raises(isoform.Error, match="'columns' is not a dimension"):
        isoform.compile(SIMILARITY, shapes={"columns": range(2, 10)})


def test_what_needs_numbers_refuses_a_range():
    with pytest.raises(isoform.Error, match="one size for dimension 'rows'"):
        isoform.optimize(SIMILARITY, shapes={"rows": range(2, 10)})


def test_the_report_names_the_op_that_fixed_a_size():
    kernel = isoform.compile(exported(lambda x: jnp.sort(x, 1), "n, m"))
    for shape in [(3, 5), (9, 5), (4, 6)]:
        x = normal(*shape)
        assert_array_equal(kernel(x), np.sort(x, 1))
    fixed_by = {size["name"]: size["fixed_by"] for size in kernel.report["sizes"]}
    assert "sort" in fixed_by["m"] and not fixed_by["n"]
    assert variants(kernel) == 2


def test_the_assertions_of_an_export_are_obeyed():
    kernel = isoform.compile(exported(lambda x: x.reshape(-1, 2).sum(1), "2 * n"))
    for size in (2, 6, 40):
        x = normal(size)
        assert_array_equal(kernel(x), x[::2] + x[1::2])
    for size in (0, 7):
        with pytest.raises(isoform.Error, match="'n'"):
            kernel(normal(size))


def test_a_symbol_is_one_dimension_in_all_its_places():
    kernel = isoform.compile(exported(jnp.matmul, "n, 3", "3, n"), shapes={"n": range(1, 50)})
    assert [size["name"] for size in kernel.report["sizes"]] == ["n"]
    a, b = normal(7, 3), normal(3, 7)
    assert_allclose(kernel(a, b), a @ b, atol=1e-5)


def test_a_range_may_relate_its_dimensions():
    model = parsed("""g (float[a] x, float[b] y, float[c] z) => (float[] sum) {
      both = Concat<axis = 0>(x, y)
      sum = Add(both, z)
    }""")
    kernel = isoform.compile(model, shapes={"a": range(1, 9), "b": range(1, 9), "c": range(2, 17)})
    x, y, z = normal(3), normal(4), normal(7)
    assert_array_equal(kernel(x, y, z), np.concatenate([x, y]) + z)
    with pytest.raises(isoform.Error, match=r"c = a \+ b"):
        kernel(x, y, normal(8))


def test_a_library_takes_its_sizes_from_c(cli, tmp_path):
    onnx.save(SIMILARITY, tmp_path / "k.onnx")
    cli("compile", "k.onnx", "--shape", "rows=0..40", "-o", "k.so", cwd=tmp_path)
    (tmp_path / "main.c").write_text("""
        #include "k.h"
        int main(void) {
          float x[24] = {0}, bias[3] = {0}, y[10] = {0};
          int64_t sizes[] = {3}, shape[2];
          k_result_shape(0, sizes, shape);
          if (shape[0] != 3 || shape[1] != 3) return 1;
          if (k_run(x, bias, y, K_SIZE_ROWS_MAX + 1, NULL) < ISOFORM_ASSERTION_FAILED) return 2;
          if (k_run(x, bias, y, 0, NULL) != ISOFORM_OK || y[0] != 0) return 3;
          return k_run(x, bias, y, 3, NULL) != ISOFORM_OK || y[8] != 1.0f / 3 || y[9] != 0;
        }""")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "main.c", "./k.so"], cwd=tmp_path, check=True)
    subprocess.run(["./a.out"], cwd=tmp_path, check=True)


def test_a_library_for_a_range_holds_no_path(cli, tmp_path):
    (tmp_path / "f.mlir").write_text("""
      func.func @main(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
        %sum = stablehlo.add %x, %y : tensor<?xf32>
        return %sum : tensor<?xf32>
      }""")
    ranges = ["--shape=in0[0]=2..9", "--shape=in1[0]=2..9"]
    cli("compile", tmp_path / "f.mlir", *ranges, "-o", tmp_path / "f.so")
    written = (tmp_path / "f.so").read_bytes()
    assert b"stablehlo.add needs" in written and bytes(tmp_path) not in written


def test_a_donated_argument_is_updated_unless_the_call_is_refused():
    kernel = isoform.compile(LOOKUP, donate_argnums="state")
    state, row = normal(64, 4), normal(1, 4)
    expected = state.copy()
    with pytest.raises(isoform.Error, match="out of range"):
        kernel(state, row, [[64]])
    assert_array_equal(state, expected)
    expected[5] = row
    assert np.shares_memory(kernel(state, row, [[5]]), state)
    assert_array_equal(state, expected)


def test_a_donation_in_the_source_only_permits():
    def step(state, row):
        return jax.lax.dynamic_update_slice(state, row + state[-1:], (3, 0))

    state, row = normal(4096, 64), normal(1, 64)
    before, expected = state.copy(), np.asarray(step(state, row))
    kernel = isoform.compile(jax.jit(step, donate_argnums=0).lower(state, row))
    for function in (kernel, isoform.jit(step, donate_argnums=0)):
        assert_array_equal(function(state, row), expected)
        assert_array_equal(state, before)
    kernel(state, row, out=state)
    assert_array_equal(state, expected)
    assert kernel.report["donations"][0]["in_place"]


def test_an_update_may_read_another_view_of_the_state():
    kernel = isoform.compile(exported(lambda a, b: a + b[::-1], "n", "n"), donate_argnums=0)
    x = np.arange(300, dtype=np.float32)
    assert_array_equal(kernel(x, x), np.full(300, 299))


def test_a_cache_that_is_handed_back_grows_in_place():
    kernel = isoform.compile(DECODER)
    rows = normal(2, 600, 8).round()
    cache, in_place = rows[:, :0], 0
    for end in range(3, 600):
        new = rows[:, cache.shape[1] : end]
        y, longer = kernel(new, cache)
        in_place += np.shares_memory(longer, cache)
        cache = longer
        assert_array_equal(cache, rows[:, :end])
        assert_array_equal(y, new @ cache.mT @ cache)
    assert in_place > 590


def test_beams_that_part_keep_their_own_rows():
    kernel = isoform.compile(DECODER)
    rng = np.random.default_rng(0)
    beams = [(np.zeros((2, 2, 8), np.float32),) * 2]
    for _ in range(200):
        cache, expected = beams[rng.integers(max(len(beams) - 4, 0), len(beams))]
        new = normal(2, int(rng.integers(1, 3)), 8)
        beams.append((kernel(new, cache)[1], np.concatenate([expected, new], 1)))
    for cache, expected in beams:
        assert_array_equal(cache, expected)


@pytest.mark.parametrize("threads", [1, 4])
def test_memory_is_flat_over_many_sizes(threads):
    kernel, rows = isoform.compile(DECODER, threads=1), normal(2, 400, 8)

    def serve(seed):
        cache = rows[:, :0]
        for new in np.random.default_rng(seed).integers(1, 30, 250):
            cache = kernel(rows[:, :new], cache if cache.shape[1] < 400 else rows[:, :new])[1]

    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(serve, range(8)))
        before, compiled = resident_bytes(), variants(kernel)
        list(pool.map(serve, [*range(8)] * 5))
    assert variants(kernel) == compiled <= 6
    assert resident_bytes() - before < 8 << 20


def test_the_example_ranks_sentences():
    sentences = ["How do I bake bread?", "The train is late.", "Knead the dough and let it rise."]
    command = [sys.executable, ROOT / "examples/serving/embed.py", *sentences]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    assert [line[7:] for line in lines] == [sentences[2], sentences[1]]


@pytest.mark.parametrize(
    "op", ["Conv<pads = [4, 4], dilations = [2]>", "ConvTranspose<strides = [2]>"]
)
def test_a_convolution_along_an_open_axis_has_register_tiles(op, cli, tmp_path):
    model = parsed(
        f"g (float[1, 32, t] x) => (float[1, 32, u] y) {{ y = {op}(x, w) }}",
        w=normal(32, 32, 5),
    )
    onnx.save(model, tmp_path / "m.onnx")
    assert "a tile of" in cli("plan", tmp_path / "m.onnx", "--shape", "t=2..512").stdout
    kernel = isoform.compile(model, require_proved_kernels=True)
    for length in (2, 3, 77, 512):
        x = normal(1, 32, length)
        assert_alike(kernel(x), by_onnx_runtime(model, {"x": x}), atol=1e-4)


def test_the_search_ends_on_pads_and_crops_by_open_amounts():
    model = parsed(
        "g (float[n, m] x) => (float[5, 2] y) { y = CenterCropPad(x, to) }", to=np.int64([5, 2])
    )
    kernel, x = isoform.compile(model), normal(3, 5)
    assert_allclose(kernel(x), np.pad(x[:, 1:3], [(1, 1), (0, 0)]))
    assert kernel.report["saturation"]["stop_reason"] == "saturated"


def test_every_count_of_rows_in_a_last_tile():
    w = normal(700, 80)
    kernel = isoform.compile(
        parsed("g (float[n, 700] x) => (float[n, 80] y) { y = MatMul(x, w) }", w=w)
    )
    for rows in range(2, 32):
        x = normal(rows, 700)
        assert_allclose(kernel(x), x.astype(float) @ w, atol=2e-4)


@pytest.mark.parametrize("optimize", [False, True])
def test_work_on_constants_of_an_open_size_waits_for_the_call(optimize):
    def counted(x):
        ones = jnp.ones_like(x)
        return ones.sum(), ones.at[np.array([0, 2])].add(1), ones[np.array([1, 4])]

    kernel = isoform.compile(exported(counted, "n + 5"), optimize=optimize)
    for length in (6, 40):
        assert_alike(kernel(normal(length)), [*map(np.asarray, counted(normal(length)))])


@pytest.mark.parametrize("most", [3, 6, 12, 16, 40])
def test_a_running_total_over_the_lesser_of_two_sizes(most):
    def first_totals(x):
        return jnp.cumsum(x[: jax.core.min_dim(x.size, most)])

    kernel = isoform.compile(exported(first_totals, "n"))
    for length in (2, 5, 50):
        x = normal(length)
        assert_allclose(kernel(x), np.cumsum(x[:most]), atol=1e-5)


@pytest.mark.parametrize("most", [3, 8, 12, 16])
def test_a_running_total_over_a_short_range(most):
    shapes = {"n": range(1, most + 1)}
    kernel = isoform.compile(exported(jnp.cumsum, "n"), shapes=shapes, require_proved_kernels=True)
    for x in map(normal, shapes["n"]):
        assert_allclose(kernel(x), np.cumsum(x), atol=1e-5)
