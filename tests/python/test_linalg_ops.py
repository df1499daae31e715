"""The tensor, linalg, arith, math, affine and scf dialects against NumPy."""

import itertools
import re

import isoform
import numpy as np
import pytest
from mlir_programs import (
    assert_same,
    check,
    element,
    function,
    integers,
    normal,
    numbered,
    printed,
    tensor,
    through_mlir_opt,
)
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

F32, I8 = np.float32, np.int8
X = F32([0.3, -0.5, 0.75, 1.5, 2.5, -3.25, np.nan, np.inf])
Y = F32([2, -0.5, np.nan, 0.5, -1, 3, 1, 2])
M, N = I8([7, -7, 7, -7, 100, -128, 0, 12]), I8([2, 2, 5, 3, 7, 1, 4, 6])
MATRIX, CUBE = normal(4, 6), normal(3, 4, 5)


def check_all_forms(text, inputs, expected):
    check(text, inputs, expected)
    assert_same(isoform.interpret(through_mlir_opt(text), *inputs), expected)
    through_mlir_opt(printed(text, "linalg"))


def as_unsigned(operation):
    def apply(*xs):
        result = operation(*(x.view(np.uint8) for x in xs))
        return result if result.dtype == bool else result.view(I8)

    return apply


def truncated(x, y):
    return np.trunc(x / y).astype(I8)


def unordered(operation):
    return lambda x, y: operation(x, y) | np.isnan(x + y)


def bit_counts(count):
    return lambda x: I8([count(f"{v:08b}") for v in x.view(np.uint8)])


NUMPY_MATH = """cbrt ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan
tanh trunc isnan isinf isfinite"""
ORDERS = {
    "eq": np.equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
}
INEQUALITIES = list(ORDERS.items())[1:]
SCALAR_OPS = {
    "float functions": (
        [X],
        {f"math.{name}": getattr(np, name) for name in NUMPY_MATH.split()}
        | {
            f"math.a{name}": getattr(np, f"arc{name}")
            for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        }
        | {
            "arith.negf": np.negative,
            "math.absf": np.abs,
            "math.erf": special.erf,
            "math.erfc": special.erfc,
            "math.round": lambda x: np.trunc(x + np.copysign(F32(0.5), x)),
            "math.roundeven": np.rint,
            "math.rsqrt": lambda x: 1 / np.sqrt(x),
        },
    ),
    "float pairs": (
        [X, Y],
        {
            "arith.addf": np.add,
            "arith.subf": np.subtract,
            "arith.mulf": np.multiply,
            "arith.divf": np.divide,
            "arith.remf": np.fmod,
            "arith.maximumf": np.maximum,
            "arith.minimumf": np.minimum,
            "arith.maxnumf": np.fmax,
            "arith.minnumf": np.fmin,
            "math.atan2": np.arctan2,
            "math.powf": np.power,
            "math.copysign": np.copysign,
            "arith.cmpf one,": lambda x, y: (x < y) | (x > y),
            "arith.cmpf une,": np.not_equal,
            "arith.cmpf ord,": lambda x, y: ~np.isnan(x + y),
            "arith.cmpf uno,": lambda x, y: np.isnan(x + y),
        }
        | {f"arith.cmpf o{name},": order for name, order in ORDERS.items()}
        | {f"arith.cmpf u{name},": unordered(order) for name, order in ORDERS.items()},
    ),
    "float triples": ([X, Y, X], {"math.fma": lambda x, y, z: x * y + z}),
    "integer functions": (
        [M],
        {
            "math.absi": np.abs,
            "math.ctpop": bit_counts(lambda bits: bits.count("1")),
            "math.ctlz": bit_counts(lambda bits: 8 - len(bits.lstrip("0"))),
            "math.cttz": bit_counts(lambda bits: 8 - len(bits.rstrip("0"))),
        },
    ),
    "integer pairs": (
        [M, N],
        {
            "arith.addi": np.add,
            "arith.subi": np.subtract,
            "arith.muli": np.multiply,
            "arith.andi": np.bitwise_and,
            "arith.ori": np.bitwise_or,
            "arith.xori": np.bitwise_xor,
            "arith.shli": np.left_shift,
            "arith.shrsi": np.right_shift,
            "arith.shrui": as_unsigned(np.right_shift),
            "arith.divsi": truncated,
            "arith.remsi": np.fmod,
            "arith.floordivsi": np.floor_divide,
            "arith.ceildivsi": lambda x, y: np.ceil(x / y).astype(I8),
            "arith.divui": as_unsigned(np.floor_divide),
            "arith.remui": as_unsigned(np.mod),
            "arith.ceildivui": as_unsigned(lambda x, y: np.ceil(x / y).astype(np.uint8)),
            "arith.maxsi": np.maximum,
            "arith.minsi": np.minimum,
            "arith.maxui": as_unsigned(np.maximum),
            "arith.minui": as_unsigned(np.minimum),
            "math.ipowi": np.power,
            "arith.cmpi eq,": np.equal,
            "arith.cmpi ne,": np.not_equal,
        }
        | {f"arith.cmpi s{name},": order for name, order in INEQUALITIES}
        | {f"arith.cmpi u{name},": as_unsigned(order) for name, order in INEQUALITIES},
    ),
    "i1 as a number": (
        [np.array([False, False, True, True]), np.array([False, True, False, True])],
        {
            "arith.addi": np.logical_xor,
            "arith.maxsi": np.logical_and,
            "arith.cmpi slt,": np.greater,
        },
    ),
}


