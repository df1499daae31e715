"""Large weights are held once, and a kernel does not depend on their file."""

import os
import pickle
import subprocess
import sys

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import declare, model, normal

SIDE, LAYERS = 1024, 24
WEIGHT_BYTES = LAYERS * SIDE * SIDE * 4
X = normal(8, SIDE)


@pytest.fixture(scope="module")
def layers():
    """A model with an open batch, and its result for X."""
    weights = {f"w{k}": normal(SIDE, SIDE) / 32 for k in range(LAYERS)}
    nodes, y = [], X.astype(np.float64)
    for k, w in enumerate(weights.values()):
        nodes.append(helper.make_node("Gemm", [f"x{k}", f"w{k}"], [f"y{k}"], transB=k % 2))
        nodes.append(helper.make_node("Tanh", [f"y{k}"], [f"x{k + 1}"]))
        y = np.tanh(y @ (w.T if k % 2 else w))
    return model(nodes, [declare("x0", X, ["n", SIDE])], [f"x{LAYERS}"], weights), y


@pytest.fixture(scope="module")
def path(layers, tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "layers.onnx"
    onnx.save(layers[0], path)
    return path


def peak_growth(code, *arguments):
    """Of a new process, as a multiple of the weights."""
    script = f"""
import sys, isoform, numpy as np
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line)
before = peak()
{code}
print(peak() - before)"""
    return (
        int(subprocess.check_output([sys.executable, "-c", script, *arguments]))
        * 1024
        / WEIGHT_BYTES
    )


def test_compiling_caching_and_loading_hold_the_weights_once(path):
    code = f"isoform.compile(sys.argv[1], shapes={{'n': 8}})(np.ones((8, {SIDE}), 'f'))"
    assert peak_growth(code, path) < 1.6
    assert peak_growth(code, path) < 1.6


def test_a_standalone_library_is_held_once(cli, layers, path):
    library = path.with_suffix(".so")
    cli("compile", path, "--shape", "n=8", "-o", library)
    assert peak_growth(f"isoform.load(sys.argv[1])(np.ones((8, {SIDE}), 'f'))", library) < 1.3
    np.testing.assert_allclose(isoform.load(library)(X), layers[1], atol=1e-4)


def test_the_kernels_of_one_model_share_their_weights(path):
    code = f"""
kernel = isoform.compile(sys.argv[1], cache=False)
for rows in 1, 4, 16, 48, 100: kernel(np.ones((rows, {SIDE}), 'f'))"""
    assert peak_growth(code, path) < 2.8  # The search reads the source beside the packed weights.


@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("has_room", [True, False])
def test_the_file_may_change_after_the_compile(
    layers, tmp_path, monkeypatch, is_external, has_room
):
    if not has_room:
        monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    copy = onnx.ModelProto()
    copy.CopyFrom(layers[0])
    onnx.save(copy, tmp_path / "m.onnx", save_as_external_data=is_external, location="w.bin")
    kernel = isoform.compile(tmp_path / "m.onnx", cache=False)
    for file in tmp_path.iterdir():
        with file.open("r+b") as opened:
            opened.write(bytes(1 << 20))
        os.truncate(file, 1 << 20)
    np.testing.assert_allclose(kernel(X), layers[1], atol=1e-4)


def test_a_shared_weight_survives_its_first_kernel_and_a_pickle():
    w, x = normal(300, 200), normal(12, 300)
    first = isoform.jit(lambda x: x @ w, cache=False).kernel(x)
    second = isoform.jit(lambda x: -(x @ w), cache=False).kernel(x)
    expected = -first(x)
    del first
    jax.clear_caches()
    np.testing.assert_array_equal(second(x), expected)
    stored = pickle.dumps(second)
    del second
    np.testing.assert_array_equal(pickle.loads(stored)(x), expected)


def test_a_large_constant_is_copied():
    w = normal(3_000_000)
    lowered = jax.jit(lambda x, w: x * w).lower(np.float32(2), w)
    expected = 2 * w
    kernel = isoform.compile(lowered, constants={1: w}, cache=False)
    w[:] = 0
    np.testing.assert_array_equal(kernel(np.float32(2)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8, np.uint32, bool, jnp.bfloat16])
@pytest.mark.parametrize("is_exported", [False, True])
def test_closed_over_arrays_do_not_travel_as_text(dtype, is_exported, monkeypatch):
    w = (np.arange(4000) % 7).astype(dtype)
    function = jax.jit(lambda i: jax.jit(lambda j: jnp.asarray(w)[j])(i))
    at = np.int32([3, 8, 3999])
    source = jax.export.export(function)(at) if is_exported else function.lower(at)
    texts, parse = [], isoform._isoform.Model.parse_with_resources
    monkeypatch.setattr(
        isoform._isoform.Model,
        "parse_with_resources",
        lambda text, arrays: texts.append(text) or parse(text, arrays),
    )
    np.testing.assert_array_equal(isoform.compile(source, cache=False)(at), w[at])
    assert dtype is jnp.bfloat16 or b'dense<"' not in texts[0]
    np.testing.assert_array_equal(isoform.interpret(isoform.optimize(source).text, at), w[at])


@pytest.mark.parametrize("megabytes", [350, 450, 550])
def test_too_little_memory_is_an_error(cli, path, tmp_path, megabytes):
    limit = f"as={megabytes << 20}"
    done = cli("compile", path, "--shape", "n=8", "-o", tmp_path / "k.o", limit=limit, status=None)
    assert done.returncode == 0 or (done.returncode == 1 and "memory" in done.stderr)
