"""A scatter computes its updates in its own loop, where that is safe and costs no time."""

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from accuracy import F32, build
from jax import lax
from numpy.testing import assert_array_equal

NODES, EDGES = 50, 4000


def whole_numbers(*shape):
    """Every order adds them exactly."""
    return np.random.default_rng(len(shape)).integers(-4, 5, shape).astype(F32)


def places(seed, count=EDGES, low=-NODES - 3, high=NODES + 3):
    return np.random.default_rng(seed).integers(low, high, count, np.int32)


def checked(function, *arguments):
    kernel = build(function, *arguments, require_proved_kernels=True)
    got, want = kernel(*arguments), jax.jit(function)(*arguments)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert_array_equal(ours, theirs)
    return kernel


def pass_messages(x, weights, sources, targets):
    return jax.ops.segment_sum(weights[:, None] * x[sources], targets, NODES)


def test_messages_along_edges_are_never_stored():
    x = whole_numbers(NODES, 64)
    kernel = checked(pass_messages, x, whole_numbers(EDGES), places(0), places(1))
    assert kernel.report["workspace_bytes"] < EDGES * x[0].nbytes / 8


@pytest.mark.parametrize("width", [1, 3, 16, 37])
@pytest.mark.parametrize("combine", ["add", "max", "min"])
def test_updates_that_are_formulas(combine, width):
    def function(y, x, sources, targets):
        return getattr(y.at[targets], combine)(jnp.abs(x[sources]) * 2 - x[0])

    x = whole_numbers(NODES, width)
    checked(function, x[::-1].copy(), x, places(0), places(1))


@pytest.mark.parametrize("count", [5, EDGES])
@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.reshape(2, -1).reshape(x.shape)[::-1]])
def test_updates_read_the_array_as_it_was(view, count):
    def function(x, sources, targets):
        return lax.fori_loop(0, 2, lambda _, x: x.at[targets].add(view(x)[sources] + 1), x)

    checked(function, whole_numbers(NODES, 16), places(0, count), places(1, count))


def test_arrays_that_trade_rows_in_a_loop_are_not_copied():
    def function(a, b, at):
        def trade(i, pair):
            from_a, from_b = (x[at + i] for x in pair)
            return pair[0].at[at].add(from_b), pair[1].at[at].max(from_a)

        return lax.fori_loop(0, 100, trade, (a, b))

    a = whole_numbers(30_000, 16)
    kernel = checked(function, a, -a, places(0, 4, 0))
    assert kernel.report["cost"]["after"] < 8 * build(jnp.negative, a).report["cost"]["after"]


def test_the_number_of_edges_may_be_open():
    (edges,) = jax.export.symbolic_shape("edges")
    x = whole_numbers(NODES, 20)
    specs = [jax.ShapeDtypeStruct((edges,), t) for t in (F32, np.int32, np.int32)]
    exported = jax.export.export(jax.jit(pass_messages))(x, *specs)
    kernel = isoform.compile(exported, require_proved_kernels=True)
    for count in (1, 7, 300):
        arguments = x, whole_numbers(count), places(0, count), places(1, count)
        assert_array_equal(kernel(*arguments), exported.call(*arguments))


VIEWS = [lambda x: x[::-1], lambda x: x[1:], lambda x: jnp.roll(x, 1, 0), lambda x: jnp.abs(x)[1:]]


@pytest.mark.parametrize("view", VIEWS)
def test_rows_from_a_view_of_the_array_do_not_copy_it(view):
    def function(x, at):
        return lax.fori_loop(0, 100, lambda i, x: x.at[at + 9].max(view(x)[at + i]), x)

    x = whole_numbers(30_000, 16)
    kernel = checked(function, x, places(0, 4, 0))
    assert kernel.report["cost"]["after"] < 8 * build(jnp.negative, x).report["cost"]["after"]


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_of_a_donated_array_is_not_stored(view):
    x = whole_numbers(30_000, 16)
    function = jax.jit(lambda x, at: x.at[at + 9].add(view(x)[at]), donate_argnums=0)
    kernel = isoform.compile(function.lower(x, places(0, 4, 0)), require_proved_kernels=True)
    assert kernel.report["workspace_bytes"] < x.nbytes / 100