def check_together(lines, inputs, expected):
    check_all_forms(numbered(lines, inputs, expected), inputs, expected)


@pytest.mark.parametrize("name", SCALAR_OPS)
def test_scalar_ops(name):
    inputs, ops = SCALAR_OPS[name]
    operands = ", ".join(f"%{letter}" for letter in "abc"[: len(inputs)])
    with np.errstate(all="ignore"):
        expected = [operation(*inputs) for operation in ops.values()]
    check_together([f"%{k} = {op} {operands} : $a" for k, op in enumerate(ops)], inputs, expected)


def test_casts():
    floats, flags = F32([0.9, 1.5, 2, 3, 4, 5, 100, 127]), M > 0
    casts = [
        ("extsi %a : $a", M.astype("i4")),
        ("extui %a : $a", M.view("u1").astype("i4")),
        ("sitofp %a : $a", M.astype("f4")),
        ("uitofp %a : $a", M.view("u1").astype("f4")),
        ("trunci %a : $a", M % 2 == 1),
        ("extsi %c : $c", -flags.astype("i2")),
        ("extui %c : $c", flags.astype("i2")),
        ("fptosi %b : $b", floats.astype("i1")),
        ("fptoui %b : $b", floats.astype("i2")),
        ("extf %b : $b", floats.astype("f8")),
        ("truncf %b : $b", floats.astype("f2")),
        ("bitcast %b : $b", floats.view("i4")),
    ]
    lines = [f"%{k} = arith.{cast} to {tensor(result)}" for k, (cast, result) in enumerate(casts)]
    check_together(lines, [M, floats, flags], [result for _, result in casts])


