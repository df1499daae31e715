"""Every ONNX op, in its old and new forms, against ONNX Runtime or onnx's reference evaluator."""

import isoform
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_models import (
    Op,
    assert_alike,
    by_onnx_runtime,
    fixed,
    flags,
    graph,
    integers,
    normal,
    uniform,
    with_open_sizes,
)

F32 = np.float32
IMAGE = normal(2, 4, 7, 6)
CUBE = normal(3, 4, 5)
SPECIAL = F32([0, -0.0, 1, -1, 2.5, -3.5, 80, -80, np.inf, -np.inf, np.nan])
BYTES = integers(0, 256, 3, 4, dtype=np.uint8)
INT_MAX, INT_MIN = 2**63 - 1, -(2**63)


def reals(values):
    return fixed(values, F32)


def ops(names, *inputs, **options):
    return [Op(name, *inputs, **options) for name in names.split()]


def branch(op, constant):
    nodes = [helper.make_node(op, ["x0_float", op + "_k"], [op + "_y"])]
    cast = helper.make_node("Cast", ["x0"], ["x0_float"], to=TensorProto.FLOAT)
    return graph([cast, *nodes], [], [op + "_y"], {op + "_k": F32(constant)})


def recurrent(
    name,
    steps,
    directions=1,
    bias=True,
    lengths=None,
    state=False,
    peepholes=False,
    **options,
):
    gates, states = (4, 2) if name == "LSTM" else (3, 1)
    weights = [reals(normal(directions, gates * 4, size) / 2) for size in (5, 4)]
    inputs = [
        normal(steps, 3, 5),
        *weights,
        reals(normal(directions, gates * 8)) if bias else None,
    ]
    inputs.append(None if lengths is None else np.int32(lengths))
    inputs += [normal(directions, 3, 4) if state else None for _ in range(states)]
    inputs += [normal(directions, 12)] if peepholes else []
    if directions == 2:
        options["direction"] = "bidirectional"
    return Op(name, *inputs, outputs=1 + states, hidden_size=4, **options)


ELEMENTWISE = [
    *ops(
        "Abs Neg Ceil Floor Round Exp Tanh Sigmoid Relu IsNaN IsInf Identity Atan",
        SPECIAL,
    ),
    *ops("Sin Cos Tan Erf Sign Softplus Softsign Mish HardSwish Gelu Selu", normal(3, 5)),
    *ops("Sqrt Log Reciprocal", uniform(0.1, 9, 7), opset=7),
    *ops("Asin Acos", F32([-1, -0.9999, -0.3, 0, 0.5, 1])),
    *ops("Elu Celu LeakyRelu HardSigmoid Swish", normal(9) * 3, alpha=0.7),
    *ops("Add Sub Mul Div PRelu Greater Less", CUBE, normal(4, 1), opset=7),
    *ops("Equal GreaterOrEqual LessOrEqual", integers(0, 3, 4, 1), integers(0, 3, 5)),
    *ops("Max Min Sum Mean", CUBE, normal(5), normal(4, 1), opset=8),
    *ops("And Or Xor", flags(3, 4), flags(4)),
    *ops("BitwiseAnd BitwiseOr BitwiseXor", BYTES, BYTES[0]),
    *ops("BitwiseNot Abs Sign", BYTES),
    Op("Not", flags(5)),
    Op("BitShift", BYTES, np.uint8([0, 1, 3, 7]), direction="LEFT"),
    Op("BitShift", BYTES, np.uint8([0, 1, 3, 7]), direction="RIGHT"),
    Op("Div", np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])),
    Op("Mod", np.int32([7, -7, 7, -7, 6]), np.int32([3, 3, -3, -3, -3])),
    Op("Mod", normal(6) * 5, normal(6), fmod=1),
    Op("Gelu", normal(9) * 3, approximate="tanh"),
    Op("IsInf", SPECIAL, detect_negative=0),
    Op("Where", flags(4, 1), CUBE, normal(5)),
    Op("Clip", SPECIAL[:8], min=-1.5, opset=7),
    Op("Clip", CUBE, None, normal()),
    Op("Clip", CUBE, reals(1), reals(-1)),
    Op("Cast", CUBE * 9, to=TensorProto.INT16),
    Op("Cast", SPECIAL, to=TensorProto.BOOL),
    Op("CastLike", CUBE, normal(1, dtype=np.float16)),
    Op("Dropout", CUBE, ratio=0.3, opset=7),
    Op("Dropout", CUBE, reals(0.3), fixed(False, bool), outputs=2),
    *(Op("Pow", SPECIAL, reals(exponent)) for exponent in (1, 2, 3, 4, -1, 1.5)),
    Op("Pow", uniform(0, 5, 3), reals([[0.5], [0.5]])),
    Op("Pow", normal(4), np.int64([0, 1, 2, 5])),
    Op("Pow", np.int32([2, 3, 9]), F32([3, 2, 0.5])),
]

