"""Every StableHLO and chlo op against XLA, which must also run what isoform prints."""

import isoform
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib import xla_client
from mlir_programs import (
    BF16,
    assert_same,
    check,
    function,
    integers,
    normal,
    numbered,
    printed,
    tensor,
    through_mlir_opt,
)
from scipy import special

F32 = np.float32
CUBE, MATRIX = normal(3, 4, 5), normal(4, 4)
SPECIAL = F32([0, -0.0, 0.3, -0.5, 1, -1, 1.5, 2.5, -3.25, 30, -89, 3e10, np.inf, -np.inf, np.nan])
CORNERS = np.int32([0, 1, -1, 7, -7, 31, 32, 2**31 - 1, -(2**31)])
PAIRS = [np.repeat(CORNERS, 9), np.tile(CORNERS, 9)]


@pytest.fixture(autouse=True)
def wide_types():
    with jax.enable_x64():
        yield


def run_xla(text, inputs):
    client = jax.extend.backend.get_backend("cpu")
    devices = xla_client.DeviceList((client.devices()[0],))
    options = xla_client.CompileOptions()
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    kernel = client.compile_and_load(text, devices, options)
    return [np.array(y) for y in kernel.execute([jax.device_put(x) for x in inputs])]


def each(names):
    return lambda *xs: [getattr(lax, name)(*xs) for name in names.split()]


def convolutions(x, w):
    def conv(x, w, layout=("NCHW", "OIHW", "NCHW"), padding=((1, 2), (-1, 1)), **options):
        return lax.conv_general_dilated(x, w, (2, 1), padding, dimension_numbers=layout, **options)

    return (
        conv(x, w, lhs_dilation=(1, 2), rhs_dilation=(2, 1)),
        conv(x.transpose(2, 0, 1, 3), w.transpose(3, 1, 0, 2), ("HNCW", "WIOH", "WCNH")),
        conv(x, w[:, :2], feature_group_count=2),
        conv(x, w, batch_group_count=2),
    )


def windows(x):
    def pool(x):
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 3), (1, 2, 1), "SAME")

    summed = lax.reduce_window(
        x, 0.0, lax.add, (2, 1, 2), (1, 1, 2), ((1, 0), (0, 0), (0, 2)), (1, 2, 1), (2, 1, 1)
    )
    return (
        summed,
        # Along the last axis there is one window, which leaves an element unread.
        lax.reduce_window(x, 0.0, lax.add, (1, 2, x.shape[2] - 1), (1, 1, 2), "VALID"),
        pool(x),
        jax.grad(lambda x: (pool(x) ** 2).sum())(x),
        *jax.jvp(pool, [x], [2 * x]),
    )


def control_flow(x, n):
    carry, outputs = lax.scan(lambda c, row: (c * 0.5 + row, c.sum()), x[0], x)
    branches = [lambda: x + 1, lambda: x * carry, lambda: -x]
    grown = lax.while_loop(lambda s: s < n + 20, lambda s: s * 2 + n, np.int32(1))
    return carry, outputs, lax.switch(n, branches), lax.cond(n > 5, jnp.sin, jnp.cos, x), grown


def random_bits(state):
    algorithms = lax.RandomAlgorithm.RNG_THREE_FRY, lax.RandomAlgorithm.RNG_DEFAULT
    kinds = ((3, 5), np.uint32), ((3,), np.uint64)
    return [lax.rng_bit_generator(state, *kind, a) for a in algorithms for kind in kinds]


