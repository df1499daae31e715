"""isoform.jit beside jax.jit."""

import functools
import gc
import pickle

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("error:isoform leaves")

W = np.random.default_rng(0).standard_normal((5, 5), np.float32) / 2
X = jnp.linspace(-1, 2, 5)


def loss(x):
    return jnp.tanh(W @ x).sum()


def rolled_out(x):
    return lax.scan(lambda state, _: (jnp.sin(W @ state), state[0]), x, length=4)[1].sum()


def text_of(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text()


TRANSFORMS = {
    "none": lambda f: f,
    "grad": jax.grad,
    "forward over reverse": jax.hessian,
    "vmap": lambda f: lambda x: jax.vmap(f)(jnp.stack([x, 2 * x])),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f)),
    "in a loop": lambda f: lambda x: lax.fori_loop(0, 3, lambda _, y: y + f(y), x),
    "in a branch": lambda f: jax.grad(lambda x: lax.cond(x[0] < 0, f, jnp.sum, x)),
}


@pytest.mark.parametrize("function", [loss, rolled_out])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_the_transformed_program_is_what_isoform_compiles(transform, function):
    ours = transform(isoform.jit(function))
    result = ours(X)
    assert isinstance(result, jax.Array)
    assert_allclose(result, transform(jax.jit(function))(X), rtol=1e-4, atol=1e-6)
    text = text_of(ours, X)
    assert "custom_call @isoform" in text and "dot_general" not in text


def test_pytrees_and_static_arguments():
    traced = []

    @isoform.jit(static_argnames="power")
    def layer(parameters, x, power, scale=1.0, unused=None):
        traced.append(power)
        return {"y": (parameters["w"] @ x) ** power * scale, "same": (x, None)}

    for power in (1, 2, 2):
        result = layer({"w": W}, X, power, scale=0.5, unused=W)
        assert_allclose(result["y"], (W @ X) ** power * 0.5, rtol=1e-5)
        assert_array_equal(result["same"][0], X)
    assert traced == [1, 2]
    assert isoform.jit(lambda *given: given[0] * len(given[-1]), static_argnums=-1)(3, "ab") == 6


def test_keys_and_weak_types():
    def draw(key, scale):
        first, second = jax.random.split(key)
        return jax.random.bits(first, (3,)), second, scale * 2

    ours, theirs = (jit(draw)(jax.random.key(4), 1.5) for jit in (isoform.jit, jax.jit))
    assert_array_equal(ours[0], theirs[0])
    assert ours[1] == theirs[1] and ours[2] == 3 and ours[2].weak_type


def test_a_donated_array_is_updated_in_place_and_a_numpy_one_is_kept():
    update = isoform.jit(lambda a, i: a.at[i].add(1), donate_argnums=0)
    old, kept = jnp.zeros(4096), np.zeros(4096, np.float32)
    assert "output_operand_alias" in update.lower(old, 3).as_text()
    place = old.unsafe_buffer_pointer()
    new = update(old, 3)
    assert old.is_deleted() and new.unsafe_buffer_pointer() == place
    assert_array_equal(new, np.arange(4096) == 3)
    assert update(kept, 3)[3] == 1 and not kept.any()


def with_callback(x):
    def step(state, _):
        return W @ jax.pure_callback(np.cos, state, jnp.tanh(state)), None

    return lax.scan(step, W @ x, length=2)[0]


def test_only_what_cannot_be_compiled_is_left_to_xla():
    ours = isoform.jit(with_callback)
    with pytest.warns(UserWarning, match="pure_callback") as warned:
        result, text = ours(X), ours.lower(X).as_text()
    assert len(warned) == 1
    assert_allclose(result, with_callback(X), rtol=1e-5)
    assert "while" in text and "dot_general" not in text and "tanh" not in text
    with pytest.raises(isoform.Error, match="pure_callback"):
        isoform.jit(with_callback, fallback=False)(X)


def test_effects_keep_their_order():
    seen = []

    def count(x):
        for _ in range(3):
            jax.debug.callback(lambda v: seen.append(int(v)), x := 2 * x, ordered=True)
        return x + 1

    with pytest.warns(UserWarning, match="side effect"):
        assert isoform.jit(count)(1) == 9
    jax.effects_barrier()
    assert seen == [2, 4, 8]


@pytest.mark.parametrize(("numerics", "kernels"), [("relaxed", 1), ("strict", 3)])
def test_a_nested_function_keeps_its_own_options(numerics, kernels):
    inner = isoform.jit(loss, numerics=numerics)
    outer = isoform.jit(lambda x: jnp.exp(inner(jnp.sin(x))))
    assert outer.lower(X).as_text().count("custom_call @isoform") == kernels
    assert_allclose(outer(X), jnp.exp(loss(jnp.sin(X))), rtol=1e-5)


def test_a_wrong_rule_is_no_reason_to_fall_back():
    with pytest.raises(isoform.CheckFailed):
        isoform.jit(loss, rules="rule wrong strict: negate(x) => x")(X)


def test_an_executable_keeps_its_kernels():
    compiled = isoform.jit(lambda x: loss(x)).lower(X).compile()
    jax.clear_caches()
    gc.collect()
    assert_allclose(compiled(X), loss(X), rtol=1e-6)


def test_an_export_holds_no_kernel():
    with pytest.warns(UserWarning, match="export"):
        exported = jax.export.export(jax.jit(isoform.jit(loss)))(X)
    assert "@isoform(" not in exported.mlir_module()


def test_the_kernel_gives_numpy_arrays_and_the_function_pickles():
    ours = pickle.loads(pickle.dumps(isoform.jit(functools.partial(loss), threads=1)))
    assert ours.kernel(X) is ours.kernel(X)
    assert isinstance(ours.kernel(X)(X), np.ndarray) and ours.kernel(X)(X) == ours(X)


def test_each_shard_runs_the_kernel():
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], ("i",)), jax.sharding.PartitionSpec("i")
    sharded = jax.shard_map(isoform.jit(lambda x: W @ x), mesh=mesh, in_specs=spec, out_specs=spec)
    assert "custom_call @isoform" in text_of(sharded, X)
    assert_allclose(jax.jit(sharded)(X), W @ X, rtol=1e-5)


@pytest.mark.parametrize("view", [np.asarray, np.transpose, lambda a: a[::2], np.float64])
def test_a_large_numpy_argument_may_change_after_the_call(view):
    ours, given = isoform.jit(lambda a: (a, a + 1)), view(np.ones((600, 600), np.float32))
    results = []
    for value in range(3):
        given[...] = value
        results.append(jax.block_until_ready(ours(given)))
    for value, (_, added) in enumerate(results):
        assert_array_equal(added, np.full(given.shape, value + 1, np.float32), strict=True)


def test_a_queued_call_outlives_its_function():
    slow = jax.jit(lambda x: lax.fori_loop(0, 300_000, lambda _, y: jnp.cos(y), x))
    slow(X)
    compiled = [isoform.jit(lambda x: x * 2).lower(X).compile()]
    result = compiled.pop()(slow(X))
    jax.clear_caches()
    gc.collect()
    assert_allclose(result, 2 * slow(X))


def test_a_checkpoint_is_cut_too_and_the_warning_names_the_caller():
    with pytest.warns(UserWarning, match="pure_callback") as warned:
        text = isoform.jit(jax.checkpoint(with_callback)).lower(X).as_text()
    assert "dot_general" not in text and warned[0].filename == __file__