SHAPES = [
    Op("Constant", value=numpy_helper.from_array(CUBE)),
    Op("Constant", value_floats=[1.5, 2.0]),
    Op("Constant", value_int=0),
    Op("ConstantOfShape", fixed([2, 3]), value=numpy_helper.from_array(np.int32([7]))),
    Op("ConstantOfShape", fixed([2, 0])),
    Op("Range", fixed(10), fixed(-3), fixed(-4)),
    Op("Range", fixed(2**60), fixed(2**60 + 3), fixed(1)),
    Op("Range", reals(0.5), reals(99), reals(0.75)),
    Op("Range", fixed(3), fixed(2), fixed(5)),
    Op("Shape", IMAGE, start=-3, end=9),
    Op("Size", IMAGE),
    Op("Reshape", CUBE, fixed([0, -1, 2]), opset=7),
    Op("Reshape", normal(0, 3), fixed([3, 0]), allowzero=1),
    *(Op("Flatten", CUBE, axis=axis) for axis in (0, -1, 3)),
    Op("Squeeze", normal(1, 3, 1)),
    Op("Squeeze", normal(1, 3, 1), axes=[-1], opset=11),
    Op("Unsqueeze", CUBE, axes=[0, 3], opset=7),
    Op("Unsqueeze", CUBE, fixed([-1, 1])),
    Op("Transpose", CUBE),
    Op("Transpose", CUBE, perm=[1, 2, 0]),
    Op("Expand", normal(3, 1), fixed([2, 1, 4])),
    Op("Tile", CUBE, fixed([2, 1, 3])),
    Op("Concat", CUBE, normal(3, 0, 5), normal(3, 2, 5), axis=-2),
    Op("Split", CUBE, split=[1, 3], axis=1, outputs=2, opset=7),
    Op("Split", CUBE, axis=-1, num_outputs=3, outputs=3),
    Op("Slice", CUBE, starts=[1, -3], ends=[99, -1], axes=[0, 2], opset=7),
    Op(
        "Slice",
        CUBE,
        fixed([-1, 1]),
        fixed([INT_MIN, INT_MAX]),
        fixed([2, 1]),
        fixed([-2, 2]),
    ),
    Op("Slice", CUBE, fixed([2]), fixed([1])),
    Op("Pad", CUBE, pads=[1, 0, 2, 0, 1, 0], value=2.5, opset=7),
    Op("Pad", CUBE, fixed([1, -2, -1, 3]), normal(), fixed([-1, 1])),
    *(Op("Pad", CUBE, fixed([2, 0, 3, 1, 3, 2]), mode=m) for m in ("edge", "reflect", "wrap")),
    Op("Pad", CUBE, fixed([0, -1, 1, 0, 2, -1]), mode="edge"),
    *(Op("DepthToSpace", normal(1, 8, 2, 3), blocksize=2, mode=m) for m in ("DCR", "CRD")),
    Op("SpaceToDepth", normal(1, 2, 4, 6), blocksize=2),
    Op("EyeLike", normal(3, 4), k=-1, dtype=TensorProto.INT32),
    Op("Trilu", CUBE),
    Op("Trilu", CUBE, np.array(-1), upper=0),
]

