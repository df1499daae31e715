"""ONNX Runtime's own ops, and those of ai.onnx.ml, against it on random attributes and inputs."""

import os
import random

import isoform
import numpy as np
import onnx_models
import pytest
from onnx import helper
from onnx_models import Op, Weight, assert_alike, by_onnx_runtime, integers, normal, uniform

F32, I32, I8, U8 = np.float32, np.int32, np.int8, np.uint8
FIRST, LAST = map(int, os.environ.get("ISOFORM_SEEDS", "0..3").split(".."))
DRAWS = []
pick, between = random.choice, random.randint


def draw(function):
    DRAWS.append(function)
    return function


def own(name, *inputs, **attributes):
    return Op("com.microsoft." + name, *inputs, opset=21, **attributes)


def maybe(value):
    return pick([value, None])


def some(**attributes):
    return {name: value for name, value in attributes.items() if pick([True, False])}


def weight(*shape):
    return Weight(normal(*shape) / 3)


def levels(kind, *shape):
    """Of seven bits, since ONNX Runtime's products of bytes saturate on some CPUs."""
    return integers(*((0, 128) if kind == U8 else (-64, 64)), *shape, dtype=kind)


def scaled(kind, *shape):
    """A scale and a zero point."""
    return Weight(uniform(0.02, 0.1, *shape)), Weight(levels(kind, *shape))


def lengths(batch, most):
    return integers(1, most + 1, batch, dtype=I32)


def key_mask(batch, keys):
    ends = lengths(batch, keys)
    return pick([None, ends, (np.arange(keys) < ends[:, None]).astype(I32)])


