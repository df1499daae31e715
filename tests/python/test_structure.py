"""Formulas as they read on paper get the form that an expert would write."""

import functools

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from accuracy import F32, build, convolve, error, lower, normal, readings, rng, rules_of
from jax import lax
from jax.scipy.linalg import block_diag
from numpy.testing import assert_array_equal

N = 320
ONES = np.ones((N, N), F32)
DIAGONAL, ORDER = normal(N), rng.permutation(N)
BLOCKS = [normal(N // 8, N // 8) for _ in range(8)]
STORED_BLOCKS = np.asarray(block_diag(*BLOCKS))
FILTER = normal(5, 5, 48, 32)
STENCIL = np.eye(N, k=1, dtype=F32) - np.eye(N, dtype=F32)


def ids(high, *shape):
    return rng.integers(0, high, shape).astype(np.int32)


def positive(*shape):
    return normal(*shape, mean=4)


def chain_of(sizes):
    return [normal(a, b, scale=a**-0.5) for a, b in zip(sizes, sizes[1:], strict=False)]


def ring(x, *cores):
    whole = functools.reduce(lambda a, b: jnp.tensordot(a, b, 1), cores)
    return jnp.einsum("aijkla,nijk->nl", whole, x)


def tanh_sum(x):
    return jnp.tanh(x).sum()


# The formula, its arguments, the least predicted gain, and a rule that it rests on.
LAWS = {
    "diagonal of a batch": (
        lambda a, b: jnp.diagonal(a @ b, axis1=1, axis2=2),
        [normal(4, N, 30), normal(4, 30, N)], 4, "diagonal_of_dot"),
    "diagonal with an offset": (
        lambda a, b: jnp.diagonal(a @ b, 1), [normal(N, 30), normal(30, N)], 4, "diagonal_of_dot"),
    "trace": (
        lambda a, b: jnp.trace(a @ b), [positive(N, 30), positive(30, N)], 4, "sum_of_one_hot"),
    "single elements": (
        lambda u, v, i, j: (u @ v.T)[i, j],
        [normal(N, 32), normal(N, 32), ids(N, 50), ids(N, 50)], 4, "gather_of_merged_dot"),
    "embedding": (
        lambda i, table: jax.nn.one_hot(i - 2, N) @ table,
        [ids(N + 4, 4, 64), normal(N, 64)], 4, "dot_of_one_hots"),
    "class totals": (
        lambda i, y: jax.nn.one_hot(i, 2000).T @ y,
        [ids(2000, N), normal(N, 64)], 2, "dot_as_segment_sum"),
    "ridge": (
        lambda u, v, rate, x: (u @ v + rate * jnp.eye(N)) @ x,
        [normal(N, 4), normal(4, N), positive(), normal(N, 32)], 4, "dot_of_one_hot"),
    "tridiagonal": (
        lambda a, b, c, x: (jnp.diag(a) + jnp.diag(b, 1) + jnp.diag(c, -1)) @ x,
        [normal(N), normal(N - 1), normal(N - 1), normal(N, 64)], 4, "dot_of_one_hot"),
    "reflection": (
        lambda v, a: (jnp.eye(N) - 2 * jnp.outer(v, v) / (v @ v)) @ a,
        [normal(N), normal(N, N)], 3, "divisor_out_of_structure"),
    "stored diagonal": (lambda x: x @ np.diag(DIAGONAL), [normal(64, N)], 4, "weight_structure"),
    "stored permutation": (
        lambda x: np.eye(N, dtype=F32)[ORDER] @ x, [normal(N, 64)], 4, "weight_structure"),
    "stored blocks": (
        lambda x: x @ STORED_BLOCKS, [normal(256, N)], 2, "weight_structure"),
    "blocks": (
        lambda x, *blocks: block_diag(*blocks) @ x, [normal(N, 256), *BLOCKS], 2, "dot_of_pad"),
    "triangle": (lambda x: jnp.tril(ONES) @ x, [normal(N, 64)], 4, "dot_of_band"),
    "strict triangle": (
        lambda x: jnp.triu(ONES, 1) @ x, [normal(N, 64)], 4, "window_as_backward_sum"),
    "masked sum": (
        lambda x: jnp.where(jnp.tri(N, dtype=bool), x, 0).sum(1), [normal(N)], 4, "dot_of_band"),
    "causal linear attention": (
        lambda q, k, v: jnp.tril(q @ k.T) @ v,
        [normal(1000, 4) for _ in range(3)], 4, "dot_of_masked_dot"),
    "three Kronecker factors": (
        lambda a, b, c, x: jnp.kron(a, jnp.kron(b, c)) @ x,
        [normal(10, 10), normal(10, 10), normal(10, 10), normal(1000)], 8, "dot_of_merged_product"),
    "tiles": (
        lambda x, w: jnp.tile(x, (1, 8)) @ w,
        [normal(256, 40), normal(N, 64)], 2, "dot_of_summed_copies"),
    "doubled pixels": (
        lambda x: convolve(jnp.repeat(jnp.repeat(x, 2, 1), 2, 2), FILTER, "SAME"),
        [normal(1, 15, 16, 48)], 1.5, "convolution_of_doubled"),
    "long chain": (
        lambda *ms: functools.reduce(jnp.matmul, ms),
        chain_of([300, 200, 300, 9, 300, 250, 300, 4, 300, 200, 300, 30, 300]), 6,
        "contraction_order"),
    "tensor ring": (
        ring, [normal(2, 8, 8, 8), *(normal(12, 8, 12) for _ in range(4))], 4, "diagonal_of_dot"),
    "gradient of rows": (
        jax.grad(lambda w, x, i: tanh_sum((x @ w)[i])),
        [normal(200, 200, scale=0.07), normal(2000, 200), ids(2000, 16)], 8, "dot_along_segments"),
    "gradient of a diagonal": (
        jax.grad(lambda a, b: tanh_sum(jnp.diag(a @ b))),
        [normal(N, 64, scale=0.1), normal(64, N)], 4, "split_of_segment_sum"),
    "gradient of a slice": (
        jax.grad(lambda w, x: tanh_sum((x @ w)[:8])),
        [normal(200, 200, scale=0.07), normal(N, 200)], 4, "dot_of_pad"),
}  # fmt: skip


@pytest.mark.parametrize("name", LAWS)
def test_a_law_finds_the_cheap_form_and_keeps_nan(name):
    function, arguments, least_gain, rule = LAWS[name]
    kernel, written = (build(function, *arguments, optimize=each) for each in (True, False))
    cost = kernel.report["cost"]
    assert cost["before"] > least_gain * cost["after"]
    assert rule in rules_of(kernel)
    assert error(kernel(*arguments), written(*arguments)) < 2e-5

    last = max(k for k, argument in enumerate(arguments) if argument.dtype == F32)
    spoiled = [argument.copy() for argument in arguments]
    spoiled[last].flat[spoiled[last].size // 3] = np.nan
    assert_array_equal(np.isnan(kernel(*spoiled)), np.isnan(written(*spoiled)))


def test_the_diagonals_of_a_stencil_need_no_premise_of_stability():
    x = readings(N, 64)
    kernel = build(lambda x: STENCIL @ x, x)
    assert "dot_distributes_over_structure" in rules_of(kernel)
    assert not any("cancel" in step["assumed"] for step in kernel.report["steps"])
    assert_array_equal(kernel(x)[:-1], np.diff(x, axis=0))


def test_totals_by_class_keep_their_digits():
    labels, y = ids(2, 200_000), normal(200_000, 4, mean=10)
    kernel = build(lambda i, y: jax.nn.one_hot(i, 256).T @ y, labels, y)
    assert "dot_as_segment_sum" in rules_of(kernel)
    assert error(kernel(labels, y)[0], y[labels == 0].sum(0, dtype=np.float64)) < 1e-7


def test_an_antisymmetric_product_stays_so():
    u, v = normal(N), normal(N)
    wedge = build(lambda u, v: jnp.outer(u, v) - jnp.outer(v, u), u, v)(u, v)
    assert_array_equal(wedge, -wedge.T)


@pytest.mark.parametrize("exponent", [0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 4.0, -2.0])
def test_a_power_from_roots_keeps_the_range_and_the_special_values(exponent):
    specials = [0, -0.0, np.inf, -np.inf, np.nan, -2, 1e-44, 3e38]
    x = np.concatenate([specials, 10 ** np.linspace(-38, 38, 500)]).astype(F32)
    kernel = build(lambda x: lax.pow(x, F32(exponent)), x)
    with np.errstate(all="ignore"):
        want = np.float_power(x.astype(np.float64), np.full(x.shape, exponent)).astype(F32)
    got = kernel(x)
    assert any(rule.endswith("_power") for rule in rules_of(kernel))
    np.testing.assert_allclose(got, want, rtol=5e-7, atol=1e-44)
    assert_array_equal(np.signbit(got[:4]), np.signbit(want[:4]))


def test_strict_numerics_skip_no_zeros():
    function, arguments, *_ = LAWS["stored diagonal"]
    assert not rules_of(build(function, *arguments, numerics="strict")) & {"weight_structure"}


def test_a_chain_is_reordered_with_a_small_budget_beside_other_ops():
    def crowded(s, a, b, v):
        for _ in range(400):
            s = jnp.abs(s) - 1
        return s, a @ b @ a @ b @ a @ v

    lowered = lower(crowded, normal(4), normal(256, 256), normal(256, 256), normal(256, 2))
    cost = isoform.optimize(lowered, limits={"nodes": 800}).report["cost"]
    assert cost["before"] > 8 * cost["after"]


def test_a_definition_of_the_users_may_have_the_name_of_a_newer_op():
    rule = "define diagonal(x) = abs(x)\nrule mine strict: abs(abs(x)) => diagonal(x)"
    assert [proof.verdict for proof in isoform.prove(rule)] == ["proved"]