INDEXING = [
    Op("Gather", CUBE, integers(-4, 4, 2, 3, dtype=np.int32), axis=1),
    *(
        Op("Gather", CUBE, fixed(at), axis=2)
        for at in (-1, [4, 2, 0], [1, 1, 3, 3], [[0, 3], [-4, 1]])
    ),
    Op("GatherElements", CUBE, integers(-4, 4, 2, 6, 3), axis=1),
    Op("GatherND", CUBE, integers(-3, 3, 2, 3, 2)),
    Op("GatherND", CUBE, integers(-4, 4, 3, 2, 1), batch_dims=1),
    Op(
        "ScatterElements",
        normal(3, 4),
        np.int64([[1, -1], [0, 2]]),
        normal(2, 2),
        axis=1,
    ),
    Op(
        "ScatterElements",
        CUBE,
        integers(-3, 3, 6, 2, 5),
        normal(6, 2, 5),
        reduction="add",
    ),
    Op("ScatterND", CUBE, np.int64([[2, -1], [0, 0]]), normal(2, 5)),
    *(
        Op("ScatterND", CUBE, integers(0, 3, 5, 1), normal(5, 4, 5), reduction=r)
        for r in ("mul", "max", "min")
    ),
    Op("OneHot", np.int64([[0, -1, 7], [2, -9, 3]]), fixed(4), F32([-1, 5]), axis=1),
    Op("TopK", CUBE, k=2, axis=1, outputs=2, opset=7),
    Op("TopK", integers(0, 3, 2, 9), fixed([4]), largest=0, outputs=2),
]

REDUCE = "ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceSumSquare"
CHANNELS = [reals(normal(4)), reals(normal(4))]
REDUCTIONS = [
    *ops(REDUCE + " ReduceLogSumExp", CUBE, axes=[2, 0], keepdims=0, opset=11),
    *ops("ReduceSum ReduceMax ReduceLogSumExp", CUBE * 100, fixed([-2])),
    *ops("ReduceMean ReduceL2", integers(-9, 9, 3, 4, dtype=np.int32)),
    Op("ReduceSum", CUBE, noop_with_empty_axes=1),
    *ops("ArgMax ArgMin", integers(0, 3, 4, 9, dtype=np.int32), axis=1),
    *ops(
        "ArgMax ArgMin",
        integers(0, 3, 9, 4, dtype=np.int32),
        select_last_index=1,
        keepdims=0,
    ),
    *ops("GlobalAveragePool GlobalMaxPool", IMAGE),
    Op("CumSum", CUBE, fixed(-1), exclusive=1, reverse=1),
    Op("CumSum", integers(-9, 9, 2, 700, 3), fixed(1)),
    *ops("Softmax LogSoftmax", CUBE * 50, axis=1),
    *ops("Softmax LogSoftmax", CUBE, opset=11),
    *(Op("LpNormalization", CUBE, p=p, axis=1) for p in (1, 2)),
    Op("BatchNormalization", IMAGE, *CHANNELS, normal(4), uniform(0.5, 2, 4), opset=9),
    Op(
        "BatchNormalization",
        CUBE,
        *(uniform(0.5, 2, 4, 5) for _ in range(4)),
        spatial=0,
        opset=7,
    ),
    Op("InstanceNormalization", IMAGE, *CHANNELS, epsilon=0.01),
    Op("GroupNormalization", IMAGE, *CHANNELS, num_groups=2),
    Op("GroupNormalization", IMAGE, normal(2), normal(2), num_groups=2, opset=18),
    Op("LayerNormalization", CUBE, normal(4, 5), normal(4, 5), axis=1, outputs=3),
    Op("RMSNormalization", CUBE, normal(5)),
]

