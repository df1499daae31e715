"""Corners where ONNX Runtime is no oracle, against values worked out from the standard."""

import isoform
import numpy as np
import pytest
from onnx_models import Op, fixed, normal

F16, F32 = np.float16, np.float32
INT_MAX, INT_MIN = 2**63 - 1, -(2**63)
ROW = F32([[[1, 5, 2, 4, 3]]])


def backwards(start, end):
    return Op("Slice", ROW, fixed([start]), fixed([end]), fixed([2]), fixed([-1]))


def dilated(name, auto_pad):
    return Op(name, ROW, kernel_shape=[2], dilations=[3], auto_pad=auto_pad)


def spread(stride, **options):
    return Op("ConvTranspose", F32([[[1, 2]]]), F32([[[1]]]), strides=[stride], **options)


def nearest(size, scale, transformation, rounding):
    return Op(
        "Resize",
        np.arange(size, dtype=F32),
        None,
        fixed([scale], F32),
        coordinate_transformation_mode=transformation,
        nearest_mode=rounding,
    )


def run(case):
    return isoform.interpret(case.model, *case.arguments.values())


@pytest.mark.parametrize(
    ("case", "want"),
    [
        (backwards(3, INT_MAX), []),
        (backwards(-9, INT_MIN), [1]),
        (dilated("MaxPool", "SAME_UPPER"), [2, 4, 5, 2, 4]),
        (dilated("MaxPool", "SAME_LOWER"), [5, 2, 4, 5, 2]),
        (dilated("AveragePool", "SAME_UPPER"), [2, 2.5, 4, 2, 4]),
        (Op("MaxPool", ROW, kernel_shape=[7], strides=[2], ceil_mode=1), []),
        (spread(2, auto_pad="SAME_UPPER"), [0, 1, 0, 2]),
        (spread(2, auto_pad="SAME_LOWER"), [1, 0, 2, 0]),
        (spread(3, auto_pad="SAME_UPPER"), [0, 1, 0, 0, 2, 0]),
        (spread(3, auto_pad="SAME_LOWER"), [0, 1, 0, 0, 2, 0]),
        (spread(3, output_shape=[6]), [1, 0, 0, 2, 0, 0]),
        (nearest(3, 1.5, "half_pixel_symmetric", "ceil"), [0, 1, 2, 2]),
        (nearest(4, 0.6, "half_pixel", "floor"), [0, 2]),
        (nearest(3, 1.3, "asymmetric", "floor"), [0, 0, 1]),
        (Op("Pow", F32([2]), fixed([], F32)), []),
        (Op("Gemm", F16([[256, 256]]), F16([[256], [256]]), alpha=0.125), [2**14]),
        (Op("Gemm", F16([[128]]), F16([[128]]), alpha=2.0**-27), [2**-13]),
        (Op("Gemm", F16([[256]]), F16([[256]]), F16([-(2**15)])), [2**15]),
        (Op("Conv", F16([[[256]]]), F16([[[256]]]), F16([-(2**15)])), [2**15]),
        (Op("Einsum", F16([256]), F16([256]), F16([2**-8]), equation="i,i,i->i"), [256]),
        (Op("Mean", F16([60000]), F16([60000])), [60000]),
        (Op("Sum", F16([60000]), F16([60000]), F16([-60000])), [60000]),
        (Op("Gemm", np.int64([[3]]), np.int64([[3]]), np.int64([1]), alpha=0.5, beta=0.5), [5]),
        (Op("Gemm", np.uint32([[3]]), np.uint32([[3]]), np.uint32([1]), beta=-1.0), [8]),
        (Op("Gemm", np.int64([[2**60 + 1]]), np.int64([[1]]), alpha=-2.0), [-(2**61) - 2]),
        (Op("ReduceMean", np.uint32([4e9, 4e9])), [4e9]),
        (Op("ReduceMean", np.int32([])), [0]),
        (Op("Clip", F32([5, -5]), min=0.0, max=1.0), [1, 0]),
        (Op("Upsample", F32([1, 2]), fixed([2], F32), opset=11), [1, 1, 2, 2]),
    ],
    ids=str,
)
def test_op_gives_what_the_standard_says(case, want):
    assert run(case).ravel().tolist() == want


@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (Op("Reshape", normal(0, 3, 4), fixed([0, -1])), (0, 12)),
        (Op("Reshape", normal(2, 0, 4), fixed([-1, 0, 2])), (4, 0, 2)),
        (Op("Reshape", normal(0, 3, 4), fixed([-1, 6])), (0, 6)),
        (Op("Gather", normal(2, 0, 4), np.int64([[]]), axis=1), (2, 1, 0, 4)),
        (Op("GatherElements", normal(0, 4), np.zeros((0, 2), int), axis=1), (0, 2)),
        (Op("GatherND", normal(0, 4), np.zeros((0, 1), int)), (0, 4)),
        (Op("GridSample", normal(0, 2, 3, 3), normal(0, 4, 5, 2)), (0, 2, 4, 5)),
    ],
    ids=str,
)
def test_an_empty_batch_leaves_the_other_sizes_alone(case, shape):
    assert run(case).shape == shape


def test_nearest_resize_to_given_sizes_is_exact_on_a_long_axis():
    before, after = 10007, 9973
    case = Op(
        "Resize",
        np.arange(before, dtype=F32),
        None,
        None,
        fixed([after]),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    np.testing.assert_array_equal(run(case), np.arange(after) * before // after)


@pytest.mark.parametrize("boolean", [False, True])
def test_softcap_gives_no_weight_to_a_hidden_key(boolean):
    q, k, v = normal(1, 1, 3, 4), normal(1, 1, 3, 4), normal(1, 1, 3, 2)
    allowed = np.array([[1, 1, 1], [0, 1, 1], [1, 0, 1]], bool)
    mask = allowed if boolean else F32(np.where(allowed, 0, -np.inf))
    weights = np.exp(1.5 * np.tanh(q @ k.swapaxes(2, 3) / 2 / 1.5)) * np.tril(allowed)
    got = run(Op("Attention", q, k, v, mask, is_causal=1, softcap=1.5))
    np.testing.assert_allclose(got, weights / weights.sum(3, keepdims=True) @ v, atol=1e-5)
