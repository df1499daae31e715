"""Layout and precision, as a user meets them."""

import pickle

import isoform
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose
from programs import lowered

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def build(function, inputs, weights=(), **options):
    constants = dict(enumerate(weights, len(inputs)))
    program = lowered(function, *inputs, *weights)
    return isoform.compile(program, constants=constants, threads=1, **options)


def rules(steps):
    assert all(step["verdict"] == "proved" for step in steps)
    return {step["rule"] for step in steps}


def test_a_checkpoint_in_f32_is_kept_as_narrow_as_it_was():
    x, w = normal(1, 2048), normal(2048, 2048).astype(ml_dtypes.bfloat16).astype(np.float32)
    kernel = build(jnp.matmul, [x], [w])
    assert "narrow_operand" in rules(kernel.report["steps"])
    assert len(pickle.dumps(kernel)) < 2.1 * w.size
    wide = build(jnp.matmul, [x], [w], disabled_rules=["narrow_operand"])
    assert len(pickle.dumps(wide)) > 4 * w.size
    assert_allclose(kernel(x), x.astype(np.float64) @ w, atol=1e-4)


@pytest.mark.parametrize("numerics", ["strict", "relaxed"])
def test_quantized_weights_are_decoded_as_they_are_read(numerics):
    def layer(x, q, zero, scale):
        return x @ ((q.astype(jnp.float32) - zero) * scale)

    x, q = normal(1, 2048), random.integers(0, 256, (2048, 2048), np.uint8)
    weights = [q, random.integers(120, 136, 2048).astype(np.float32), normal(2048) / 100]
    kernel = build(layer, [x], weights, numerics=numerics)
    assert len(pickle.dumps(kernel)) < 1.1 * q.size
    assert_allclose(kernel(x), layer(x, *weights), atol=1e-3)


@pytest.mark.parametrize("left", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("right", [np.int8, np.uint8, np.int16])
def test_integer_products_do_not_saturate(left, right):
    def ends(kind, shape):
        return random.choice([np.iinfo(kind).min, np.iinfo(kind).max], shape).astype(kind)

    x, w = ends(left, (50, 301)), ends(right, (301, 70))
    kernel = build(lambda x, w: x.astype("i") @ w.astype("i"), [x], [w])
    assert np.array_equal(kernel(x), x.astype(np.int32) @ w.astype(np.int32))


def test_without_rewriting_the_layout_is_reported_apart():
    def network(x, w):
        for _ in range(3):
            x = jnp.maximum(jax.lax.conv(x, w, (1, 1), "SAME"), 0)
        return x

    x, w = normal(1, 32, 28, 28), normal(32, 32, 3, 3) / 16
    kernel = build(network, [x], [w], optimize=False)
    assert kernel.report["steps"] == []
    assert {"border_of_image", "transpose_of_function"} <= rules(kernel.report["default_layout"])
    assert_allclose(kernel(x), network(x, w), atol=1e-4)


def test_a_storage_rule_of_ones_own_is_proved_and_used(tmp_path):
    mine = tmp_path / "mine.rules"
    mine.write_text("""
        rule in_panels strict storage:
          dot(x, w, [0, -1], [-1, 1], t)
            => dot(x, unpack(p, [1], n, [1, 0], shape(w)), [0, -1], [-1, 1], t)
          let n = [panel(t, shape(w)[1])]
          let p = stored(pack(w, splat(0), [1], n, [1, 0]))
          when not is_laid_out(w)""")
    x, w = normal(100, 512), normal(512, 1024)
    built_in = ["pack_left_factor", "pack_right_factor"]
    kernel = build(jnp.matmul, [x], [w], rules=[mine], disabled_rules=built_in)
    assert rules(kernel.report["steps"]) == {"in_panels"}
    assert_allclose(kernel(x), x @ w, atol=1e-3)


@pytest.mark.parametrize(("length", "width"), [(8192, 64), (16384, 128), (65536, 64)])
def test_attention_needs_memory_linear_in_its_length(length, width):
    q = jax.ShapeDtypeStruct((1, length, 1, width), np.float32)
    kernel = build(lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True), [q] * 3)
    assert kernel.report["workspace_bytes"] < 4 * length * (2 * width + 300)