JAX_CASES = {
    "float functions": (
        each("neg abs sign floor ceil sqrt rsqrt cbrt exp expm1 log log1p logistic tanh is_finite"),
        [SPECIAL],
    ),
    "trigonometry": (each("sin cos tan asin acos atan sinh cosh asinh acosh atanh"), [SPECIAL]),
    "error functions": (each("erf erfc erf_inv square"), [SPECIAL]),
    "rounding": (
        lambda x: [lax.round(x), jnp.round(x), lax.reduce_precision(x * 1.001, 5, 3)],
        [SPECIAL],
    ),
    "float pairs": (
        each("add sub mul div rem max min atan2 pow eq ne lt le gt ge"),
        [np.repeat(SPECIAL[2:], 13), np.tile(SPECIAL[2:], 13)],
    ),
    "signed pairs": (
        each("add mul div rem max min bitwise_and bitwise_or bitwise_xor lt ge shift_left"),
        PAIRS,
    ),
    "unsigned pairs": (
        each("sub div rem max min gt le shift_right_logical shift_right_arithmetic"),
        [x.astype(np.uint32) for x in PAIRS],
    ),
    "bits": (each("neg abs sign bitwise_not clz population_count"), [CORNERS]),
    "booleans": (each("bitwise_and bitwise_xor max min lt eq"), [x > 0 for x in PAIRS]),
    "conversions": (
        lambda x: [
            x.astype(t).astype(u)
            for t, u in [("i1", "u8"), ("u2", "f4"), ("?", "f2"), ("f2", BF16), ("u4", "i2")]
        ],
        [SPECIAL],
    ),
    "bitcasts": (
        lambda x: [lax.bitcast_convert_type(x, t) for t in ("i4", "u1", "u8")],
        [normal(3, 2)],
    ),
    "movement": (
        lambda x: [
            x.transpose(2, 0, 1).reshape(6, 10)[1:5:2, ::3],
            lax.pad(x, F32(9), [(1, -1, 0), (-2, 1, 2), (0, 0, 1)]),
            jnp.concatenate([x[:, ::-1], x[:, :0], x], 1),
            lax.broadcast_in_dim(x[:, :1], (3, 2, 6, 5), (0, 2, 3)),
            lax.clamp(
                F32(-0.5), lax.optimization_barrier(x), lax.broadcasted_iota(F32, x.shape, 1)
            ),
        ],
        [CUBE],
    ),
    "indexing": (
        lambda x, i: [
            lax.dynamic_slice(x, i[:3], (2, 2, 2)),
            lax.dynamic_update_slice(x, -x[:1, :2], i[1:]),
            x.at[:, i].get(mode="clip"),
            x.at[i, :, i].get(mode="clip"),
            jax.vmap(lambda m, k: m.at[k].get(mode="clip"))(x, i[:3]),
            x.at[:, i].add(x),
            x.at[i, 1:3].max(1.0),
        ],
        [CUBE, np.int32([2, 0, 7, 2])],
    ),
    "reductions": (
        lambda x: [
            x.sum((0, 2)),
            x.prod(1),
            x.min(),
            (x > 0).any(0),
            x.argmax(1),
            x[:0].sum(0),
            x.astype(np.uint8).max(2),
        ],
        [CUBE],
    ),
    "windows": (windows, [CUBE]),
    "dots": (
        lambda x, i: [
            jnp.einsum("abc,dbc->bda", x, x[:2]),
            lax.dot_general(x[0, 0], x[1], (((), ()), ((), ()))),
            lax.dot(i, i.T, preferred_element_type=np.int32),
            lax.dot(i.astype("u1"), i.T.astype("u1"), preferred_element_type=np.uint32),
            x[0].astype("f2") @ x[1, 0].astype("f2"),
        ],
        [CUBE, integers(-128, 128, 3, 9, dtype=np.int8)],
    ),
    "convolutions": (convolutions, [normal(2, 4, 6, 5), normal(6, 4, 2, 3)]),
    "sorting": (
        lambda x, k: [*lax.sort([k, x], dimension=1), *lax.top_k(x, 2), jnp.sort(x, 0)],
        [CUBE, integers(0, 3, 3, 4, 5)],
    ),
    "control flow": (control_flow, [MATRIX, np.array(1, np.int32)]),
    "random bits": (random_bits, [np.uint32([1, 2, 2**32 - 2, 2**32 - 1])]),
}