HEADS = [normal(2, 4, 3, 8), normal(2, 2, 5, 8), normal(2, 2, 5, 8)]
CONTRACTIONS = [
    Op("MatMul", normal(2, 1, 3, 4), normal(5, 4, 2)),
    Op("MatMul", normal(4), normal(3, 4, 2)),
    Op("MatMul", CUBE, normal(5)),
    Op("MatMul", normal(1, 3, 1), normal(1, 1, 2)),
    Op("MatMul", integers(-9, 9, 2, 3), integers(-9, 9, 3, 2)),
    Op(
        "Gemm",
        normal(4, 3),
        normal(5, 4),
        normal(3, 1),
        transA=1,
        transB=1,
        alpha=0.5,
        beta=2.0,
        opset=7,
    ),
    Op("Gemm", normal(3, 4), normal(4, 5)),
    Op("Einsum", normal(2, 3, 3), equation="...ii -> ...i"),
    Op("Einsum", normal(3, 4), normal(4, 2), equation="cb,ba"),
    Op("Einsum", CUBE, normal(5, 2), normal(3, 2, 6), equation="bij,jk,bkl->lb"),
    Op("Einsum", normal(1, 3, 4), normal(2, 4, 5), equation="...ij,...jk->...ik"),
    Op("Attention", *HEADS, normal(3, 5), scale=0.3),
    Op("Attention", *HEADS, is_causal=1, softcap=1.5),
    Op(
        "Attention",
        *(normal(2, 3, 8) for _ in range(3)),
        q_num_heads=2,
        kv_num_heads=2,
        is_causal=1,
    ),
    Op(
        "Attention",
        *HEADS,
        None,
        normal(2, 2, 4, 8),
        normal(2, 2, 4, 8),
        softcap=2.0,
        outputs=3,
        opset=23,
    ),
    Op("RotaryEmbedding", HEADS[0], normal(9, 4), normal(9, 4), integers(0, 9, 2, 3)),
    Op(
        "RotaryEmbedding",
        normal(2, 3, 16),
        normal(2, 3, 2),
        normal(2, 3, 2),
        num_heads=2,
        interleaved=1,
        rotary_embedding_dim=4,
    ),
]

