import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import isoform
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import onnx.parser
import pytest
from numpy.testing import assert_array_equal
from programs import AFFINE, B, W, X, Y, counting, lowered, unary

OPEN_BATCH = """<ir_version: 8, opset_import: ["" : 17]>
g (float[batch, 3] x) => (float[batch, 3] y) { y = Neg(x) }"""


@pytest.fixture(scope="module")
def kernel():
    return isoform.compile(AFFINE)


@pytest.fixture(scope="module")
def threaded():
    x = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    return isoform.compile(lowered(lambda a: jnp.tanh(a @ a) @ a, x), threads=2), x


def test_every_kind_of_source(tmp_path):
    (path := tmp_path / "naïve.mlir").write_text(AFFINE)

    def function(x, w, b):
        return x @ w + b

    exported = jax.export.export(jax.jit(function))(X, W, B)
    for source in (AFFINE, AFFINE.encode(), path, str(path), lowered(function, X, W, B), exported):
        assert_array_equal(isoform.compile(source)(X, W, B), Y)


def test_the_report(kernel):
    report = kernel.report
    assert 0 < report["cost"]["after"] <= report["cost"]["before"]
    assert report["saturation"]["stop_reason"] == "saturated"
    assert {"saturate", "extract", "validate", "codegen"} <= set(report["seconds"])
    result = isoform.optimize(AFFINE)
    assert "transpose" not in result.text
    assert {step["verdict"] for step in result.report["steps"]} == {"proved"}


def test_constants_are_fixed_when_compiled():
    w = W.copy()
    kernel = isoform.compile(AFFINE, constants={1: w, "in2": B})
    w[:] = 0
    assert [p.shape for p in kernel.arguments] == [(2, 3)]
    assert_array_equal(kernel(X), Y)


def test_any_strides_byte_order_alignment_and_dlpack(kernel):
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3)
    backwards = X[::-1].copy()[::-1]
    for x in (
        np.asfortranarray(X),
        backwards,
        X.astype(">f4"),
        unaligned,
        jnp.array(X),
        X.tolist(),
    ):
        assert_array_equal(kernel(x, W, B), Y)
    assert_array_equal(kernel(X, in2=B, in1=W), Y)


def test_scalars_and_bf16():
    result = isoform.compile(unary("negate", "f32"))(2.5)
    assert (result.shape, result.dtype, result) == ((), np.float32, -2.5)
    x = counting(5, dtype=ml_dtypes.bfloat16)
    for given in (x, jnp.array(x)):
        result = isoform.compile(unary("negate", "5xbf16"))(given)
        assert result.dtype == x.dtype and result.tobytes() == (-x).tobytes()


def test_out_takes_any_array_even_an_argument(kernel):
    for out in (np.empty((2, 4), np.float32), np.empty((4, 2), np.float32).T):
        assert kernel(X, W, B, out=out) is out
        assert_array_equal(out, Y)
    x = counting(99)
    isoform.compile(lowered(jnp.flip, x))(x, out=x)
    assert_array_equal(x, counting(99)[::-1])