def check_against_xla(text, inputs):
    expected = run_xla(text, inputs)
    check(text, inputs, expected)
    assert_same(run_xla(printed(text), inputs), expected)
    assert_same(isoform.interpret(through_mlir_opt(printed(text, "linalg")), *inputs), expected)
    return expected


@pytest.mark.parametrize("name", JAX_CASES)
def test_what_jax_emits_in_pretty_and_generic_form(name):
    traced, inputs = JAX_CASES[name]
    lowered = jax.jit(traced).lower(*inputs)
    expected = check_against_xla(lowered.as_text(debug_info=True), inputs)
    generic = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    assert_same(isoform.interpret(generic, *inputs), expected)


def test_special_functions_are_accurate_in_double_precision():
    x = np.concatenate([np.linspace(-6.3, 40, 90), [1e-9, 1, 2, 1e6]])
    p = np.concatenate([np.linspace(-1, 1, 31), [1e-12, 1 - 1e-9, 1 - 2e-16]])
    q = np.abs(x) + 0.1

    def traced(x, p, q):
        return [*each("lgamma digamma bessel_i1e")(x), lax.erf_inv(p), lax.zeta(q * 0 + 2.5, q)] + [
            lax.polygamma(q * 0 + 2, q)
        ]

    expected = [special.gammaln(x), special.digamma(x), special.i1e(x), special.erfinv(p)]
    expected += [special.zeta(2.5, q), special.polygamma(2, q)]
    check(jax.jit(traced).lower(x, p, q).as_text(), [x, p, q], expected)


def test_zeta_and_polygamma_reach_negative_arguments_and_infinity():
    x = np.array([-1e-9, -0.5, -3.25, -9.5, -10.75, -41.3, -300.5, np.inf])

    def traced(x):
        return lax.zeta(4.0, x), lax.polygamma(1.0, x), lax.polygamma(2.0, x)

    expected = [special.zeta(4, x), special.polygamma(1, x), special.polygamma(2, x)]
    for values in expected:
        values[-1] = 0
    got = isoform.interpret(jax.jit(traced).lower(x).as_text(), x)
    np.testing.assert_allclose(got, expected, rtol=1e-12, atol=1e-13)


def test_implicit_broadcasts_agree_with_xla():
    floats = "add subtract multiply divide remainder power maximum minimum atan2"
    floats += " next_after zeta polygamma"
    bits = "and or xor shift_left shift_right_arithmetic shift_right_logical"
    inputs = [F32([[2], [3]]), F32([0.5, 1.25, 7]), np.int32([[-77], [12]]), np.int32([0, 3, 40])]
    grid = np.zeros((2, 3), F32)
    ops = [(name, "%a, %b : ($a, $b)", grid) for name in floats.split()]
    ops += [(name, "%c, %d : ($c, $d)", grid.view("i4")) for name in bits.split()]
    lines = [
        f"%{k} = chlo.broadcast_{name} {operands} -> {tensor(result)}"
        for k, (name, operands, result) in enumerate(ops)
    ]
    text = numbered(lines, inputs, [result for *_, result in ops])
    a, b, c, d = (np.broadcast_to(x, grid.shape) for x in inputs)
    names = "add sub mul div rem pow max min atan2 nextafter zeta polygamma"
    bit_names = "bitwise_and bitwise_or bitwise_xor " + bits.split(" ", 3)[3]
    check(text, inputs, jax.jit(lambda: each(names)(a, b) + each(bit_names)(c, d))())


def test_next_after_gives_the_neighbouring_bits():
    x, y = np.repeat(SPECIAL[:-1], 14), np.tile(SPECIAL[:-1], 14)
    got = isoform.interpret(jax.jit(lax.nextafter).lower(x, y).as_text(), x, y)
    np.testing.assert_array_equal(got.view("u4"), np.nextafter(x, y).view("u4"))