def tables(width):
    angles = uniform(0, 6, 40, width // 2)
    return Weight(np.cos(angles)), Weight(np.sin(angles))


@draw
def attention():
    batch, rows, heads, size = between(1, 3), between(1, 6), between(1, 3), pick([4, 8])
    old, width = pick([0, 3]), heads * size
    return own(
        "Attention",
        normal(batch, rows, 10),
        weight(10, 3 * width),
        weight(3 * width),
        key_mask(batch, old + rows),
        normal(2, batch, heads, old, size) if old else None,
        None if old else maybe(normal(pick([1, batch]), heads, rows, rows)),
        num_heads=heads,
        outputs=2 if old else 1,
        **some(unidirectional=1, scale=0.3, mask_filter_value=-50.0),
    )


@draw
def quantized_attention():
    batch, rows, heads, kind = between(1, 2), between(1, 5), between(1, 3), pick([I8, U8])
    (x_scale, x_zero), (w_scale, w_zero) = scaled(U8), scaled(kind, *pick([(), (12 * heads,)]))
    return own(
        "QAttention",
        levels(U8, batch, rows, 8),
        Weight(levels(kind, 8, 12 * heads)),
        weight(12 * heads),
        Weight(x_scale.value / 10),
        Weight(w_scale.value / 10),
        key_mask(batch, rows),
        x_zero,
        w_zero,
        num_heads=heads,
        **some(unidirectional=1),
    )


@draw
def multi_head_attention():
    batch, rows, heads, size = between(1, 3), between(1, 5), between(1, 3), pick([4, 8])
    is_causal, old = pick([0, 1]), pick([0, 4])
    keys = rows if is_causal or old else between(1, 7)
    return own(
        "MultiHeadAttention",
        *(normal(batch, count, heads * size) for count in (rows, keys, keys)),
        maybe(weight(3 * heads * size)),
        key_mask(batch, old + keys),
        maybe(normal(batch, pick([1, heads]), rows, old + keys)),
        *(normal(batch, heads, old, size) if old else None for _ in "kv"),
        num_heads=heads,
        unidirectional=is_causal,
        outputs=3 if old else 1,
        **some(scale=0.4),
    )


@draw
def group_query_attention():
    shared, each, size = between(1, 2), between(1, 3), 16
    old, rows = pick([(0, between(2, 6)), (between(1, 9), 1), (5, 3)])
    batch = 1 if old and rows > 1 else between(1, 3)
    is_padded = (not old or rows == 1) and pick([True, False])
    last = integers(0, old + rows, batch, dtype=I32) if is_padded else I32([old + rows - 1] * batch)
    parts = [normal(batch, rows, heads * size) for heads in (shared * each, shared, shared)]
    rotates = pick([0, 1])
    return own(
        "GroupQueryAttention",
        *pick([parts, [np.concatenate(parts, 2), None, None]]),
        *(normal(batch, shared, old, size) for _ in "kv"),
        last,
        np.array(old + rows, I32),
        *(tables(size) if rotates else [None, None]),
        None,
        None,
        maybe(weight(shared * each)),
        num_heads=shared * each,
        kv_num_heads=shared,
        do_rotary=rotates,
        outputs=3,
        **some(scale=0.2, softcap=2.0, local_window_size=3, rotary_interleaved=1),
    )


@draw
def rotary_embedding():
    batch, rows, heads, width = between(1, 3), between(1, 5), between(1, 3), pick([4, 8])
    return own(
        "RotaryEmbedding",
        pick([normal(batch, rows, heads * 8), normal(batch, heads, rows, 8)]),
        pick([integers(0, 40, batch, rows), integers(0, 30, 1)]),
        *tables(width),
        num_heads=heads,
        rotary_embedding_dim=width,
        **some(interleaved=1),
    )


@draw
def skip_normalization():
    shape = (between(1, 3), between(1, 4), between(2, 40))
    name, count = pick([("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1)])
    return own(
        name,
        normal(*shape),
        normal(*pick([shape, shape[1:], (1, *shape[1:])])),
        weight(shape[2]),
        *(maybe(weight(shape[2])) for _ in range(count)),
        outputs=pick([(0,), (0, 3)]),
        **some(epsilon=0.1),
    )


@draw
def simplified_normalization():
    x, axis = normal(2, between(1, 4), between(1, 20)), pick([-1, 1])
    name = "SimplifiedLayerNormalization"
    return Op(name, x, weight(*x.shape[axis:]), axis=axis, opset=21, **some(epsilon=0.1))


@draw
def embedding_normalization():
    batch, rows, width, has_segments = between(1, 3), between(1, 6), between(2, 20), pick([0, 1])
    return own(
        "EmbedLayerNormalization",
        integers(0, 9, batch, rows, dtype=I32),
        integers(0, 2, batch, rows, dtype=I32) if has_segments else None,
        weight(9, width),
        weight(8, width),
        weight(2, width) if has_segments else None,
        weight(width),
        weight(width),
        maybe((np.arange(rows) < lengths(batch, rows)[:, None]).astype(I32)),
        maybe(integers(0, 8, batch, rows, dtype=I32)),
        outputs=pick([2, 3]),
        **some(epsilon=0.01),
    )


@draw
def gelu():
    x = 3 * normal(between(1, 4), 7)
    return pick(
        [
            own("Gelu", x),
            own("BiasGelu", x, weight(7)),
            own("FastGelu", x, maybe(weight(7))),
            own("QuickGelu", x, **some(alpha=1.0)),
        ]
    )


@draw
def fused_product():
    flags = {name: pick([0, 1]) for name in ("transA", "transB", "transBatchA", "transBatchB")}

    def factor(side, rows, columns):
        x = normal(2, 3, rows, columns)
        x = x.swapaxes(2, 3) if flags["trans" + side] else x
        return np.ascontiguousarray(np.moveaxis(x, 2, 0) if flags["transBatch" + side] else x)

    return own("FusedMatMul", factor("A", 4, 5), factor("B", 5, 6), **flags, **some(alpha=0.5))


@draw
def transposing_product():
    return own("TransposeMatMul", normal(2, 5, 4), normal(5, 3), transA=1, **some(alpha=2.0))


@draw
def fused_activation():
    name, parameters = pick([("Relu", []), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.3, 0.4])])
    names = ("activation_alpha", "activation_beta")
    operands = normal(1, 4, 6, 5), weight(3, 4, 3, 3), maybe(weight(3))
    listed = {"activation_params": parameters} if parameters else {}
    convolution = own("FusedConv", *operands, activation=name, **listed, **some(pads=[1] * 4))
    named = dict(zip(names, parameters, strict=False)) | some(alpha=0.5, beta=2.0)
    product = own("FusedGemm", normal(3, 5), weight(5, 4), weight(4), activation=name, **named)
    return pick([convolution, product])


@draw
def n_bit_product():
    bits, block, columns = pick([4, 4, 8]), pick([16, 32, 64]), pick([1, 7, 70])
    depth = pick([block, 3 * block, 2 * block + 5])
    blocks = -(-depth // block)
    packed_zeros = integers(0, 256, columns, -(-blocks * bits // 8), dtype=U8)
    return own(
        "MatMulNBits",
        normal(*pick([(1,), (2, 9)]), depth),
        Weight(integers(0, 256, columns, blocks, block * bits // 8, dtype=U8)),
        Weight(normal(columns, blocks) / 2**bits / 10),
        maybe(Weight(packed_zeros)),
        None,
        maybe(weight(columns)),
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
    )


@draw
def gathered_blocks():
    bits, block, blocks = pick([4, 8]), pick([16, 32]), pick([2, 4])
    return own(
        "GatherBlockQuantized",
        Weight(integers(0, 256, 9, blocks * block * bits // 8, dtype=U8)),
        integers(-9, 9, *pick([(3,), (2, 2)])),
        weight(9, blocks),
        maybe(Weight(integers(0, 256, 9, blocks * bits // 8, dtype=U8))),
        bits=bits,
        block_size=block,
    )


@draw
def integer_product_to_float():
    kind, depth, columns = pick([I8, U8]), between(1, 40), between(1, 70)
    w, bias = Weight(levels(kind, depth, columns)), maybe(weight(columns))
    (x_scale, x_zero), (w_scale, w_zero) = scaled(U8), scaled(kind, *pick([(), (columns,)]))
    x = levels(U8, 2, 3, depth)
    given = own("MatMulIntegerToFloat", x, w, x_scale, w_scale, x_zero, w_zero, bias)
    # Whole numbers that span the levels are rounded alike by all.
    reals = np.append(F32([0, 255]), levels(U8, 6 * depth - 2)).reshape(x.shape).astype(F32)
    return pick([given, own("DynamicQuantizeMatMul", reals, w, w_scale, w_zero, bias)])


@draw
def quantized_gemm():
    kind, turns_a, turns_b = pick([I8, U8]), pick([0, 1]), pick([0, 1])
    return own(
        "QGemm",
        levels(U8, *((9, 4) if turns_a else (4, 9))),
        *scaled(U8),
        Weight(levels(kind, *((5, 9) if turns_b else (9, 5)))),
        *scaled(kind, *pick([(), (5,)])),
        maybe(Weight(integers(-500, 500, 5, dtype=I32))),
        *pick([(), (Weight(F32(0.5)), Weight(U8(100)))]),
        transA=turns_a,
        transB=turns_b,
        **some(alpha=0.5),
    )


@draw
def quantized_elementwise():
    kind = pick([I8, U8])
    x, y, out = (levels(kind, 2, 3, 4, 6), *scaled(kind)), scaled(kind), scaled(kind)
    other, last = levels(kind, 2, 3, 4, 6), some(channels_last=1)
    fine = Weight(F32(1 / 256)), Weight(kind(-128 if kind == I8 else 0))
    softmax = own("QLinearSoftmax", *x, *fine, axis=pick([1, -1]))
    softmax.model.graph.node[0].attribute.append(helper.make_attribute("opset", pick([12, 13])))
    return pick(
        [
            own(pick(["QLinearAdd", "QLinearMul"]), *x, levels(kind, 6), *y, *out),
            own("QLinearLeakyRelu", *x, *out, alpha=0.3),
            own("QLinearSigmoid", *x, *fine),
            softmax,
            own("QLinearGlobalAveragePool", *x, *out, **last),
            own("QLinearAveragePool", *x, *out, kernel_shape=[2, 2], **last),
            own("QLinearConcat", *out, *x, other, *y, axis=pick([0, 2, -1])),
            own("QLinearWhere", other > 20, *x, other, *y, *out),
        ]
    )


@draw
def quantized_convolution():
    kind, groups = pick([I8, U8]), pick([1, 2])
    x, w = levels(U8, 2, 4 * groups, 7, 6), Weight(levels(kind, 6, 4, 3, 2))
    (x_scale, x_zero), (w_scale, w_zero) = scaled(U8), scaled(kind, *pick([(), (6,)]))
    w_zero = Weight(np.full_like(w_zero.value, w_zero.value.flat[0]))
    window = {"group": groups} | some(pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2])
    out = Weight(F32(0.8)), Weight(U8(120)), maybe(Weight(integers(-900, 900, 6, dtype=I32)))
    linear = Op("QLinearConv", x, x_scale, x_zero, w, w_scale, w_zero, *out, opset=21, **window)
    return pick([linear, Op("ConvInteger", x, w, x_zero, opset=21, **window)])


@draw
def quantized_recurrence():
    kind, directions = pick([I8, U8]), pick([1, 2])
    w, r = (Weight(levels(kind, directions, rows, 16)) for rows in (5, 4))
    scale = Weight(uniform(0.002, 0.01, *pick([(directions,), (directions, 16)])))
    zero = Weight(np.full(scale.value.shape, 0 if kind == I8 else 64, kind))
    given = normal(3, 2, 5), w, r, weight(directions, 32), None, None, None, None
    way = ["forward", "bidirectional"][directions - 1]
    return own("DynamicQuantizeLSTM", *given, *(scale, zero) * 2, hidden_size=4, direction=way)


@draw
def linear_pipeline():
    x, reals = normal(between(1, 5), 4), lambda count: normal(count).tolist()
    transform = pick(["NONE", "LOGISTIC", "SOFTMAX"])
    linear = {"coefficients": reals(12), "intercepts": reals(3)}
    holes = np.where(x > 0.5, np.nan, x)
    name, inputs, attributes = pick(
        [
            ("Scaler", [x], {"offset": reals(4), "scale": reals(4)}),
            ("Normalizer", [abs(x)], {"norm": pick(["MAX", "L1", "L2"])}),
            ("Binarizer", [x], {"threshold": 0.3}),
            (
                "Imputer",
                [holes],
                {"imputed_value_floats": reals(4), "replaced_value_float": np.nan},
            ),
            ("ArrayFeatureExtractor", [x, Weight(integers(0, 4, 3))], {}),
            ("FeatureVectorizer", [x, x], {"inputdimensions": [4, 4]}),
            ("OneHotEncoder", [integers(0, 6, 3, 2)], {"cats_int64s": [4, 1, 2]}),
            ("LinearRegressor", [x], linear | {"targets": 3}),
            (
                "LinearClassifier",
                [x],
                linear | {"classlabels_ints": [7, 2, 5], "post_transform": transform, "outputs": 2},
            ),
        ]
    )
    return Op("ai.onnx.ml." + name, *inputs, opset=21, **attributes)


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
@pytest.mark.parametrize("make", DRAWS, ids=lambda make: make.__name__)
def test_op_gives_what_onnx_runtime_gives(make, seed):
    random.seed(f"{make.__name__} {seed}")
    onnx_models.reseed(seed)
    case = make()
    expected = by_onnx_runtime(case.model, case.arguments)
    model = onnx_models.with_open_sizes(case.model) if seed % 4 == 3 else case.model
    results = isoform.compile(model, threads=1, cache=False)(*case.arguments.values())
    # A real number near the middle of two levels may be rounded to either.
    rounds = "QLinear" in case.name or "QGemm" in case.name
    # ONNX Runtime rounds this op's activations to bytes, and isoform does not.
    is_coarse = case.name.endswith("DynamicQuantizeLSTM")
    assert_alike(results, expected, atol=2e-2 if is_coarse else 1e-4, levels=int(rounds))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (own("SkipLayerNormalization", *[normal(1, 2, 4)] * 2, weight(4), outputs=2), "training"),
        (own("Attention", normal(1, 2, 4), weight(4, 12), num_heads=1, do_rotary=1), "do_rotary"),
        (own("Gelu", normal(3), approximate="tanh"), "approximate"),
    ],
    ids=str,
)
def test_what_is_not_obeyed_is_refused_by_name(case, cause):
    with pytest.raises(isoform.Error, match=cause):
        isoform.compile(case.model)
