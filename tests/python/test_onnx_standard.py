"""Corners where ONNX Runtime is no oracle, against values worked out from the standard."""

import isoform
import numpy as np
import pytest
from onnx_models import Op, fixed, normal

F32 = np.float32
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
    ],
    ids=str,
)
def test_op_gives_what_the_standard_says(case, want):
    assert run(case).ravel().tolist() == want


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
