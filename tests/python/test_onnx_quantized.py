"""Quantized models: their values, the rules that make them fast, and damaged parameters."""

import pickle

import isoform
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnx_models import (
    Op,
    Weight,
    assert_alike,
    fixed,
    four_bit_layer,
    integers,
    normal,
    parsed,
    uniform,
    with_open_sizes,
)

F32, I8, U8 = np.float32, np.int8, np.uint8


def proved_rules(kernel):
    report = kernel.report
    assert {entry["verdict"] for entry in report["steps"] + report["kernels"]} == {"proved"}
    assert not report["left_out"]
    return {step["rule"] for step in report["steps"]}


def extremes(kind, *shape):
    return np.array([np.iinfo(kind).min, np.iinfo(kind).max], kind)[integers(0, 2, *shape)]


@pytest.mark.parametrize(("left", "right"), [(U8, I8), (U8, U8), (I8, I8), (I8, U8)])
@pytest.mark.parametrize("rows", [1, 19])
def test_products_of_extreme_bytes_are_exact(left, right, rows):
    x, w = extremes(left, rows, 260), extremes(right, 260, 70)
    x_zero, w_zero = np.array(5, left), extremes(right, 70)
    got = isoform.compile(Op("MatMulInteger", x, Weight(w), x_zero, Weight(w_zero)).model)
    want = (x.astype(int) - x_zero) @ (w.astype(int) - w_zero)
    assert_array_equal(got(x, x_zero), want)


def dequantized_product(depth, w):
    return parsed(
        f"""g (uint8[9, {depth}] x) => (float[9, 40] y) {{
          a = DequantizeLinear(x, p, z)
          b = DequantizeLinear<axis = 1>(w, q)
          y = MatMul(a, b)
        }}""",
        w=w,
        p=F32(0.5),
        z=U8(0),
        q=np.full(40, 0.25, F32),
    )


@pytest.mark.parametrize(("depth", "fits"), [(256, True), (70000, False)])
def test_a_product_of_levels_is_in_integers_unless_that_could_overflow(depth, fits):
    w = integers(126, 128, depth, 40, dtype=I8)
    x = np.full((9, depth), 255, U8)
    kernel = isoform.compile(dequantized_product(depth, w))
    assert ("dot_of_levels" in proved_rules(kernel)) == fits
    assert_allclose(kernel(x), x.astype(float) @ w / 8, rtol=1e-6)


def test_a_convolution_of_levels_pads_with_the_zero_point():
    model = parsed(
        """g (uint8[1, 16, 12, 12] x) => (float[1, 32, 12, 12] y) {
          a = DequantizeLinear(x, p, z)
          b = DequantizeLinear<axis = 0>(w, q)
          y = Conv<pads = [1, 1, 1, 1]>(a, b)
        }""",
        w=integers(-128, 128, 32, 16, 3, 3, dtype=I8),
        p=F32(0.02),
        z=U8(117),
        q=uniform(0.001, 0.01, 32),
    )
    x, kernel = integers(0, 256, 1, 16, 12, 12, dtype=U8), isoform.compile(model)
    assert_alike(kernel(x), ReferenceEvaluator(model).run(None, {"x": x}), atol=1e-4)
    assert "convolution_of_levels" in proved_rules(kernel)


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("is_open", [False, True])
def test_four_bit_weights_round_activations_only_where_allowed(level, is_open):
    model, x, expected = four_bit_layer(level, rows=5 if is_open else 1)
    kernel = isoform.compile(with_open_sizes(model) if is_open else model)
    assert_allclose(kernel(x), expected, atol=2e-6 * abs(expected).max())
    wanted = {"scale_out_of_blocks", "blocks_of_levels"} if level else set()
    assert wanted <= proved_rules(kernel)


def test_one_row_reads_four_bit_weights_as_they_are():
    model, _, _ = four_bit_layer(0, rows=1, depth=2048, columns=8192)
    kernel = isoform.compile(model)
    assert "terms_of_nibbles" in proved_rules(kernel)
    assert len(pickle.dumps(kernel)) < 2048 * 8192


def test_dynamic_quantization_hides_the_signs_of_zeros():
    model = parsed(
        """g (float[64, 512] s, float[512, 8] v) => (uint8[64, 8] y, float p, uint8 z) {
          w = Softmax(s)
          x = MatMul(w, v)
          y, p, z = DynamicQuantizeLinear(x)
        }"""
    )
    assert "divisor_out_of_dot" in proved_rules(isoform.compile(model))