def generic(maps, kinds, operands, arguments, body):
    maps = ", ".join(f"affine_map<{text}>" for text in maps)
    kinds = ", ".join('"reduction"' if kind == "r" else '"parallel"' for kind in kinds)
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} {operands} {{
      ^bb0({arguments}): {body} }} -> ($r)"""


CONSTANTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in (0, 1, 2, 4, 6))
ROWS, COLUMNS = np.indices((4, 6))
CASES = {
    "generic with a transposed result": (
        "%r = "
        + generic(
            ["(i, j) -> (3 - i, (i + j) mod 6)", "(i, j) -> (j, i)"],
            "pp",
            "ins(%a : $a) outs(%b : $b)",
            "%x: f32, %y: f32",
            "%s = arith.subf %x, %y : f32 linalg.yield %s : f32",
        ),
        [MATRIX, MATRIX.T],
        [(MATRIX[3 - ROWS, (ROWS + COLUMNS) % 6] - MATRIX).T],
    ),
    "generic convolution": (
        "%r = "
        + generic(
            ["(f, i, k) -> (i + k)", "(f, i, k) -> (f, k)", "(f, i, k) -> (i, f)"],
            "ppr",
            "ins(%a, %b : $a, $b) outs(%c : $c)",
            "%x: f32, %w: f32, %y: f32",
            "%p = arith.mulf %x, %w : f32 %s = arith.addf %p, %y : f32 linalg.yield %s : f32",
        ),
        [MATRIX[0], MATRIX[:2, :3], MATRIX[:, :2]],
        [sliding_window_view(MATRIX[0], 3) @ MATRIX[:2, :3].T + MATRIX[:, :2]],
    ),
    "generic reduction that keeps its rank": (
        "%r = "
        + generic(
            ["(i, j) -> (i, j)", "(i, j) -> (i, 0)"],
            "pr",
            "ins(%a : $a) outs(%b : $b)",
            "%x: f32, %y: f32",
            "%s = arith.addf %x, %y : f32 linalg.yield %s : f32",
        ),
        [MATRIX, MATRIX[:, :1]],
        [MATRIX.sum(1, keepdims=True) + MATRIX[:, :1]],
    ),
    "generic argmax": (
        "%r:2 = "
        + generic(
            ["(i, j) -> (i, j)", "(i, j) -> (i)", "(i, j) -> (i)"],
            "pr",
            "ins(%a : $a) outs(%b, %c : $b, $c)",
            "%x: f32, %best: f32, %at: i64",
            """%j = linalg.index 1 : index
                            %here = arith.index_cast %j : index to i64
                            %wins = arith.cmpf ogt, %x, %best : f32
                            %new:2 = scf.if %wins -> (f32, i64) { scf.yield %x, %here : f32, i64 }
                              else { scf.yield %best, %at : f32, i64 }
                            linalg.yield %new#0, %new#1 : f32, i64""",
        ),
        [MATRIX, np.full(4, -np.inf, F32), np.zeros(4, np.int64)],
        [MATRIX.max(1), MATRIX.argmax(1)],
    ),
    "generic lookup": (
        "%r = "
        + generic(
            ["(i) -> (i)", "(i) -> (i)"],
            "p",
            "ins(%b : $b) outs(%c : $c)",
            "%k: i8, %y: f32",
            """%i = linalg.index 0 : index
                          %j = arith.index_castui %k : i8 to index
                          %least = affine.min affine_map<(d0)[s0] -> (s0 ceildiv 2 + d0, 5)>(%i)[%j]
                          %v = tensor.extract %a[%i, %least] : $a
                          linalg.yield %v : f32""",
        ),
        [MATRIX, I8([1, 0, 3, -1]), np.zeros(4, F32)],
        [MATRIX[[0, 1, 2, 3], [1, 1, 4, 5]]],
    ),
    "map and reduce": (
        """%d = linalg.map { arith.subf } ins(%a, %a : $a, $a) outs(%a : $a)
        %s = linalg.map ins(%d, %a : $a, $a) outs(%a : $a) (%x: f32, %y: f32, %unused: f32) {
          %v = arith.subf %x, %y : f32
          linalg.yield %v : f32
        }
        %m = linalg.reduce { arith.maxnumf } ins(%s : $a) outs(%b : $b) dimensions = [0, 2]
        %r = linalg.reduce { arith.mulf } ins(%a : $a) outs(%m : $b) dimensions = [0, 2]""",
        [CUBE, np.full(4, np.nan, F32)],
        [(-CUBE).max((0, 2)) * CUBE.prod((0, 2))],
    ),
    "fill, broadcast, transpose, copy and softmax": (
        """%two = arith.constant 2.0 : f32
        %twos = linalg.fill ins(%two : f32) outs(%b : $b) -> $b
        %wide = linalg.broadcast ins(%a : $a) outs(%b : $b) dimensions = [1]
        %moved = linalg.transpose ins(%wide : $b) outs(%b : $b) permutation = [2, 0, 1]
        %scaled = linalg.elementwise kind=#linalg.elementwise_kind<mul>
          ins(%moved, %twos : $b, $b) outs(%b : $b) -> $b
        %same = linalg.copy ins(%scaled : $b) outs(%b : $b) -> $b
        %r = linalg.softmax dimension(0) ins(%same : $b) outs(%b : $b) -> $b""",
        [MATRIX[:, :4], normal(4, 4, 4)],
        [special.softmax(2 * np.repeat(MATRIX[:, None, :4], 4, 1).transpose(2, 0, 1), 0)],
    ),
    "matmul with maps and unsigned inputs": (
        """%r = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (k, m)>,
          affine_map<(m, n, k) -> (k)>, affine_map<(m, n, k) -> (m, n)>]
          {cast = #linalg.type_fn<cast_unsigned>}
          ins(%a, %b : $a, $b) outs(%c : $c) -> $r""",
        [M.reshape(4, 2), M[:4], np.ones((2, 3), np.int32)],
        [np.tile(M.view("u1").reshape(4, 2).T.astype("i4") @ M[:4, None].view("u1") + 1, 3)],
    ),
    "slices at run-time offsets": (
        """%n = tensor.extract %b[] : $b
        %i = arith.index_cast %n : i32 to index
        %row = tensor.extract_slice %a[%i, %i] [1, 3] [1, 2] : $a to tensor<3xf32>
        %r = tensor.insert_slice %row into %a[0, %i] [1, 3] [1, 2] : tensor<3xf32> into $a""",
        [MATRIX, np.array(1, np.int32)],
        [np.where((ROWS == 0) & (COLUMNS % 2 == 1), MATRIX[1], MATRIX)],
    ),
    "shapes": (
        CONSTANTS
        + """%any = tensor.cast %a : $a to tensor<?x?xf32>
        %rows = tensor.dim %any, %c0 : tensor<?x?xf32>
        %rank = tensor.rank %any : tensor<?x?xf32>
        %half = arith.divui %rows, %rank : index
        %split = tensor.expand_shape %any [[0, 1], [2]] output_shape [%half, 2, %c6]
          : tensor<?x?xf32> into tensor<?x2x?xf32>
        %merged = tensor.collapse_shape %split [[0], [1, 2]]
          : tensor<?x2x?xf32> into tensor<?x?xf32>
        %sizes = tensor.from_elements %c6, %rows : tensor<2xindex>
        %shaped = tensor.reshape %merged(%sizes)
          : (tensor<?x?xf32>, tensor<2xindex>) -> tensor<6x4xf32>
        %corner = tensor.extract %a[%c1, %c2] : $a
        %column = tensor.splat %corner : tensor<6x1xf32>
        %r = tensor.concat dim(1) %shaped, %column : (tensor<6x4xf32>, tensor<6x1xf32>) -> $r""",
        [MATRIX],
        [np.hstack([MATRIX.reshape(6, 4), np.full((6, 1), MATRIX[1, 2])])],
    ),
    "generate, insert and pad": (
        CONSTANTS
        + """%g = tensor.generate {
        ^bb0(%i: index):
          %k = affine.max affine_map<(d0) -> ((d0 - 5) floordiv 2, -2)>(%i)
          %v = arith.index_cast %k : index to i8
          tensor.yield %v : i8
        } : tensor<5xi8>
        %nine = arith.constant 9 : i8
        %x = tensor.insert %nine into %g[%c2] : tensor<5xi8>
        %r = tensor.pad %x nofold low[%c2] high[1] {
        ^bb0(%i: index):
          %v = tensor.extract %a[%i] : $a
          tensor.yield %v : i8
        } : tensor<5xi8> to $r""",
        [M],
        [I8([7, -7, -2, -2, 9, -1, -1, 12])],
    ),
    "tiles whose sizes vary": (
        CONSTANTS
        + """%r = scf.for %j = %c0 to %c6 step %c4 iter_args(%acc = %a) -> ($a) {
          %n = affine.min affine_map<(d0) -> (6 - d0, 4)>(%j)
          %t = tensor.extract_slice %acc[0, %j] [4, %n] [1, 1] : $a to tensor<4x?xf32>
          %out = tensor.empty(%n) : tensor<4x?xf32>
          %u = linalg.exp ins(%t : tensor<4x?xf32>) outs(%out : tensor<4x?xf32>) -> tensor<4x?xf32>
          %next = tensor.insert_slice %u into %acc[0, %j] [4, %n] [1, 1] : tensor<4x?xf32> into $a
          scf.yield %next : $a
        }""",
        [MATRIX],
        [np.exp(MATRIX)],
    ),
    "forall over tiles whose sizes vary": (
        """%r = scf.forall (%i, %j) = (1, 0) to (4, 6) step (1, 4) shared_outs(%o = %a) -> ($a) {
          %n = affine.min affine_map<(d0) -> (6 - d0, 4)>(%j)
          %t = tensor.extract_slice %o[%i, %j] [1, %n] [1, 1] : $a to tensor<1x?xf32>
          %u = arith.negf %t : tensor<1x?xf32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %u into %o[%i, %j] [1, %n] [1, 1] : tensor<1x?xf32> into $a
          }
        }""",
        [MATRIX],
        [np.where(ROWS > 0, -MATRIX, MATRIX)],
    ),
    "forall with a run-time bound and two outputs": (
        """%k = tensor.extract %c[] : $c
        %n = arith.index_cast %k : i32 to index
        %r:2 = scf.forall (%i, %j) in (4, %n) shared_outs(%p = %a, %q = %b) -> ($a, $b) {
          %t = tensor.extract_slice %a[%i, %j] [1, 1] [1, 1] : $a to tensor<f32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %t into %q[%j, %i] [1, 1] [1, 1] : tensor<f32> into $b
          }
        }""",
        [MATRIX, np.zeros((6, 4), F32), np.array(5, np.int32)],
        [MATRIX, np.where(COLUMNS < 5, MATRIX, 0).T],
    ),
    "loops and branches on data": (
        """%one = arith.constant 1 : i32
        %n = tensor.extract %b[] : $b
        %sum = scf.for %i = %one to %n step %one iter_args(%acc = %one) -> (i32) : i32 {
          %next = arith.addi %acc, %i : i32
          scf.yield %next : i32
        }
        %last = scf.while (%x = %one) : (i32) -> i32 {
          %twice = arith.addi %x, %x : i32
          %small = arith.cmpi slt, %twice, %sum : i32
          scf.condition(%small) %twice : i32
        } do {
        ^bb0(%x: i32):
          scf.yield %x : i32
        }
        %key = arith.index_cast %last : i32 to index
        %r = scf.index_switch %key -> $a
        case 8 { scf.yield %a : $a }
        case 16 {
          %big = arith.cmpi sgt, %n, %one : i32
          %v = scf.if %big -> $a {
            %w = scf.execute_region -> $a {
              %negated = arith.negf %a : $a
              scf.yield %negated : $a
            }
            scf.yield %w : $a
          } else { scf.yield %a : $a }
          scf.yield %v : $a
        }
        default { scf.yield %a : $a }""",
        [MATRIX, np.array(5, np.int32)],
        [-MATRIX],
    ),
    "extended product": (
        "%r:2 = arith.mulsi_extended %a, %a : $a",
        [M],
        [M * M, (M.astype("i2") ** 2 >> 8).astype(I8)],
    ),
    "unsigned extended product": (
        "%r:2 = arith.mului_extended %a, %a : $a",
        [M],
        [M * M, (M.view("u1").astype("u2") ** 2 >> 8).astype(I8)],
    ),
    "fpowi": ("%r = math.fpowi %a, %b : $a, $b", [Y, N], [Y**N]),
    "clampf": (
        "%r = math.clampf %a to [%b, %c] : $a",
        [X, 0 * abs(Y), abs(Y)],
        [np.clip(X, 0, abs(Y))],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_structured_ops(name):
    body, inputs, expected = CASES[name]
    check_all_forms(function(body, inputs, expected), inputs, expected)


def test_fma_rounds_once_and_logarithms_of_powers_are_whole():
    # The product is a tie of f32, which an addend too small for f64 must still break.
    x, tiny = F32([1 + 2**-12] * 2), F32([2**-80, -(2**-80)])
    tens, twos = np.array([1e3, 1e15, 1e-5]), np.array([2.0**29, 2.0**31, 2.0**-1074])
    expected = [F32([1 + 2**-11 + 2**-23, 1 + 2**-11]), np.log10(tens), np.log2(twos)]
    inputs = [x, tiny, tens, twos]
    lines = ["%0 = math.fma %a, %a, %b : $a", "%1 = math.log10 %c : $c", "%2 = math.log2 %d : $d"]
    got = isoform.compile(numbered(lines, inputs, expected))(*inputs)
    assert [y.tolist() for y in got] == [y.tolist() for y in expected]


def test_the_elementwise_ops_of_mlir_19_cast_their_inputs():
    wide = np.zeros(8, F32)
    ops = {
        "unary {fun = #linalg.unary_fn<negf>} ins(%a : $a) outs(%c : $c) -> $c": -M.astype(F32),
        "binary {fun = #linalg.binary_fn<sub>, cast = #linalg.type_fn<cast_unsigned>}"
        " ins(%a, %b : $a, $b) outs(%c : $c) -> $c": M.view("u1") - N.astype(F32),
    } | {
        f"binary {{fun = #linalg.binary_fn<{name}>}} ins(%a, %b : $a, $b) outs(%a : $a) -> $a": y
        for name, y in {
            "max_signed": np.maximum(M, N),
            "min_signed": np.minimum(M, N),
            "max_unsigned": as_unsigned(np.maximum)(M, N),
            "min_unsigned": as_unsigned(np.minimum)(M, N),
            "div_unsigned": as_unsigned(np.floor_divide)(M, N),
        }.items()
    }
    lines = [f"%{k} = linalg.elemwise_{op}" for k, op in enumerate(ops)]
    check(numbered(lines, [M, N, wide], ops.values()), [M, N, wide], list(ops.values()))


def test_named_elementwise_ops():
    x, y = np.abs(MATRIX), MATRIX[::-1]
    unary = {
        name: getattr(np, name)(x)
        for name in (
            "abs",
            "ceil",
            "exp",
            "floor",
            "log",
            "round",
            "sqrt",
            "square",
            "tanh",
            "reciprocal",
        )
    }
    unary |= {"negf": -x, "rsqrt": x**-0.5, "erf": special.erf(x)}
    binary = {
        "add": x + y,
        "sub": x - y,
        "mul": x * y,
        "div": x / y,
        "powf": x**y,
        "max": np.maximum(x, y),
        "min": np.minimum(x, y),
    }
    ops = [f"{name} ins(%a : $a)" for name in unary] + [
        f"{name} ins(%a, %b : $a, $b)" for name in binary
    ]
    ops.append("select ins(%c, %a, %b : $c, $a, $b)")
    lines = [f"%{k} = linalg.{op} outs(%a : $a) -> $a" for k, op in enumerate(ops)]
    check_together(lines, [x, y, y > 0], [*unary.values(), *binary.values(), np.where(y > 0, x, y)])


def check_named(name, x, y, product, attributes="", combine=np.add):
    start = normal(*product.shape)
    expected = [np.asarray(combine(start, product))]
    body = f"%r = linalg.{name} {attributes} ins(%a, %b : $a, $b) outs(%c : $c) -> $r"
    check(function(body, [x, y, start], expected), [x, y, start], expected)


SIZES = dict(zip("bmnkMNKgcfdhw", [2, 3, 4, 5, 2, 3, 2, 2, 3, 4, 5, 6, 7], strict=True))
CONTRACTIONS = {
    "dot": "k,k->",
    "matvec": "mk,k->m",
    "vecmat": "k,kn->n",
    "matmul": "mk,kn->mn",
    "batch_matvec": "bmk,bk->bm",
    "batch_vecmat": "bk,bkn->bn",
    "batch_matmul": "bmk,bkn->bmn",
    "batch_reduce_matmul": "bmk,bkn->mn",
    "mmt4d": "MKmk,NKnk->MNmn",
    "batch_mmt4d": "bMKmk,bNKnk->bMNmn",
    "matmul_transpose_a": "km,kn->mn",
    "matmul_transpose_b": "mk,nk->mn",
    "batch_matmul_transpose_a": "bkm,bkn->bmn",
    "batch_matmul_transpose_b": "bmk,bnk->bmn",
}


@pytest.mark.parametrize("name", CONTRACTIONS)
def test_named_contractions(name):
    x, y = (normal(*map(SIZES.get, axes)) for axes in re.split(",|->", CONTRACTIONS[name])[:2])
    check_named(name, x, y, np.einsum(CONTRACTIONS[name], x, y))


def windows_of(layout):
    """An image; its windows of two elements, with the window's axes last; and their attributes."""
    image = normal(*map(SIZES.get, layout))
    axes = [k for k, letter in enumerate(layout) if letter in "dhw"]
    strides, dilations = [2, 1, 3][: len(axes)], [1, 3, 2][: len(axes)]
    views = sliding_window_view(image, [d + 1 for d in dilations], axes)
    steps = [dict(zip(axes, strides, strict=True)).get(k, 1) for k in range(image.ndim)] + dilations
    attributes = f"""{{strides = dense<{strides}> : tensor<{len(axes)}xi64>,
      dilations = dense<{dilations}> : vector<{len(axes)}xi64>}}"""
    return image, views[tuple(np.s_[::step] for step in steps)], attributes


CONVOLUTIONS = """conv_1d_nwc_wcf:nwf conv_1d_ncw_fcw:nfw conv_2d_nhwc_hwcf:nhwf
conv_2d_nhwc_fhwc:nhwf conv_2d_nchw_fchw:nfhw conv_2d_ngchw_fgchw:ngfhw
conv_2d_ngchw_gfchw:ngfhw conv_2d_nhwgc_gfhwc:nhwgf conv_3d_ndhwc_dhwcf:ndhwf
conv_3d_ncdhw_fcdhw:nfdhw depthwise_conv_1d_ncw_cw:ncw depthwise_conv_1d_nwc_wc:nwc
depthwise_conv_1d_nwc_wcm:nwcm depthwise_conv_2d_nchw_chw:nchw depthwise_conv_2d_nhwc_hwc:nhwc
depthwise_conv_2d_nhwc_hwcm:nhwcm depthwise_conv_3d_ncdhw_cdhw:ncdhw
depthwise_conv_3d_ndhwc_dhwc:ndhwc depthwise_conv_3d_ndhwc_dhwcm:ndhwcm"""


@pytest.mark.parametrize("entry", CONVOLUTIONS.split())
def test_named_convolutions(entry):
    name, result = entry.split(":")
    layout, kernel = name.split("_")[-2:]
    image, views, attributes = windows_of(layout)
    weights = normal(*(2 if letter in "dhw" else SIZES[letter] for letter in kernel))
    inner = str.maketrans("dhw", "DHW")
    space = "".join(letter for letter in layout if letter in "dhw").translate(inner)
    product = np.einsum(f"{layout}{space},{kernel.translate(inner)}->{result}", views, weights)
    check_named(name, image, weights, product, attributes)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_plain_convolutions(rank):
    image, weights = normal(*[4] * rank), normal(*[2] * rank)
    product = np.tensordot(sliding_window_view(image, weights.shape), weights, rank)
    check_named(f"conv_{rank}d", image, weights, product)


@pytest.mark.parametrize(
    ("layout", "kind"),
    [*itertools.product(["ncw", "nwc", "nchw", "nhwc", "ndhwc"], ["sum", "max"]), ("nhwc", "min")],
)
def test_poolings(layout, kind):
    image, views, attributes = windows_of(layout)
    combine = {"sum": np.add, "max": np.maximum, "min": np.minimum}[kind]
    pooled = combine.reduce(views, tuple(range(image.ndim, views.ndim)))
    check_named(
        f"pooling_{layout}_{kind}",
        image,
        normal(*views.shape[image.ndim :]),
        pooled,
        attributes,
        combine,
    )


def packed(x, positions, tiles, outer, fill):
    tile_of = dict(zip(positions, tiles, strict=True))
    counts = [-(-size // tile_of.get(axis, 1)) for axis, size in enumerate(x.shape)]
    result = np.full([counts[axis] for axis in outer] + tiles, fill, x.dtype)
    for index in np.ndindex(x.shape):
        tile = [index[axis] // tile_of.get(axis, 1) for axis in outer]
        result[(*tile, *(index[axis] % tile_of[axis] for axis in positions))] = x[index]
    return result


# Three tiled axes in an order that is not its own inverse: equal tiles hide no wrong shape.
@pytest.mark.parametrize(
    ("dialect", "shape", "tiles", "pack_ops", "unpack_ops"),
    [
        (
            "tensor",
            (1, 3, 4, 2),
            [4, 4, 4],
            "pad extract_slice transpose insert_slice",
            "extract_slice transpose insert_slice extract_slice",
        ),
        (
            "linalg",
            (2, 5, 4, 7),
            [2, 3, 4],
            "pad expand_shape transpose",
            "transpose collapse_shape extract_slice",
        ),
    ],
)
def test_pack_and_unpack_and_their_decompositions(cli, dialect, shape, tiles, pack_ops, unpack_ops):
    x = integers(0, 1000, *shape)
    y = packed(x, [2, 3, 1], tiles, [1, 3, 0, 2], -1)
    layout = f"outer_dims_perm = [1, 3, 0, 2] inner_dims_pos = [2, 3, 1] inner_tiles = {tiles}"
    tail = f"{layout} into %to : $a -> $r"
    start = f"%to = tensor.empty() : $r\n%fill = arith.constant -1 : {element(x.dtype)}\n"
    for op, source, result, decomposed_ops in (
        ("pack %a padding_value(%fill : i32)", x, y, pack_ops),
        ("unpack %a", y, x, unpack_ops),
    ):
        text = function(f"{start}%r = {dialect}.{op} {tail}", [source], [result])
        check(text, [source], [result])
        assert_same(isoform.interpret(through_mlir_opt(printed(text, "linalg")), source), result)
        decomposed = cli("opt", "-", "--decompose-pack", input=text).stdout
        assert (
            re.findall(r"= (?:tensor|linalg)\.(?!empty)(\w+)", decomposed) == decomposed_ops.split()
        )
        assert_same(isoform.interpret(through_mlir_opt(decomposed), source), result)


def test_a_loop_over_equal_tiles_stays_a_loop_and_a_generic_product_becomes_a_dot():
    body, inputs, expected = CASES["tiles whose sizes vary"]
    equal = function(
        body.replace("step %c4", "step %c2").replace("d0, 4)", "d0, 2)"), inputs, expected
    )
    check(equal, inputs, expected)
    assert "stablehlo.while" in printed(equal)
    assert "stablehlo.while" not in printed(function(body, inputs, expected))
    assert "dot_general" in printed(function(*CASES["generic convolution"]))
