"""What can be exact stays exact, and the sign of a zero is kept where it shows."""

import isoform
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from accuracy import (
    F32,
    build,
    convolve,
    differences,
    error,
    error_of,
    lower,
    normal,
    readings,
    rng,
    rules_of,
    run,
)
from numpy.testing import assert_array_equal

FLOATS = [F32, np.float64, np.float16, ml_dtypes.bfloat16]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("divisor", [3, 41, 255, 0.1, 4])
def test_a_quotient_by_a_constant_is_rounded_once(dtype, divisor):
    x, divisor = np.arange(2000).astype(dtype), dtype(divisor)
    assert_array_equal(run(lambda x: x / divisor, x), x / divisor)


@pytest.mark.parametrize("of_row", [lambda m: m, jnp.sqrt, lambda m: jnp.clip(m, 1, 99)])
def test_a_quotient_by_one_value_for_a_row_is_rounded_once(of_row):
    x, m = rng.uniform(1, 100, (2, 64, 512)).astype(F32)
    assert_array_equal(run(lambda x, m: x / of_row(m[:, :1]), x, m), x / np.array(of_row(m[:, :1])))


def test_constant_factors_round_in_their_order():
    x = np.arange(5000, dtype=F32)
    assert_array_equal(run(lambda x: x * 0.1 * 10.0, x), x * F32(0.1) * F32(10))


@pytest.mark.parametrize(
    "cancels",
    [
        lambda a, b, c, d: a * b - c * d,
        lambda a, b, c, d: a * b + -(c * d),
        lambda a, b, c, d: a * a - c**2.0,
        lambda a, b, c, d: 0.1 * a - 0.2 * c + F32(0.1) * jnp.maximum(a, c),
    ],
)
def test_equal_products_cancel_exactly(cancels):
    a, b = normal(2, 999)
    assert not run(cancels, a, b, a, b).any()


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [1, 2, 3])
def test_small_powers_are_accurate_over_the_whole_range(dtype, exponent):
    info = ml_dtypes.finfo(dtype)
    ends = np.array([info.tiny, info.max], np.longdouble) ** (1 / np.longdouble(exponent))
    x = (np.geomspace(1.1 * ends[0], 0.9 * ends[1], 999) * rng.choice([-1, 1], 999)).astype(float)
    x = x.astype(dtype)
    got = run(lambda x: jax.lax.pow(x, dtype(exponent)), x).astype(float)
    want = x.astype(float).astype(np.longdouble) ** exponent
    assert np.abs(got / want - 1).max() <= 2 * float(info.eps)


def test_a_box_filter_keeps_every_grey_level():
    x = np.broadcast_to(np.arange(256, dtype=F32)[:, None, None, None], (256, 8, 8, 1)).copy()
    got = run(lambda x: convolve(x, np.ones((3, 3, 1, 1), F32)) * F32(1 / 9), x)
    assert_array_equal(got, 9 * x[:, :6, :6] * F32(1 / 9))


@pytest.mark.parametrize("as_weight", [False, True])
@pytest.mark.parametrize("step", [1, 2**-7])
def test_a_layer_of_whole_numbers_is_scaled_after_its_sum(as_weight, step):
    x = rng.integers(0, 16, (256, 64)).astype(F32)
    w, b = rng.integers(-127, 128, (64, 16)).astype(F32) * F32(step), np.arange(16, dtype=F32)
    source = lower(lambda x, w: (x @ w + b) * F32(0.05), x, w)
    kernel = isoform.compile(source, constants={1: w} if as_weight else {})
    assert_array_equal(kernel(x) if as_weight else kernel(x, w), (x @ w + b) * F32(0.05))


def test_a_scale_stays_out_of_weights_that_are_partly_plain_or_are_readings():
    x, d, table = readings(256, 32), differences(32), readings(32, 16)
    mixed = np.concatenate([d.T, normal(32, 1)], 1)
    assert_array_equal(run(lambda x: (x @ mixed) * 0.3, x)[:, :31], (x @ d.T) * F32(0.3))
    assert_array_equal(run(lambda d: (d @ table) * 0.3, d), (d @ table) * F32(0.3))


def test_a_scale_moves_into_fixed_point_weights_only_if_nothing_cancels():
    w = rng.integers(-2000, 2000, (3, 3, 8, 8)).astype(F32) / 1024
    x, scales = rng.integers(20, 22, (1, 8, 8, 8)).astype(F32), normal(8)

    def layer(x):
        return convolve(x, w) * scales

    assert_array_equal(run(layer, x), run(lambda x: convolve(x, w), x) * scales)
    assert "scale_into_convolution" in rules_of(build(layer, x, assume_in_range=True))


def test_a_scale_does_move_into_weights_that_are_rounded_anyway():
    w, scales = normal(3, 3, 8, 8), normal(8)
    kernel = build(lambda x: convolve(x, w * 0.7) * scales, normal(1, 8, 8, 8))
    (step,) = (s for s in kernel.report["steps"] if s["rule"] == "scale_into_convolution")
    assert "is_rounded(" in step["assumed"] and "is_near_one(" in step["assumed"]


def test_offsets_and_biases_keep_their_order():
    x, w = (rng.integers(-64, 65, (2, 64, 64)) / 64).astype(F32)
    got = run(lambda x, w: (x @ w + 49152.0) - 49152.0, x, w)
    assert_array_equal(got, np.round(x @ w * 256) / 256)
    assert error_of(lambda x: (x - 101325.0).mean(), readings(100_000) + F32(0.5)) < 1e-6
    high = readings(4000)
    assert error_of(lambda x, y: x.sum() + y.sum(), high - high[::-1], normal(4000) * 1e-3) < 1e-6


