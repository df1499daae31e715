"""Sums are accurate at any length, along any axis, and the threads change no bit."""

import math

import isoform
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from accuracy import F32, build, convolve, error, lower, normal, rng, run
from numpy.testing import assert_array_equal

MILLION = 1_000_000


def window_sum(x):
    return jax.lax.reduce_window(x, 0.0, jax.lax.add, (len(x) - 2, 1), (1, 1), "VALID")


def two_sums(x):
    zero = x.dtype.type(0)
    add = lambda a, b: (a[0] + b[0], a[1] + b[1])  # noqa: E731
    return jax.lax.reduce((x, 2 * x), (zero, zero), add, (0,))[0]


# A function, the shapes of its arguments, and how many terms each result sums.
SUMS = {
    "all": (jnp.sum, [(3 * MILLION + 1,)], 3 * MILLION + 1),
    "rows": (lambda x: x.sum(1), [(70, 100_003)], 100_003),
    "narrow columns": (lambda x: x.sum(0), [(MILLION, 3)], MILLION),
    "wide columns": (lambda x: x.sum(0), [(50_001, 160)], 50_001),
    "two axes": (lambda x: x.sum((0, 2)), [(30_000, 70, 5)], 150_000),
    "beside a maximum": (lambda x: x.sum(0) + 0 * x.max(0), [(100_000, 70)], 100_000),
    "window": (window_sum, [(300_002, 2)], 300_000),
    "variadic": (two_sums, [(MILLION,)], MILLION),
    "vector dot": (jnp.dot, [(MILLION,), (MILLION,)], MILLION),
    "matrix by vector": (jnp.dot, [(9, 400_001), (400_001,)], 400_001),
    "vector by matrix": (jnp.dot, [(40_001,), (40_001, 200)], 40_001),
    "few rows": (jnp.dot, [(7, 40_001), (40_001, 200)], 40_001),
    "tiles": (jnp.dot, [(40, 100_001), (100_001, 24)], 100_001),
    "one tile": (lambda x, y: x.T @ y, [(MILLION, 4), (MILLION, 8)], MILLION),
    "a few blocks": (jnp.dot, [(40, 3000), (3000, 24)], 3000),
    "convolution": (convolve, [(1, 201, 201, 4), (200, 200, 4, 8)], 160_000),
}


@pytest.mark.parametrize("dtype", [F32, np.float64])
@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_does_not_drift(name, dtype):
    function, shapes, terms = SUMS[name]
    # Equal terms round the same way at every step, so they drift the most.
    arrays = [np.full(shapes[0], 0.1, dtype), *(np.ones(shape, dtype) for shape in shapes[1:])]
    got = run(function, *arrays, numerics="strict")
    assert error(got, terms * np.longdouble(dtype(0.1))) < 40 * np.finfo(dtype).eps


@pytest.mark.parametrize("name", SUMS)
def test_a_long_sum_takes_each_term_once_whatever_the_threads(name):
    function, shapes, _ = SUMS[name]
    whole = [rng.integers(-3, 4, shape).astype(F32) for shape in shapes]
    rough = [normal(*shape) for shape in shapes]
    kernels = [build(function, *whole, threads=threads) for threads in (1, 2, 7)]
    assert_array_equal(kernels[0](*whole), jax.jit(function)(*whole))
    assert len({kernel(*rough).tobytes() for kernel in kernels}) == 1


@pytest.mark.parametrize("name", ["all", "wide columns", "tiles", "matrix by vector", "few rows"])
def test_a_long_sum_keeps_an_infinity(name):
    function, shapes, _ = SUMS[name]
    arrays = [np.ones(shape, F32) for shape in shapes]
    arrays[0].flat[0] = np.inf
    got = run(function, *arrays)
    assert got.flat[0] == np.inf and not np.isnan(got).any()


def test_a_long_sum_of_negative_zeros_keeps_its_sign():
    zeros = np.full((5000, 70), -0.0, F32)
    got = run(lambda x: jax.lax.reduce(x, x[0, 0], jax.lax.add, (0,)), zeros, numerics="strict")
    assert np.signbit(got).all()


@pytest.mark.parametrize("dtype", [F32, np.float64, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("shape", "axis"), [((MILLION,), 0), ((200_001, 3), 0), ((2, 200_001), 1)])
def test_a_running_total_is_rounded_once(dtype, shape, axis):
    x = np.full(shape, 0.1, dtype)
    want = np.cumsum(np.ones(shape, np.longdouble), axis) * np.longdouble(float(x.flat[0]))
    got = run(lambda x: jnp.cumsum(x, axis), x).astype(np.float64)
    assert np.abs(got / want - 1).max() <= float(ml_dtypes.finfo(dtype).eps)


def test_a_running_total_in_f64_keeps_an_infinity():
    x = np.ones(20)
    x[7] = -np.inf
    assert_array_equal(run(jnp.cumsum, x), np.cumsum(x))


@pytest.mark.parametrize("dtype", [F32, np.float64])
def test_the_interpreter_rounds_a_sum_once(dtype):
    x = np.concatenate([[1e17], rng.normal(size=1000), [-1e17]]).astype(dtype)
    assert isoform.interpret(lower(jnp.sum, x), x) == pytest.approx(math.fsum(x), rel=1e-7)
    a = np.array([1 + np.finfo(dtype).eps, 1], dtype)
    b = np.array([1 - np.finfo(dtype).eps, -1], dtype)
    assert isoform.interpret(lower(jnp.dot, a, b), a, b) == -(np.finfo(dtype).eps ** 2)


@pytest.mark.parametrize("sizes", [(32, 512, 512, 32), (8, 256, 512, 8), (64, 128, 256, 64)])
def test_the_threads_do_not_steer_the_search(sizes):
    arrays = [normal(*shape) for shape in zip(sizes, sizes[1:], strict=False)]
    kernels = [build(lambda a, b, c: a @ b @ c, *arrays, threads=threads) for threads in (1, 2, 64)]
    assert all(kernel.report["steps"] == kernels[0].report["steps"] for kernel in kernels)
    assert len({kernel(*arrays).tobytes() for kernel in kernels}) == 1
