"""The search reaches into loops, branches and reducers, and work moves across their walls."""

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from accuracy import F32, build, error, lower, normal, rules_of
from jax import lax
from numpy.testing import assert_array_equal

RECURRENT, WIDE = normal(64, 64, scale=0.1), normal(64, 512, scale=0.1)


def scan(step, xs):
    """`step(state, x)` gives the next state, which is an output too."""
    return lax.scan(lambda h, x: (step(h, x),) * 2, jnp.zeros(64), xs)[1]


def moves_of(kernel):
    return " ".join(move["what"] for move in kernel.report["moves"])


def invariant(xs, a):
    return scan(lambda h, x: jnp.tanh(h @ jnp.tanh(a @ a) + x), xs)


def inputs(xs, w, u):
    return scan(lambda h, x: jnp.tanh(h @ RECURRENT + jax.nn.relu(x @ w + 1) @ u), xs)


def joined_inputs(xs, w):
    return scan(lambda h, x: jnp.tanh(jnp.concatenate([x, h]) @ w), xs)


def outputs(xs):
    def step(h, x):
        h = jnp.tanh(h @ RECURRENT + x)
        return h, jnp.tanh(h @ WIDE + 1)

    return lax.scan(step, jnp.zeros(64), xs)[1]


def outputs_by_index(h):
    def step(i, state):
        h = jnp.tanh(state[1] @ RECURRENT + 1)
        return state[0].at[i].set(h @ WIDE), h

    return lax.fori_loop(0, 200, step, (jnp.zeros((200, 512)), h))[0]


def weights_in_a_row(x):
    return lax.fori_loop(0, 50, lambda _, s: jnp.tanh(s @ WIDE @ WIDE.T / 8), x)


def unread_carry(x, a):
    return lax.fori_loop(0, 50, lambda _, s: (jnp.tanh(s[0]), jnp.tanh(s[1] @ a)), (x, a))[0]


LOOPS = [
    (invariant, [normal(200, 64), normal(64, 64, scale=0.03)], "before it"),
    (
        inputs,
        [normal(200, 256), normal(256, 256, scale=0.06), normal(256, 64, scale=0.06)],
        "before",
    ),
    (joined_inputs, [normal(200, 512), normal(576, 64, scale=0.04)], "before it"),
    (outputs, [normal(200, 64)], "after it"),
    (outputs_by_index, [normal(64)], "after it"),
    (weights_in_a_row, [normal(8, 64)], ""),
    (unread_carry, [normal(64), normal(64, 64)], "unread"),
]


@pytest.mark.parametrize(("function", "arguments", "move"), LOOPS)
def test_a_loop_does_only_the_work_that_must_be_in_it(function, arguments, move):
    kernel = build(function, *arguments)
    cost = kernel.report["cost"]
    assert cost["before"] > 1.3 * cost["after"] and move in moves_of(kernel)
    assert error(kernel(*arguments), np.asarray(jax.jit(function)(*arguments))) < 1e-4


@pytest.mark.parametrize(("function", "arguments", "_"), LOOPS)
def test_the_printed_loop_computes_the_same_and_is_left_alone(function, arguments, _):
    text = isoform.optimize(lower(function, *arguments)).text
    assert isoform.optimize(text).text == text
    got = isoform.compile(text, optimize=False, cache=False)(*arguments)
    assert error(got, np.asarray(jax.jit(function)(*arguments))) < 1e-4


@pytest.mark.parametrize(("first", "is_known"), [(0, True), (-3, False)])
def test_the_range_of_a_counter_settles_what_it_can(first, is_known):
    def total(xs):
        return lax.fori_loop(first, 5, lambda i, s: 2 * s + xs[i], F32(0))

    xs = np.arange(8, dtype=F32)
    kernel = build(total, xs)
    assert ("never_less" in rules_of(kernel)) == is_known
    assert kernel(xs) == jax.jit(total)(xs)