def test_a_result_is_not_reused_while_a_view_of_it_lives():
    kernel = isoform.compile(unary("negate", "100000xf32"))
    x = counting(100000)
    kept = kernel(x)[5:]
    kernel(x + 1)
    del kernel
    assert_array_equal(kept, -x[5:])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda k: k(X, W), "takes 3 arguments"),
        (
            lambda k: k(X.T, W, B),
            r"argument 0 \('in0'\) must be float32\[2, 3\], not float32\[3, 2",
        ),
        (lambda k: k(X, W, B.astype(np.float64)), r"'in2'\) must be float32\[4\], not float64"),
        (lambda k: k(X, None, B), "'in1'.* must be an array"),
        (lambda k: k(X, W, B, out=X), r"out\[0\] must be float32\[2, 4\]"),
        (lambda k: k(X, W, B, out=np.broadcast_to(B, (2, 4))), "read-only"),
        (lambda _: isoform.compile(unary("negate", "i8"))(300), "not a usable array"),
        (lambda _: isoform.compile(unary("negate", "i8"))(1.5), "must be int8"),
        (lambda _: isoform.compile(AFFINE, constants={7: B}), "no argument '7'"),
        (lambda _: isoform.compile(AFFINE, constants={0: B}), r"must be f32\[2, 3\], not f32\[4\]"),
        (lambda _: isoform.compile(AFFINE, constants={2: B, "in2": B}), "given twice"),
        (lambda _: isoform.compile(AFFINE, constants={2: B + 1j}), r"not c64\[4\]"),
        (lambda _: isoform.compile(AFFINE, numerics="fast"), "'strict' or 'relaxed'"),
        (lambda _: isoform.compile(AFFINE, threads=0), "positive integer"),
        (lambda _: isoform.compile(AFFINE, rules=["missing.rules"]), "cannot read 'missing.rules'"),
        (lambda _: isoform.compile(AFFINE, disabled_rules=["no_such"]), "no_such"),
        (lambda _: isoform.compile("missing.mlir"), "cannot read 'missing.mlir'"),
        (lambda _: isoform.compile(42), "not int"),
        (lambda _: isoform.compile(b"func.func \xff {"), "<input>:1:"),
        (lambda _: isoform.compile(AFFINE.replace("%p, %c", "%p, %x")), r"<input>:8:\d+: error"),
    ],
)
def test_bad_input_is_an_isoform_error(kernel, action, message):
    with pytest.raises(isoform.Error, match=message):
        action(kernel)


def test_a_users_rules_are_proved_first():
    sound = "rule twice strict:\n  negate(negate(negate(x))) => negate(x)\n"
    (rule,) = isoform.compile(AFFINE, rules=[sound]).report["user_rules"]
    assert (rule["rule"], rule["verdict"]) == ("twice", "proved")
    with pytest.raises(isoform.CheckFailed, match="rule 'nothing' is wrong"):
        isoform.compile(AFFINE, rules=["rule nothing strict:\n  negate(x) => x\n"])


def test_open_shapes_come_from_each_call_or_from_shapes():
    model = onnx.parser.parse_model(OPEN_BATCH)
    kernel = isoform.compile(model)
    for batch in (2, 5, 2):
        assert_array_equal(kernel(counting(batch, 3)), -counting(batch, 3))
    assert_array_equal(pickle.loads(pickle.dumps(kernel))(x=counting(7, 3)), -counting(7, 3))
    with pytest.raises(isoform.Error, match="'x'"):
        kernel(counting(2, 4))
    assert isoform.compile(model, shapes={"x": (4, 3)}).results[0].shape == (4, 3)


def test_a_name_that_looks_like_a_position_is_a_name():
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "g (float[n] in1, float[n] in0) => (float[n] y) { y = Sub(in1, in0) }"
    )
    assert_array_equal(isoform.interpret(model, B, 3 * B), -2 * B)
    assert_array_equal(isoform.compile(model, constants={"in0": 3 * B})(B), -2 * B)


@pytest.mark.parametrize("external", [False, True])
def test_a_pickle_of_a_model_with_open_shapes_outlives_the_file(tmp_path, external):
    model = onnx.parser.parse_model(OPEN_BATCH.replace("Neg(x)", "Add(x, location)"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(B[:3], "location"))
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=external, size_threshold=0)
    data = pickle.dumps(isoform.compile(path))
    path.unlink()
    assert_array_equal(pickle.loads(data)(X), X + B[:3])


def test_one_kernel_serves_many_threads(threaded):
    kernel, x = threaded
    inputs = [x * np.float32(k / 16) for k in range(16)]
    expected = [kernel(a) for a in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(kernel, inputs)), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_kernel_runs_in_another_process(threaded, method):
    kernel, x = threaded
    expected = kernel(x)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert_array_equal(pool.apply_async(kernel, (x,)).get(60), expected)