def test_a_quantized_table_is_not_widened_for_one_row():
    table = integers(0, 256, 4096, 256, dtype=U8)
    model = parsed(
        "g (int64[1] i) => (float[1, 256] y) { r = Gather(t, i)  y = DequantizeLinear(r, p, z) }",
        t=table,
        p=F32(0.5),
        z=U8(3),
    )
    kernel = isoform.compile(model)
    assert_array_equal(kernel(np.array([7])), (table[7:8] - F32(3)) / 2)
    assert len(pickle.dumps(kernel)) < 1.5 * table.size


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        (TensorProto.FLOAT8E4M3FN, ml_dtypes.float8_e4m3fn),
        (TensorProto.FLOAT8E4M3FNUZ, ml_dtypes.float8_e4m3fnuz),
        (TensorProto.FLOAT8E5M2, ml_dtypes.float8_e5m2),
        (TensorProto.FLOAT8E5M2FNUZ, ml_dtypes.float8_e5m2fnuz),
        (TensorProto.FLOAT4E2M1, ml_dtypes.float4_e2m1fn),
    ],
)
def test_narrow_floats_round_to_nearest_even_and_saturate(code, kind):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x, largest = x[np.isfinite(x)].astype(F32), float(ml_dtypes.finfo(kind).max)
    text = f"g (float[n] x) => (float[n] y) {{ q = Cast<to = {code}>(x)  y = Cast<to = 1>(q) }}"
    want = x.clip(-largest, largest).astype(kind).astype(F32)
    assert_array_equal(isoform.compile(parsed(text, 23))(x), want)


def test_blocks_of_four_bits_along_the_first_axis():
    w, scales = integers(-8, 8, 70, 33).astype(ml_dtypes.int4), uniform(0.1, 1, 5, 33)
    model = parsed(
        """g (float[2, 70] x) => (float[2, 33] y) {
          b = DequantizeLinear<axis = 0, block_size = 16>(w, q)
          y = MatMul(x, b)
        }""",
        w=w,
        q=scales,
    )
    x = normal(2, 70)
    want = x.astype(float) @ (w.astype(F32) * scales.repeat(16, 0)[:70])
    assert_allclose(isoform.compile(model)(x), want, atol=1e-6 * abs(want).max())


BYTES = integers(0, 256, 4, 6, dtype=U8)


def n_bits(weights, scales, **changed):
    attributes = {"K": 64, "N": 3, "bits": 4, "block_size": 32} | changed
    operands = normal(2, 64), Weight(np.zeros(weights, U8)), Weight(scales)
    return Op("com.microsoft.MatMulNBits", *operands, **attributes)


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Op("QuantizeLinear", normal(4), fixed(0, F32)), "holds 0"),
        (Op("DequantizeLinear", BYTES, fixed(np.nan, F32)), "holds nan"),
        (Op("DequantizeLinear", BYTES, fixed([1, 2, 3], F32)), r"f32\[3\]"),
        (Op("DequantizeLinear", BYTES, fixed(1, F32), fixed(0, I8)), "i8"),
        (Op("DequantizeLinear", BYTES, fixed([1] * 6, F32), fixed([0] * 5, U8)), r"\[5\]"),
        (Op("DequantizeLinear", BYTES, fixed([1] * 6, F32), axis=2), "axis"),
        (Op("DequantizeLinear", BYTES, Weight(normal(4, 2)), block_size=2), "block"),
        (Op("DequantizeLinear", BYTES, Weight(normal(4, 2)), block_size=-3), "block"),
        (n_bits((3, 2, 15), normal(3, 2)), "N, K, bits and block_size"),
        (n_bits((3, 2, 16), normal(3, 3)), "N, K, bits and block_size"),
        (n_bits((3, 2, 16), F32([[1, 1], [1, np.inf], [1, 1]])), "holds inf"),
        (n_bits((3, 2, 16), normal(3, 2), bits=5), "bits is 5"),
        (n_bits((3, 2, 16), normal(3, 2), block_size=24), "power of two"),
        (n_bits((3, 2, 16), normal(3, 2), N=2**62), "do not fit"),
    ],
    ids=str,
)
def test_damaged_parameters_name_the_node(case, cause):
    with pytest.raises(isoform.Error, match=f"the_node.*{cause}"):
        isoform.compile(case.model)