SUM = """({^bb0(%x: tensor<f32>, %y: tensor<f32>):
  %s = stablehlo.add %x, %y : tensor<f32>
  stablehlo.return %s : tensor<f32>})"""
FEATURES = "<{epsilon = 0.01 : f32, feature_index = 1 : i64}>"
SCALE, SHIFT = np.abs(normal(4)), normal(4)
POSITIVE = np.stack([MATRIX @ MATRIX.T + np.eye(4, dtype=F32)] * 2)
BY_FEATURE = np.s_[:, None]
MEAN, VARIANCE = CUBE.mean((0, 2)), CUBE.var((0, 2))
NORMALIZED = (CUBE - MEAN[BY_FEATURE]) / np.sqrt(VARIANCE[BY_FEATURE] + F32(0.01))
WIDE = np.int64([-(2**63), 2**63 - 1, -3, 12345678901234567])


def solved(left, lower, transposed, unit):
    a = (np.tril if lower else np.triu)(POSITIVE)
    a = a * (1 - np.eye(4, dtype=F32)) + np.eye(4, dtype=F32) if unit else a
    inverse = np.linalg.inv(a.swapaxes(1, 2) if transposed else a)
    b = normal(2, 4, 3) if left else normal(2, 3, 4)
    return (
        f"""%r = "stablehlo.triangular_solve"(%a, %b) <{{left_side = {str(left).lower()},
        lower = {str(lower).lower()}, unit_diagonal = {str(unit).lower()},
        transpose_a = #stablehlo<transpose {"TRANSPOSE" if transposed else "NO_TRANSPOSE"}>}}>
        : ($a, $b) -> $r""",
        [POSITIVE, b],
        [inverse @ b if left else b @ inverse],
    )


def batch_norm_gradients(dy):
    def normalize(x, scale, shift):
        centred = x - x.mean((0, 2))[BY_FEATURE]
        return centred * (scale / jnp.sqrt(x.var((0, 2)) + 0.01))[BY_FEATURE] + shift[BY_FEATURE]

    gradients = jax.jit(lambda: jax.vjp(normalize, CUBE, SCALE, SHIFT)[1](dy))()
    return [np.asarray(g) for g in gradients]