def test_a_damaged_pickle_is_refused(kernel):
    data = bytearray(pickle.dumps(kernel))
    data[len(data) // 2] ^= 1
    with pytest.raises(isoform.Error, match="damaged"):
        pickle.loads(data)


def test_ctrl_c_stops_a_compile():
    def chain(*matrices):
        for _ in range(300):
            matrices = [a @ b for a, b in zip(matrices, [*matrices[1:], matrices[0]], strict=True)]
        return matrices

    text = lowered(chain, *[counting(8, 8)] * 8).as_text()
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt) as stopped:
        timer.start()
        isoform.compile(text, cache=False, limits={"nodes": 10**8})
    timer.join()
    assert stopped.traceback[-1].name == "compile_program"


@pytest.mark.parametrize("order", ["isoform, jax, onnxruntime", "jax, onnxruntime, isoform"])
def test_import_order_does_not_matter(order):
    script = f"""import {order}, numpy
x = numpy.float16([1, 2])
assert (isoform.jit(lambda a: a * a)(x) == jax.jit(lambda a: a * a)(x)).all()"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


class TestCache:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("ISOFORM_CACHE_DIR", str(tmp_path / "cache"))
        return tmp_path / "cache"

    def test_the_key_holds_constants_and_options(self):
        w = counting(300, 300)
        other = w.copy()
        other[123, 45] = -1
        text = lowered(jnp.add, w, w).as_text()
        variants = [{}, {"numerics": "strict"}, {"threads": 7}, {"optimize": False}]
        for expected in (False, True):
            for constant, options in [(other, {})] + [(w, options) for options in variants]:
                kernel = isoform.compile(text, constants={1: constant}, **options)
                assert kernel.report["cached"] == expected
                assert_array_equal(kernel(w), w + constant)

    @pytest.mark.parametrize(
        "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[100:] + b"?"]
    )
    def test_a_damaged_entry_is_rebuilt(self, folder, damage):
        isoform.compile(AFFINE)
        (entry,) = folder.iterdir()
        entry.write_bytes(damage(entry.read_bytes()))
        for expected in (False, True):
            kernel = isoform.compile(AFFINE)
            assert kernel.report["cached"] == expected
            assert_array_equal(kernel(X, W, B), Y)

    def test_it_stays_within_its_limit(self, folder, monkeypatch):
        monkeypatch.setenv("ISOFORM_CACHE_MB", "1")
        folder.mkdir()
        (folder / "notes.txt").write_text("not an entry")
        (left_by_a_killed_writer := folder / f"{'0' * 32}.kernel.1-0.tmp").write_bytes(
            bytes(500_000)
        )
        w = counting(100_000)
        text = lowered(jnp.add, w, w).as_text()
        for k in range(4):
            isoform.compile(text, constants={1: w + k})
        assert sum(file.stat().st_size for file in folder.iterdir()) <= 2**20
        assert (folder / "notes.txt").exists() and not left_by_a_killed_writer.exists()
        assert isoform.compile(text, constants={1: w + 3}).report["cached"]

    def test_a_writer_that_is_killed_leaves_no_entry(self, folder):
        script = f"""import isoform, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
isoform.compile({AFFINE!r})"""
        done = subprocess.run([sys.executable, "-B", "-c", script], timeout=120)
        assert done.returncode == -signal.SIGXFSZ
        assert [file.stat().st_size for file in folder.iterdir()] == [500]
        kernel = isoform.compile(AFFINE)
        assert not kernel.report["cached"]
        assert_array_equal(kernel(X, W, B), Y)

    def test_a_cache_that_cannot_be_written_is_done_without(self, folder):
        folder.write_text("a file where the folder should be")
        assert_array_equal(isoform.compile(AFFINE)(X, W, B), Y)
        assert folder.read_text() == "a file where the folder should be"


@pytest.mark.parametrize("shapes", [{"a": [4]}, {0: [4]}])
def test_a_fixed_shape_binds_however_it_is_named(shapes):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]>'
        "g (float[n] a, float[m] b) => (float[n] y) { y = Add(a, b) }"
    )
    kernel = isoform.compile(model, shapes=shapes)
    assert kernel(np.ones(4, np.float32), np.ones(1, np.float32)).shape == (4,)
    with pytest.raises(isoform.Error):
        kernel(np.ones(3, np.float32), np.ones(3, np.float32))
