"""What the newest JAX, MLIR and ONNX write. CI runs this file with the newest JAX too."""

import math
from fractions import Fraction

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import onnx.parser
import onnx.reference
import pytest
from mlir_programs import function, integers, normal, printed
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Op, fixed

X = np.float32([0.25, 4])


def test_jax_functions_that_newer_releases_spell_differently():
    def f(x, key):
        noise = jax.random.normal(jax.random.wrap_key_data(key), x.shape)
        special = jax.lax.lgamma(x) + jax.lax.digamma(x) + jax.nn.gelu(x, approximate=False)
        return noise + special + jnp.exp2(x) + jnp.log2(x)

    key = np.uint32([1, 2])
    assert_allclose(isoform.jit(f)(X, key), jax.jit(f)(X, key), rtol=1e-5)


@pytest.mark.parametrize("is_hoisted", [False, True])
def test_positions_are_those_of_the_users_function(is_hoisted):
    w, x = normal(32, 32), normal(2, 32)
    setting = "jax_use_simplified_jaxpr_constants"
    before = getattr(jax.config, setting, True)
    if hasattr(jax.config, setting):
        jax.config.update(setting, is_hoisted)
    try:
        f = jax.jit(lambda unused, a, key, b: a @ w - b)
        given = X, x, jax.random.key(0), 2 * x
        sources = f.lower(*given), jax.export.export(f)(*given)
        assert_allclose(isoform.jit(lambda a: a @ w)(x), x @ w, atol=1e-4)
    finally:
        if hasattr(jax.config, setting):
            jax.config.update(setting, before)
    for source in sources:
        kernel = isoform.compile(source, constants={1: x})
        assert [p.shape for p in kernel.arguments] == [(2,), (2,), (2, 32)]
        assert_allclose(kernel(X, np.uint32([0, 0]), b=2 * x), x @ w - 2 * x, atol=1e-4)


def test_jit_traces_again_when_jax_would():
    scale = 1.0
    f = isoform.jit(lambda x: x.astype(float) * scale)
    assert f(X).dtype == np.float32
    with jax.enable_x64(True):
        assert f(X).dtype == np.float64
    scale = 3.0
    assert_array_equal(f(X), X)
    jax.clear_caches()
    assert_array_equal(f(X), 3 * X)


OUTS = "outs(%a : $a) -> $a"
SPELLINGS = {
    "stablehlo.exp2 %a : $a": 2**X,
    "stablehlo.log2 %a : $a": np.log2(X),
    "stablehlo.custom_call @cpu_lgamma_ffi(%a) : ($a) -> $a": np.float32([*map(math.lgamma, X)]),
    "arith.maximumnumf %a, %a : $a": X,
    f"linalg.elementwise <add> ins(%a, %a : $a, $a) {OUTS}": X + X,
    f"linalg.elementwise kind=#linalg.elementwise_kind<atan> ins(%a : $a) {OUTS}": np.arctan(X),
    "linalg.map { arith.cmpf {predicate = 3 : i64} } ins(%a, %a : $a, $a) outs(%e : $r)": X >= X,
    "tensor.extract_slice %a[6] [0] [1] : $a to $r": X[:0],
}