WINDOWS = [
    Op(
        "Conv",
        IMAGE,
        reals(normal(6, 2, 3, 2)),
        normal(6),
        group=2,
        pads=[1, 0, 2, 1],
        dilations=[1, 2],
        opset=7,
    ),
    *(
        Op("Conv", IMAGE, normal(3, 4, 2, 3), strides=[1, 2], auto_pad=p)
        for p in ("SAME_UPPER", "SAME_LOWER", "VALID")
    ),
    Op("Conv", CUBE, normal(4, 1, 3), group=4),
    Op("Conv", normal(1, 2, 4, 4, 4), normal(3, 2, 2, 2, 2)),
    Op(
        "ConvTranspose",
        IMAGE,
        normal(4, 3, 3, 2),
        normal(6),
        group=2,
        strides=[2, 3],
        pads=[1, 2, 0, 1],
        output_padding=[1, 0],
    ),
    Op(
        "ConvTranspose",
        IMAGE,
        normal(4, 2, 3, 3),
        strides=[2, 2],
        output_shape=[14, 12],
    ),
    Op("ConvTranspose", CUBE, normal(4, 2, 3), strides=[2], auto_pad="SAME_UPPER"),
    Op("ConvTranspose", CUBE, normal(4, 2, 3), dilations=[2]),
    *ops("MaxPool AveragePool", IMAGE, kernel_shape=[3, 2], pads=[1, 0, 1, 1], opset=7),
    *ops("MaxPool AveragePool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
    *ops(
        "MaxPool AveragePool",
        IMAGE,
        kernel_shape=[2, 2],
        strides=[3, 3],
        pads=[1] * 4,
        ceil_mode=1,
    ),
    *ops("MaxPool AveragePool", CUBE, kernel_shape=[2], dilations=[2]),
    *ops("MaxPool AveragePool", IMAGE, kernel_shape=[2, 2], auto_pad="SAME_LOWER"),
    Op(
        "AveragePool",
        IMAGE,
        kernel_shape=[3, 3],
        strides=[2, 2],
        pads=[1] * 4,
        ceil_mode=1,
        count_include_pad=1,
    ),
    *(
        Op(
            "MaxPool",
            IMAGE,
            kernel_shape=[3, 2],
            pads=[1] * 4,
            storage_order=s,
            outputs=2,
        )
        for s in (0, 1)
    ),
    Op("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0),
]

TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
RESAMPLING = [
    Op("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 3.0], opset=7),
    Op("Upsample", IMAGE, reals([1, 1, 2, 1.5]), mode="linear", opset=9),
    Op("Resize", IMAGE, reals([1, 1, 0.6, 2.5]), opset=10),
    Op("Resize", normal(10), None, reals([0.7])),
    *(
        Op(
            "Resize",
            IMAGE,
            None,
            None,
            fixed([2, 4, 11, 4]),
            mode=mode,
            coordinate_transformation_mode=t,
        )
        for mode, t in zip(
            ["nearest", "linear", "cubic", "linear", "cubic"],
            TRANSFORMATIONS,
            strict=True,
        )
    ),
    *(
        Op("Resize", IMAGE, None, reals([1, 1, 2, 0.5]), nearest_mode=m)
        for m in ("floor", "ceil", "round_prefer_ceil")
    ),
    Op(
        "Resize",
        IMAGE,
        None,
        None,
        fixed([2, 4, 2, 3]),
        mode="linear",
        antialias=1,
        exclude_outside=1,
    ),
    Op(
        "Resize",
        IMAGE,
        None,
        None,
        fixed([14, 18]),
        axes=[2, 3],
        keep_aspect_ratio_policy="not_larger",
    ),
    Op(
        "Resize",
        IMAGE,
        reals([0, 0, 0.2, -0.3, 1, 1, 1.4, 0.8]),
        None,
        fixed([2, 4, 5, 4]),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    ),
    *(
        Op(
            "GridSample",
            IMAGE,
            uniform(-2, 2, 2, 3, 5, 2),
            mode=mode,
            padding_mode=padding,
            align_corners=align,
        )
        for mode, align in [("nearest", 0), ("linear", 0), ("linear", 1), ("cubic", 1)]
        for padding in ("zeros", "border", "reflection")
    ),
    Op("GridSample", IMAGE, uniform(-1, 1, 2, 2, 2, 2), mode="bilinear", opset=16),
    Op("GridSample", normal(1, 2, 3, 4, 5), uniform(-1, 1, 1, 2, 2, 2, 3)),
]

BRANCHES = {"then_branch": branch("Add", [1, 2]), "else_branch": branch("Mul", [3, 4])}
CONTROL = [
    *(
        Op("If", condition, **BRANCHES)
        for condition in (np.array(True), np.array(False), fixed(True, bool))
    ),
    recurrent("LSTM", 2, bias=False, opset=7),
    recurrent("LSTM", 5, 2, lengths=[5, 2, 3], state=True, peepholes=True),
    recurrent("LSTM", 4, direction="reverse", input_forget=1, clip=0.5),
    recurrent(
        "LSTM",
        3,
        activations=["HardSigmoid", "Softsign", "LeakyRelu"],
        activation_alpha=[0.3, 0.1],
        activation_beta=[0.4],
    ),
    recurrent("GRU", 4, opset=7),
    recurrent("GRU", 5, 2, lengths=[1, 5, 3], state=True, linear_before_reset=1),
]

SCORES, LABELS = normal(4, 5, 3), integers(0, 5, 4, 3)
BOXES = F32([[0, 1, 4, 5], [1.5, 0, 3, 6], [-2, -1, 9, 9]]), integers(0, 2, 3)
LINE = normal(1, 1, 2, 2)
RARE = [
    *ops("Sinh Cosh Asinh Hardmax ThresholdedRelu", CUBE, opset=21),
    Op("Acosh", uniform(1, 50, 9), opset=21),
    Op("Atanh", uniform(-1, 1, 9), opset=21),
    Op("Shrink", CUBE, bias=0.2, lambd=0.6),
    Op("ReduceLogSum", abs(CUBE), fixed([1])),
    Op("MeanVarianceNormalization", IMAGE, axes=[0, 2]),
    Op("Det", normal(3, 5, 5), opset=21),
    Op("LpPool", IMAGE, kernel_shape=[2, 3], p=3, pads=[1, 0, 0, 1], opset=21),
    Op(
        "MaxUnpool",
        LINE,
        np.array([[[[5, 2], [8, 15]]]]),
        kernel_shape=[2, 2],
        strides=[2, 2],
        opset=21,
    ),
    Op("CenterCropPad", CUBE, fixed([5, 2]), axes=[0, 2]),
    Op("Col2Im", normal(1, 8, 12), fixed([4, 5]), fixed([2, 2])),
    Op("AffineGrid", normal(2, 2, 3), fixed([2, 1, 3, 4])),
    Op("ReverseSequence", CUBE, integers(1, 4, 4)),
    Op("Scatter", CUBE, np.array([[[2], [0]]]), normal(1, 2, 1), opset=10),
    Op("TensorScatter", IMAGE, normal(2, 4, 2, 6), np.array([0, 5])),
    *(Op("RoiAlign", IMAGE, *BOXES, output_height=2, sampling_ratio=k, opset=21) for k in (0, 2)),
    Op("DeformConv", IMAGE, normal(3, 4, 2, 2), normal(2, 8, 6, 5), opset=21),
    *ops("HannWindow HammingWindow BlackmanWindow", fixed(9), opset=21),
    Op("MelWeightMatrix", fixed(6), fixed(32), fixed(8000), reals(50), reals(3900), opset=21),
    Op("NegativeLogLikelihoodLoss", SCORES, LABELS, abs(normal(5)), ignore_index=2, opset=21),
    Op("SoftmaxCrossEntropyLoss", SCORES, LABELS, reduction="none", outputs=2, opset=21),
    Op(
        "RNN",
        normal(3, 2, 5),
        reals(normal(1, 4, 5)),
        reals(normal(1, 4, 4)),
        hidden_size=4,
        opset=21,
    ),
    Op("CumProd", CUBE, fixed(1), reverse=1, opset=26),
    Op("BitCast", CUBE, to=TensorProto.INT32, opset=26),
    Op(
        "QLinearMatMul",
        BYTES // 2,
        reals(0.5),
        fixed(9, np.uint8),
        BYTES.T // 2,
        reals(0.25),
        fixed(3, np.uint8),
        reals(16),
        fixed(1, np.uint8),
        opset=21,
    ),
]

CASES = ELEMENTWISE + SHAPES + INDEXING + REDUCTIONS + CONTRACTIONS + WINDOWS + RESAMPLING
CASES += CONTROL + RARE
# ONNX Runtime has no kernel for these at the newest opset.
ONLY_IN_REFERENCE = {"Swish"}


def expected(case):
    if case.name in ONLY_IN_REFERENCE:
        return ReferenceEvaluator(case.model).run(None, case.arguments)
    return by_onnx_runtime(case.model, case.arguments)


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("is_open", [False, True])
def test_op_gives_what_onnx_runtime_gives(case, is_open):
    model = with_open_sizes(case.model) if is_open else case.model
    results = isoform.compile(model, threads=1, cache=False)(*case.arguments.values())
    assert_alike(results, expected(case))
