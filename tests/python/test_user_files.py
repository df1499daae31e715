"""The user's files are neither lost nor leaked."""

import io
import os
import pickle
import platform
import signal
import subprocess
import sys
import time
from pathlib import Path

import isoform
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import helper
from onnx_models import declare, model
from programs import ROOT, unary

NEGATE = unary("negate", "2xf32")
X = np.float32([1, 2])
COMMAND = Path(isoform.__file__).parents[2] / "bin/isoform"


def export(path, weight):
    scaled = model(
        [helper.make_node("Mul", ["x", "w"], ["y"])],
        [declare("x", X, ["n"])],
        ["y"],
        {"w": np.float32([weight])},
    )
    path.with_name("w.data").unlink(missing_ok=True)
    onnx.save(scaled, path, save_as_external_data=True, location="w.data", size_threshold=0)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {
        "p.mlir": NEGATE,
        "mine.h": "struct Mine;",
        "k.so": "old",
        "r.json": "old",
        "a.rules": "",
    }.items():
        Path(name).write_text(text)
    np.save("x.npy", X)
    export(Path("m.onnx"), 3)
    Path("link").symlink_to("p.mlir")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "compile p.mlir -o mine.so",
        "run p.mlir --random -o link",
        "run p.mlir x.npy --report x.npy",
        "opt p.mlir --report p.mlir",
        "opt p.mlir --rules a.rules -o a.rules",
        "opt m.onnx --shape n=2 -o m.onnx",
        "opt m.onnx --shape n=2 -o w.data",
        "explain p.mlir -o p.mlir",
        "opt p.mlir -o r.json --report ./r.json",
        "compile p.mlir -o k.so --report missing/r.json",
        "opt p.mlir -o missing/p.mlir --report r.json",
        "opt p.mlir -o /dev/full --report r.json",
        "run p.mlir x.npy -o . --report r.json",
    ],
)
def test_a_command_that_would_lose_a_file_fails_and_changes_none(cli, folder, command):
    before = contents(folder)
    done = cli(*command.split(), status=None)
    assert done.returncode in (1, 2) and ".isoform-" not in done.stderr
    assert contents(folder) == before


def test_an_output_may_replace_a_file_of_its_own_kind(cli, folder):
    Path("p.mlir").chmod(0o600)
    cli("opt", "p.mlir", "--emit", "linalg", "-o", "link")
    assert Path("link").is_symlink() and "linalg" in Path("p.mlir").read_text()
    assert Path("p.mlir").stat().st_mode & 0o777 == 0o600
    cli("run", "p.mlir", "x.npy", "-o", "x.npy")
    assert_array_equal(np.load("x.npy"), -X)
    for _ in range(2):
        cli("compile", "p.mlir", "-o", "k.so")