@pytest.mark.parametrize("op", SPELLINGS)
def test_mlir_spellings(op):
    text = function(f"%e = tensor.empty() : $r\n%r = {op}", [X], [SPELLINGS[op]])
    assert_allclose(isoform.compile(text)(X), SPELLINGS[op], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_fma_rounds_once(dtype):
    a = normal(100, dtype=dtype)
    want = np.array([float(Fraction(float(x)) ** 2 - Fraction(float(x * x))) for x in a], dtype)
    text = function("%r = stablehlo.fma %a, %a, %b : $a", [a, a], [a])
    for source in text, printed(text), printed(text, "linalg"):
        assert_array_equal(isoform.compile(source)(a, -(a * a)), want)


def test_a_quantized_product_subtracts_its_zero_points():
    a, b = (integers(-128, 128, *shape, dtype=np.int8) for shape in ((5, 70), (70, 3)))
    want = (a.astype(np.int32) + 128) @ (b.astype(np.int32) - 7)
    body = """%za = arith.constant -128 : i32
      %zb = arith.constant 7 : i32
      %zero = arith.constant dense<0> : $r
      %r = linalg.quantized_matmul ins(%a, %b, %za, %zb : $a, $b, i32, i32)
        outs(%zero : $r) -> $r"""
    assert_array_equal(isoform.compile(function(body, [a, b], [want]))(a, b), want)


@pytest.mark.parametrize(("step", "sign"), [("math.fma %x, %x, %s", 1), ("arith.subf %s, %x", -1)])
def test_a_long_linalg_sum_is_accurate_however_it_adds(step, sign):
    x = np.full(2**20, 1.1, np.float32)
    body = f"""%zero = arith.constant dense<0.0> : $r
      %r = linalg.reduce ins(%a : $a) outs(%zero : $r) dimensions = [0] (%x: f32, %s: f32) {{
        %t = {step} : f32
        linalg.yield %t : f32 }}"""
    want = sign * 2**20 * 1.1 ** (2 if sign > 0 else 1)
    assert_allclose(isoform.compile(function(body, [x], [x[0]]))(x), want, rtol=2e-6)


Q, K = normal(1, 2, 3, 4), normal(1, 2, 5, 4)
HIDDEN_ROW = np.array([[True], [False], [True]]).repeat(5, 1)
ROWS = np.int64([[0], [2], [0]])
ONNX_CASES = [
    Op("Attention", Q, K, K, HIDDEN_ROW, softcap=1.0, outputs=4, qk_matmul_output_mode=3),
    Op("Attention", Q, K, K, normal(3, 5), softcap=1.0, outputs=4, qk_matmul_output_mode=1),
    Op("Attention", Q, K, K, None, None, None, np.int64([2]), is_causal=1),
    Op("Attention", Q, K, K, left_window_size=1, right_window_size=0, opset=25),
    Op("BitShift", np.int8([-8, -8, 8]), np.int8([1, 9, -1]), direction="RIGHT", opset=28),
    Op("Gemm", normal(2, 4, 3), normal(5, 4), normal(5), transA=1, transB=1, opset=29),
    Op("Gemm", normal(4), normal(4, 5), transA=1, opset=29),
    Op("Mod", np.float32([-3, 4, 1]), np.float32([2, -2, -np.inf]), opset=28),
    Op("ScatterND", normal(3, 2), ROWS, normal(3, 2), reduction="mean", opset=29),
    Op("ScatterND", np.int32([-5, 1, 9]), ROWS, np.int32([1, -2, 0]), reduction="mean", opset=29),
    Op("ScatterND", X, np.zeros((2, 0), np.int64), normal(2, 2), reduction="add", opset=29),
    Op("SpaceToDepth", normal(1, 2, 4, 4), blocksize=2, mode="CRD", opset=28),
    Op(
        "Resize",
        normal(7),
        None,
        fixed([0.5], np.float32),
        mode="linear",
        coordinate_transformation_mode="align_corners",
    ),
]


@pytest.mark.parametrize("case", ONNX_CASES, ids=str)
def test_onnx_ops_that_changed_lately(case):
    got = isoform.compile(case.model)(**case.arguments)
    want = onnx.reference.ReferenceEvaluator(case.model).run(None, case.arguments)
    for ours, theirs in zip(got if isinstance(got, tuple) else [got], want, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_an_average_pool_of_pytorchs_does_not_count_what_ceil_mode_adds():
    x = np.float32([[[1, 2, 3, 4, 5]]])
    pool = Op("AveragePool", x, kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1)
    assert_array_equal(isoform.interpret(pool.model, x), [[[1.5, 3.5, 5]]])


def test_a_protobuf_message_that_comes_twice_is_merged():
    twice = Op("Neg", X).model.SerializeToString()
    twice += onnx.ModelProto(graph=onnx.GraphProto(doc_string="note")).SerializeToString()
    assert_array_equal(isoform.interpret(twice, X), -X)