# What JAX does not emit for a CPU.
TEXT_CASES = {
    "batch_norm_inference": (
        f'%r = "stablehlo.batch_norm_inference"(%a, %b, %c, %d, %e) {FEATURES}'
        " : ($a, $b, $c, $d, $e) -> $r",
        [CUBE, SCALE, SHIFT, MEAN, VARIANCE],
        [NORMALIZED * SCALE[BY_FEATURE] + SHIFT[BY_FEATURE]],
    ),
    "batch_norm_training": (
        f'%r:3 = "stablehlo.batch_norm_training"(%a, %b, %c) {FEATURES} : ($a, $b, $c) -> ($r)',
        [CUBE, SCALE, SHIFT],
        [NORMALIZED * SCALE[BY_FEATURE] + SHIFT[BY_FEATURE], MEAN, VARIANCE],
    ),
    "batch_norm_grad": (
        f'%r:3 = "stablehlo.batch_norm_grad"(%a, %b, %c, %d, %e) {FEATURES}'
        " : ($a, $b, $c, $d, $e) -> ($r)",
        [CUBE, SCALE, MEAN, VARIANCE, CUBE[::-1]],
        batch_norm_gradients(CUBE[::-1]),
    ),
    "cholesky lower": (
        "%r = stablehlo.cholesky %a, lower = true : $a",
        [np.tril(POSITIVE)],
        [np.linalg.cholesky(POSITIVE)],
    ),
    "cholesky upper": (
        "%r = stablehlo.cholesky %a : $a",
        [np.triu(POSITIVE)],
        [np.linalg.cholesky(POSITIVE).swapaxes(1, 2)],
    ),
    "solve left": solved(True, True, False, False),
    "solve left, transposed": solved(True, True, True, True),
    "solve right": solved(False, False, False, False),
    "solve right, transposed": solved(False, False, True, False),
    "dot": ("%r = stablehlo.dot %a, %b : ($a, $b) -> $r", [MATRIX, SHIFT], [MATRIX @ SHIFT]),
    "reversed window with raw dimension numbers": (
        """%p = stablehlo.constant dense<[[1, 1]]> : tensor<1x2xi64>
        %r = "stablehlo.dynamic_conv"(%a, %b, %p) <{window_reversal = array<i1: true>,
          dimension_numbers = #stablehlo.conv<raw input_feature_dimension = 1,
            input_spatial_dimensions = [2], kernel_input_feature_dimension = 1,
            kernel_spatial_dimensions = [2], output_feature_dimension = 1,
            output_spatial_dimensions = [2]>}> : ($a, $b, tensor<1x2xi64>) -> $r""",
        [SHIFT[None, None], SCALE[None, None, :3]],
        [np.convolve(SHIFT, SCALE[:3], "same")[None, None]],
    ),
    "total order": (
        "%r = stablehlo.compare LT, %a, %b, TOTALORDER : ($a, $b) -> $r",
        [F32([-0.0, np.inf, -2, np.nan]), F32([0, np.nan, -1, np.nan])],
        [np.array([True, True, True, False])],
    ),
    "map": (
        f'%r = "stablehlo.map"(%a, %a) <{{dimensions = array<i64: 0>}}> {SUM} : ($a, $a) -> $r',
        [SHIFT],
        [2 * SHIFT],
    ),
    "reduce in a wider type": (
        f'%r = "stablehlo.reduce"(%a, %b) <{{dimensions = array<i64: 0>}}> {SUM} : ($a, $b) -> $r',
        [np.float16([60000, 60000]), np.array(1, np.float16)],
        [np.array(120001, F32)],
    ),
    "tuples through if": (
        """%t = "stablehlo.if"(%b) ({
          %0 = stablehlo.tuple %a, %b : tuple<$a, $b>
          stablehlo.return %0 : tuple<$a, $b>
        }, {
          %0 = stablehlo.imag %a : $a
          %1 = stablehlo.tuple %0, %b : tuple<$a, $b>
          stablehlo.return %1 : tuple<$a, $b>
        }) : ($b) -> tuple<$a, $b>
        %x = stablehlo.get_tuple_element %t[0] : (tuple<$a, $b>) -> $a
        %r = stablehlo.real %x : $a""",
        [SHIFT, np.array(True)],
        [SHIFT],
    ),
    "dynamic ops with constant shapes": (
        """%n = stablehlo.get_dimension_size %a, dim = 0 : ($a) -> tensor<i32>
        %four = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
        %one = stablehlo.constant dense<1> : tensor<1xi32>
        %both = stablehlo.concatenate %four, %one, dim = 0
          : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
        %i = stablehlo.dynamic_iota %four, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
        %g = "stablehlo.dynamic_gather"(%a, %i, %one) <{dimension_numbers = #stablehlo.gather<
          collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>}>
          : ($a, tensor<?xi32>, tensor<1xi32>) -> tensor<?xf32>
        %s = stablehlo.real_dynamic_slice %g, %one, %four, %one
          : (tensor<?xf32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
        %none = stablehlo.subtract %one, %one : tensor<1xi32>
        %p = stablehlo.dynamic_pad %s, %b, %one, %none, %none
          : (tensor<?xf32>, $b, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<?xf32>
        %c = stablehlo.dynamic_reshape %p, %both : (tensor<?xf32>, tensor<2xi32>) -> tensor<?x?xf32>
        %d = stablehlo.dynamic_broadcast_in_dim %c, %both, dims = [0, 1]
          : (tensor<?x?xf32>, tensor<2xi32>) -> tensor<4x1xf32>
        %r = stablehlo.broadcast %d, sizes = [2] : (tensor<4x1xf32>) -> $r""",
        [F32([1, 2, 3, 4]), np.array(9, F32)],
        [F32([[[9], [2], [3], [4]]] * 2)],
    ),
    "scan": (
        """%r:2 = chlo.scan(%a) inits (%b) dimension=1 attributes {is_reverse = true} {
        ^bb0(%x: $b, %carry: $b):
          %s = stablehlo.add %x, %carry : $b
          stablehlo.return %s, %s : $b, $b
        } : ($a, $b) -> ($r)""",
        [MATRIX, SHIFT],
        [MATRIX[:, ::-1].cumsum(1)[:, ::-1] + SHIFT[:, None], MATRIX.sum(1) + SHIFT],
    ),
    "mulhi": (
        "%r = chlo.mulhi %a, %b : $a, $b -> $r",
        [WIDE, WIDE[::-1]],
        [np.int64([int(x) * int(y) >> 64 for x, y in zip(WIDE, WIDE[::-1], strict=True)])],
    ),
    "implicit broadcasts": (
        """%k = "chlo.constant_like"(%b) <{value = 2.0 : f32}> : ($b) -> $b
        %s = chlo.broadcast_power %a, %k : ($a, $b) -> $a
        %p = chlo.broadcast_compare %s, %b {broadcast_dimensions = array<i64: 0>,
          comparison_direction = #chlo<comparison_direction GT>} : ($a, $b) -> tensor<4x4xi1>
        %r = chlo.broadcast_select %p, %a, %b : (tensor<4x4xi1>, $a, $b) -> $r""",
        [MATRIX, SCALE],
        [np.where(SCALE[:, None] < MATRIX**2, MATRIX, SCALE)],
    ),
    "is_inf": ("%r = chlo.is_inf %a : $a -> $r", [SPECIAL], [np.isinf(SPECIAL)]),
    "is_pos_inf": ("%r = chlo.is_pos_inf %a : $a -> $r", [SPECIAL], [np.isposinf(SPECIAL)]),
    "is_neg_inf": ("%r = chlo.is_neg_inf %a : $a -> $r", [SPECIAL], [np.isneginf(SPECIAL)]),
    "signed power": (
        "%r = stablehlo.power %a, %b : $a",
        [np.int8([0, -1, 3, 2]), np.int8([-1, -3, 5, -1])],
        [np.int8([0, -1, -13, 0])],
    ),
    "unsigned power": (
        "%r = stablehlo.power %a, %b : $a",
        [np.uint8([3, 2, 255]), np.uint8([200, 128, 255])],
        [np.uint8([pow(3, 200, 256), 0, 255])],
    ),
}


@pytest.mark.parametrize("name", TEXT_CASES)
def test_the_rest_of_the_specification(name):
    body, inputs, expected = TEXT_CASES[name]
    check(function(body, inputs, expected), inputs, expected)


def test_transposes_around_a_convolution_are_printed_as_its_layout():
    text = jax.jit(lambda x, w: lax.conv(x, w, (1, 1), "SAME")).lower(
        normal(1, 2, 5, 5), normal(3, 2, 3, 3)
    )
    again = printed(text.as_text())
    assert "[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]" in again
    assert "transpose" not in again


def test_strides_past_the_end_do_not_grow_forever():
    def part(x):
        x = jax.lax.slice(x, (0, 0, 0), (25, 1, 1), (1, 3, 2))
        return jax.lax.slice(x, (21, 0, 0), (25, 1, 1), (3, 2, 1)).transpose(1, 2, 0)

    x = np.arange(25, dtype=np.int32).reshape(25, 1, 1)
    assert isoform.compile(jax.jit(part).lower(x))(x).tolist() == [[[21, 24]]]