@pytest.mark.parametrize("keys", [(4, 8), (4, 1), (1, 1)], ids=str)
def test_attention_with_batches_and_heads_stores_no_whole_scores(keys):
    def attention(q, k, v):
        return jax.nn.softmax(q @ k.swapaxes(-1, -2)) @ v

    q, k, v = normal(4, 8, 1024, 16), normal(*keys, 1024, 16), normal(*keys, 1024, 16)
    kernel = build(attention, [q, k, v], require_proved_kernels=True)
    assert kernel.report["workspace_bytes"] < 32 << 20
    assert_allclose(kernel(q, k, v), attention(q, k, v), atol=1e-4)


def test_attention_that_flattens_batches_and_heads_stores_no_whole_scores():
    def attention(q, k, v, mask):
        return jax.nn.softmax((q @ k.swapaxes(-1, -2) + mask).reshape(32, 1024, 1024)) @ v

    inputs = normal(4, 8, 1024, 16), normal(4, 8, 1024, 16), normal(32, 1024, 16), normal(1024)
    kernel = build(attention, inputs, require_proved_kernels=True)
    assert kernel.report["workspace_bytes"] < 32 << 20
    assert_allclose(kernel(*inputs), attention(*inputs), atol=1e-4)


def test_a_hidden_value_that_is_not_finite_spoils_what_it_spoils_in_jax():
    def attention(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    q, k, v = (normal(1, 1024, 1, 32) for _ in range(3))
    v[0, 1000, 0, 5] = np.inf
    assert_allclose(build(attention, [q, k, v])(q, k, v), attention(q, k, v), atol=1e-5)


def test_a_camera_pipeline_stores_no_whole_image():
    def blurred(x):
        p = jnp.pad(x, [(1, 1), (1, 1), (0, 0)], "edge")
        rows = p[:-2] + 2 * p[1:-1] + p[2:]
        return (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16

    def camera(raw, colours, curve):
        half = jnp.stack([raw[::2, ::2], raw[::2, 1::2], raw[1::2, 1::2]], -1).astype(np.float32)
        full = blurred(half.repeat(2, 0).repeat(2, 1))
        toned = curve[jnp.clip(full @ colours, 0, 1023).astype(np.int32)]
        return 2 * toned - blurred(toned)

    raw = random.integers(0, 1024, (1920, 2560)).astype(np.uint16)
    colours = np.float32([[6, -1, -1], [-1, 6, -1], [-1, -1, 6]]) / 4
    weights = [colours, np.sqrt(np.arange(1024, dtype=np.float32))]
    kernel = build(camera, [raw], weights, require_proved_kernels=True)
    assert kernel.report["workspace_bytes"] < 8 << 20
    assert_allclose(kernel(raw), camera(raw, *weights), atol=1e-4)


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y + jnp.arange(256.0).repeat(2) ** 2,
        lambda y: y.reshape(64, 256, 2) * y[:, :256, None],
        lambda y: y.reshape(64, 256, 2).transpose(0, 2, 1),
    ],
)
def test_what_follows_a_product_does_not_cramp_its_tiles(after):
    x, w = normal(64, 512), normal(512, 512)
    kernel, bare = build(lambda x, w: after(x @ w), [x], [w]), build(jnp.matmul, [x], [w])
    assert kernel.report["cost"]["after"] < 1.5 * bare.report["cost"]["after"]
    assert_allclose(kernel(x), after(x @ w), rtol=1e-4, atol=1e-2)


def test_a_long_chain_of_channel_shuffles():
    def shuffled(x):
        for _ in range(16):
            kept, changed = jnp.split(x, 2)
            x = jnp.concatenate([kept, changed + 1]).reshape(2, 116, 196).swapaxes(0, 1)
            x = x.reshape(232, 196)
        return x

    x = np.arange(232 * 196, dtype=np.float32).reshape(232, 196)
    np.testing.assert_array_equal(isoform.compile(jax.jit(shuffled).lower(x))(x), shuffled(x))