@pytest.mark.parametrize("scale", [1e20, 1e-25])
def test_a_scale_that_guards_the_range_stays_inside(scale):
    x = normal(4096, scale=scale)
    top = F32(np.abs(x).max())
    assert error_of(lambda x: (x / abs(x).max()) @ (x / abs(x).max()), x) < 1e-6
    assert error_of(lambda x: (x / top) @ (x / top), x) < 1e-6


def test_a_masked_filter_keeps_its_zeros_and_signs():
    w = rng.random((3, 3, 64, 64), F32)
    w[2], w[1, 1:] = 0, 0
    x = (rng.random((1, 16, 16, 1)) > 0.9) * rng.random((1, 16, 16, 64), F32)
    assert run(lambda x: convolve(x, w, "SAME"), x).min() == 0


@pytest.mark.parametrize(
    "symmetric", [lambda s: (s + s.T) / 2, lambda s: 0.3 * s + 0.3 * s.T, lambda s: abs(s - s.T)]
)
@pytest.mark.parametrize("shape", [(64, 4), (256, 16)])
def test_a_sum_with_its_own_transpose_is_exactly_symmetric(symmetric, shape):
    h, p = normal(*shape), normal(shape[1], shape[1])
    got = run(lambda h, p: symmetric(h @ p @ h.T), h, p)
    assert_array_equal(got, got.T)


def test_no_gram_matrix_is_formed_or_taken_apart():
    a, w, c = normal(4000, 16), normal(16, 64), normal(4000, 64)
    for gradient in (lambda a, w, c: a.T @ (a @ w + c), lambda a, w, c: (a @ w).T @ (a @ w)):
        assert "dot_associates" not in rules_of(build(gradient, a, w, c, assume_in_range=True))


ZEROS = {
    "plus zero": lambda x, y: x + 0.0,
    "zero minus": lambda x, y: 0.0 - x,
    "negated difference": lambda x, y: -(x - y),
    "maximum": lambda x, y: jnp.maximum(x, 0.0),
    "minimum": lambda x, y: jnp.minimum(x, -0.0),
    "either maximum": lambda x, y: jnp.maximum(x, y),
    "rectifier": lambda x, y: jnp.where(x < 0, 0.0, x),
    "sum of one": lambda x, y: x[:, None].sum(1),
}
SHOWS = {
    "divisor": lambda z: 1 / (2 * z),
    "atan2": lambda z: jnp.arctan2(z, -1.0),
    "reciprocal root": jax.lax.rsqrt,
    "power": lambda z: jax.lax.pow(z, F32(-1)),
    "bitcast": lambda z: jax.lax.bitcast_convert_type(z, jnp.int32),
    "after a loop": lambda z: 1 / jax.lax.fori_loop(0, 3, lambda _, z: z * 3, z),
}


@pytest.mark.parametrize("shows", SHOWS)
@pytest.mark.parametrize("zero", ZEROS)
def test_the_sign_of_a_zero_is_kept_where_it_shows(zero, shows):
    x, y = np.array([[0.0, -0.0, 0.0, -0.0] * 99, [0.0, 0.0, -0.0, -0.0] * 99], F32)
    source = lower(lambda x, y: SHOWS[shows](ZEROS[zero](x, y)), x, y)
    assert_array_equal(isoform.compile(source, cache=False)(x, y), isoform.interpret(source, x, y))


def test_the_sign_of_a_zero_is_kept_in_the_result_of_a_body():
    x = np.full(99, -0.0, F32)
    got = run(lambda x: 1 / jax.lax.fori_loop(0, 3, lambda _, z: z + 0.0, x), x)
    assert (got == np.inf).all()


def test_a_step_is_left_out_only_where_the_sign_shows():
    x = normal(99)
    assert "plus_zero" in rules_of(build(lambda x: 1 / jnp.exp(x + 0.0), x))
    (step,) = build(lambda x: 1 / (x + 0.0), x).report["left_out"]
    assert step["rule"] == "plus_zero" and "sign of a zero" in step["reason"]


def test_nothing_moves_across_a_barrier():
    barrier = jax.lax.optimization_barrier
    a, b, v = normal(256, 256), normal(256, 256), normal(256, 1)
    apart = build(lambda a, b, v: barrier(a @ b) @ v, a, b, v, assume_in_range=True)
    assert rules_of(apart) <= {"pack_left_factor", "pack_right_factor"}
    rounded = a * b
    assert not run(lambda a, b, p: barrier(a * b) - p, a, b, rounded).any()
    spread = run(lambda v: barrier((jnp.broadcast_to(v, (256, 3)), v))[0].reshape(-1), v)
    assert_array_equal(spread, np.repeat(v, 3))


@pytest.mark.parametrize(
    ("emit", "spelling"), [("stablehlo", "optimization_barrier"), ("linalg", "alloc_tensor() copy")]
)
def test_a_barrier_is_printed_again(emit, spelling):
    block = jax.checkpoint(lambda x: jnp.tanh(x @ x))
    x = normal(8, 8, scale=0.3)
    source = lower(jax.value_and_grad(lambda x: block(x).sum()), x)
    text = isoform.optimize(source, emit=emit).text
    assert spelling in text and text.count(".tanh") == 2
    assert isoform.optimize(text, emit=emit).text == text
    assert error(isoform.interpret(text, x)[1], isoform.interpret(source, x)[1]) < 1e-6