def test_dashes_descriptors_and_dangling_links_are_written_through(cli, folder):
    Path("dangling").symlink_to("new.mlir")
    cli("opt", "p.mlir", "-o", "dangling")
    assert "negate" in Path("new.mlir").read_text()
    archive = subprocess.check_output([COMMAND, "run", "p.mlir", "x.npy", "-q", "-o", "-"])
    assert_array_equal(np.load(io.BytesIO(archive))["out0"], -X)
    with open("r.json", "a") as log:
        subprocess.run(
            [COMMAND, "opt", "p.mlir", "--report", "/dev/stdout"], stdout=log, check=True
        )
    text = Path("r.json").read_text()
    assert text.startswith("old{") and "stablehlo.negate" in text


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_command_leaves_nothing_behind(folder, stop):
    before = contents(folder)
    os.mkfifo("pipe")  # Nobody reads it, so the command waits with its report ready.
    child = subprocess.Popen(
        [COMMAND, "opt", "p.mlir", "--report", "r.json", "-o", "pipe"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not list(folder.glob(".isoform-*")):
        assert child.poll() is None
        time.sleep(0.01)
    child.send_signal(stop)
    assert child.wait() in (130, -stop)
    os.unlink("pipe")
    assert contents(folder) == before


def test_odd_paths_are_paths(folder):
    Path("p{2}.mlir").write_text(NEGATE)
    Path(rules := os.fsdecode(b"caf\xe9.rules")).write_text("")
    assert_array_equal(isoform.compile("p{2}.mlir", rules=[rules])(X), -X)


@pytest.mark.parametrize("command", ["opt", "prove", "extract", "saturate"])
def test_utf16_is_named(cli, folder, command):
    Path("file").write_text("(run 1)", "utf-16")
    assert "UTF-16" in cli(command, "file", status=1).stderr


def test_an_archive_replaces_the_default_of_an_input(cli, folder):
    inputs = [declare("x", X), declare("w", X)]
    onnx.save(model([helper.make_node("Mul", "xw", "y")], inputs, ["y"], {"w": X}), "d.onnx")
    np.savez("in.npz", x=X, w=10 * X)
    cli("run", "d.onnx", "in.npz", "-o", "y.npy")
    assert_array_equal(np.load("y.npy"), [10, 40])


def test_a_model_and_its_data_may_be_links_into_one_folder(folder):
    Path("snapshot").mkdir()
    Path("snapshot/m.onnx").symlink_to("../m.onnx")
    Path("snapshot/w.data").symlink_to("../w.data")
    assert_array_equal(isoform.compile("snapshot/m.onnx")(X), 3 * X)
    Path("private").mkdir()
    Path("w.data").rename("private/w.data")
    Path("w.data").symlink_to("private/w.data")
    with pytest.raises(isoform.Error, match="leaves the model's folder"):
        isoform.compile("snapshot/m.onnx")


def test_a_pickle_holds_its_model_and_weights(folder):
    kernel = isoform.compile("m.onnx")
    export(Path("m.onnx"), 5)
    pickled = pickle.dumps(kernel)
    Path("w.data").unlink()
    assert_array_equal(pickle.loads(pickled)(X), 3 * X)


def test_the_cache_is_private_and_trusts_no_open_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOFORM_CACHE_DIR", str(cache := tmp_path / "cache"))
    monkeypatch.setenv("ISOFORM_CACHE_MB", "10")
    isoform.compile(NEGATE)
    (entry,) = cache.iterdir()
    assert [path.stat().st_mode & 0o777 for path in (cache, entry)] == [0o700, 0o600]
    assert isoform.compile(NEGATE).report["cached"]
    for path in entry, cache:
        path.chmod(path.stat().st_mode | 0o020)
        assert not isoform.compile(NEGATE).report["cached"]


def test_the_cache_does_not_depend_on_the_working_folder(cli, folder):
    env = os.environ | {"HOME": str(folder), "XDG_CACHE_HOME": "here", "ISOFORM_CACHE_MB": "10"}
    env["PATH"] = f"{COMMAND.parent}:{env['PATH']}"
    for _ in range(2):
        subprocess.run(["isoform", "run", "p.mlir", "x.npy"], env=env, check=True)
        Path("isoform").touch()
    assert len(list(folder.glob(".cache/isoform/*.kernel"))) == 1 and not Path("here").exists()


OPEN_ALL = """import isoform, numpy, pickle, sys
for path in sys.argv[1:]:
    kernel = isoform.load(path) if path.endswith(".so") else pickle.load(open(path, "rb"))
    arrays = [numpy.ones([abs(n) if n > 0 else 7 for n in p.shape], "f") for p in kernel.arguments]
    print(kernel(*arrays).sum())"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates x86")
def test_stored_kernels_run_on_both_vendors_cpus(cli, folder):
    cli("compile", "p.mlir", "-o", "k.so", "--cpu", "znver3")
    released = ROOT / "tests/released/7ac3924"
    names = "fixed.pickle", "open.pickle", "amd.pickle", "layer.so"
    files = ["k.so", *(released / name for name in names)]
    for cpu in "Haswell", "EPYC":
        command = ["qemu-x86_64", "-cpu", cpu, sys.executable, "-c", OPEN_ALL, *files]
        first, *layers = subprocess.check_output(command, text=True).split()
        assert first == "-2.0" and len(layers) == 4 and len(set(layers)) == 1


def test_results_and_partitions_replace_no_weights_archives_or_programs(cli, folder):
    np.savez("in.npz", X)
    for arguments in [
        ("run", "p.mlir", "--constant", "0=x.npy", "-o", "x.npy"),
        ("run", "p.mlir", "in.npz", "-o", "in.npz"),
        ("partition", "p.mlir", "-o", "p.mlir"),
    ]:
        before = Path(arguments[-1]).read_bytes()
        assert cli(*arguments, status=None).returncode != 0
        assert Path(arguments[-1]).read_bytes() == before


def test_a_library_refuses_flags_that_it_cannot_obey(cli, folder):
    cli("compile", "p.mlir", "-o", "k.so")
    for flag, *value in [("--constant", "0=x.npy"), ("--numerics", "strict"), ("--no-optimize",)]:
        assert flag in cli("run", "k.so", "x.npy", flag, *value, status=2).stderr