def test_an_endless_loop_stays_inside_one_that_never_runs():
    def nested(n, x):
        def endless(s):
            return s + lax.while_loop(lambda y: y == y, lambda y: y + 1, x)

        return lax.while_loop(lambda s: s < n, endless, F32(0))

    arguments = np.asarray(F32(0)), np.asarray(F32(1))
    assert build(nested, *arguments)(*arguments) == 0


def test_rows_that_a_loop_leaves_unwritten_keep_their_values():
    def partly(rows, h):
        def step(i, state):
            h = jnp.tanh(state[1] @ RECURRENT)
            return state[0].at[i].set(h @ WIDE), h

        return lax.fori_loop(0, 90, step, (rows, h))[0]

    rows, h = normal(100, 512), normal(64)
    assert_array_equal(build(partly, rows, h)(rows, h)[90:], rows[90:])


def test_the_sign_of_a_zero_survives_in_a_carry_that_is_a_divisor_later():
    def reciprocal(x):
        return 1 / lax.fori_loop(0, 3, lambda _, s: jnp.tanh(s) + 0, x)

    x = np.full(8, -0.0, F32)
    assert_array_equal(build(reciprocal, x)(x), np.full(8, np.inf, F32))


def test_a_rule_reaches_a_reducer():
    def total(i):
        return lax.reduce(i, 0, lambda p, q: (p & q) + (p | q), (1,))

    i = np.arange(512, dtype=np.int32).reshape(2, 256)
    rule = "rule mine strict: add(and(x, y), or(x, y)) => add(x, y) when is_integer(x)\n"
    kernel = build(total, i, rules=[rule])
    assert "mine" in rules_of(kernel)
    assert_array_equal(kernel(i), i.sum(1))


def test_an_update_under_a_condition_costs_only_what_it_changes():
    def carry_forward(x):
        def step(i, pair):
            def change(x, total):
                return x.at[i].set(x[i - 1]), total + x[i]

            return lax.cond(pair[0][i] > 0, change, lambda *same: same, *pair)

        return lax.fori_loop(1, 100, step, (x, np.float32(0)))

    def price(length):
        x = np.random.default_rng(0).standard_normal(length, np.float32)
        kernel = isoform.compile(jax.jit(carry_forward).lower(x), require_proved_kernels=True)
        for got, want in zip(kernel(x), carry_forward(x), strict=True):
            assert_array_equal(got, want)
        return kernel.report["cost"]["after"]

    copy = isoform.compile(jax.jit(jnp.negative).lower(np.zeros(10**6, np.float32)))
    assert price(10**6) < price(100) + 4 * copy.report["cost"]["after"]


def test_arrays_that_swap_elements_read_before_they_write():
    def reversed_by_swaps(a):
        def swap(i, a):
            return a.at[i].set(a[-1 - i]).at[-1 - i].set(a[i])

        return lax.fori_loop(0, a.size // 2, swap, a)

    a = np.arange(101, dtype=F32)
    assert_array_equal(build(reversed_by_swaps, a)(a), a[::-1])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [5, 17, 3000])
def test_a_running_total_with_any_body(length, reverse):
    x, way = normal(3, length), slice(None, None, -1 if reverse else 1)
    got = build(lambda x: lax.cumlogsumexp(x, 1, reverse), x)(x)
    want = np.logaddexp.accumulate(x.astype(np.float64)[:, way], 1)[:, way]
    np.testing.assert_allclose(got, want, rtol=0, atol=4e-6)


def in_either_branch(i, x):
    return lax.cond(i % 2 == 0, lambda x: x.at[0, i].set(1), lambda x: x.at[1, i].add(2), x)


def in_columns(i, x):
    return x.at[:, i + np.array([1, 3])].add(1)


@pytest.mark.parametrize("step", [in_either_branch, in_columns])
def test_small_updates_in_a_loop_copy_nothing(step):
    def looped(x):
        return lax.fori_loop(0, 100, step, x)

    x = normal(4, 250_000)
    kernel = build(looped, x, require_proved_kernels=True)
    assert_array_equal(kernel(x), looped(x))
    assert kernel.report["cost"]["after"] < 4 * build(jnp.negative, x).report["cost"]["after"]
