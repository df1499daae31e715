import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import jax.numpy as jnp
import numpy as np
import onnx
import onnx.parser
import pytest
from numpy.testing import assert_array_equal
from programs import AFFINE, B, W, X, Y, counting, lowered, unary


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.mlir").write_text(AFFINE)
    for name, array in {"x": X, "w": W, "b": B}.items():
        np.save(name, array)
    return tmp_path


def test_run_takes_npy_npz_and_constants(cli):
    np.savez("in.npz", in0=X, in1=W, in2=B)
    for arguments in (
        "x.npy w.npy b.npy",
        "in.npz",
        "--constant 1=w.npy x.npy b.npy",
        "in.npz --constant in1=w.npy",
    ):
        cli("run", "p.mlir", *arguments.split(), "-o", "out.npz", "--check")
        assert_array_equal(np.load("out.npz")["out0"], Y)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": 1, "y": 2, "z": 4},
        {"in0": 1, "in1": 2, "in2": 4},
        {"in0": 1, "in1": 4},
        {"arr_0": 1, "arr_1": 2, "arr_2": 4},
        {"arr_0": 1, "arr_1": 4},
        {"arr_0": 1, "z": 4},
    ],
)
def test_an_archive_may_or_may_not_count_the_constants(cli, arrays):
    text = '<ir_version: 8, opset_import: ["" : 17]>'
    text += "g (float x, float y, float z) => (float s) { s = Sum(x, y, z) }"
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    np.save("y", np.float32(2))
    np.savez("in.npz", **{key: np.float32(value) for key, value in arrays.items()})
    assert cli("run", "m.onnx", "in.npz", "--constant", "y=y.npy").stdout == "out0: f32[] = [7]\n"


def test_a_replaced_file_keeps_its_permissions(cli, folder):
    (private := folder / "private.mlir").touch(0o600)
    cli("opt", "p.mlir", "-o", private)
    assert "func.func" in private.read_text() and private.stat().st_mode & 0o777 == 0o600


def test_run_tells_what_it_did(cli, folder):
    done = cli("run", "-", "--random", "--check", "--report", "r.json", input=AFFINE)
    assert done.stdout.startswith("out0: f32[2, 4] = [")
    for line in (
        "rules",
        r"steps +(\d+) of \1 proved",
        "predicted .* before",
        "measured",
        "check +agrees",
    ):
        assert re.search(f"^{line}", done.stderr, re.M), line
    assert json.loads((folder / "r.json").read_text())["cost"]["after"] > 0


def test_run_takes_open_shapes_from_its_arrays(cli):
    text = '<ir_version: 8, opset_import: ["" : 17]>'
    text += "g (float[n, 3] x) => (float[n, 3] y) { y = Neg(x) }"
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    cli("run", "m.onnx", "x.npy", "-o", "y.npy")
    assert_array_equal(np.load("y.npy"), -X)
    assert "--shape" in cli("run", "m.onnx", "--random", status=1).stderr
    assert "f32[5, 3]" in cli("run", "m.onnx", "--random", "--shape", "x=5x3").stdout


def test_check_fails_when_results_differ(cli, folder):
    # The kernel loses the 1 against 2^25, and the interpreter keeps it.
    x = np.array([2**25, 1, -(2**25)], np.float32)
    np.save("big", x)
    (folder / "sum.mlir").write_text(lowered(lambda a: jnp.where(a.sum() > 0, 1, 0), x).as_text())
    done = cli("run", "sum.mlir", "big.npy", "--check", "-o", "out.npz", status=3)
    assert "the interpreter gives 1" in done.stderr and not (folder / "out.npz").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("opt bad.mlir -o kept", 1, r"bad.mlir:8:\d+: error: .*\n.*\n +\^"),
        ("opt missing.mlir -o kept", 1, "cannot read 'missing.mlir'"),
        ("opt p.mlir --rules wrong.rules -o kept", 3, "wrong.rules:1:6: error: rule 'wrong'"),
        ("opt p.mlir -o no/such/folder", 1, "cannot write 'no/such/folder'"),
        ("opt p.mlir --numerics loose", 2, "loose"),
        ("run p.mlir x.npy b.npy w.npy -o kept", 1, r"'in1'\) must be f32\[3, 4\], not f32\[4\]"),
        ("run p.mlir", 2, "--random"),
        ("run p.mlir --random --threads 0", 2, "positive"),
        ("run p.mlir --random --shape 1x2", 2, "NAME=1x128"),
        ("compile p.mlir -o k.exe", 2, r"\.so, \.o"),
        ("compile p.mlir -o k.so --cpu z80", 1, "unknown CPU 'z80'"),
        ("frobnicate", 2, "subcommand"),
    ],
)
def test_a_failed_command_says_why_and_writes_nothing(cli, folder, arguments, status, message):
    (folder / "bad.mlir").write_text(AFFINE.replace("%p, %c", "%p, %x"))
    (folder / "wrong.rules").write_text("rule wrong strict:\n  negate(x) => x\n")
    (folder / "kept").write_text("old")
    before = set(folder.iterdir())
    done = cli(*arguments.split(), status=status)
    assert re.search(message, done.stderr) and not done.stdout
    assert set(folder.iterdir()) == before and (folder / "kept").read_text() == "old"


@pytest.mark.parametrize(
    "command", ["opt -o old.mlir", "run --random -o old.npz", "compile -o old.so"]
)
def test_a_full_disk_keeps_the_old_file(cli, folder, command):
    name, *flags = command.split()
    (folder / flags[-1]).write_text("old")
    before = set(folder.iterdir())

    assert "cannot write" in cli(name, "p.mlir", *flags, status=1, limit="fsize=64").stderr
    assert set(folder.iterdir()) == before and (folder / flags[-1]).read_text() == "old"


def test_too_large_an_allocation_is_an_error(cli):
    wide = "tensor<8000000000xf32>"
    result = f"""func.func @main() -> {wide} {{
      %0 = stablehlo.iota dim = 0 : {wide}
      return %0 : {wide} }}"""
    for text in (unary("negate", "8000000000xf32"), result):
        done = cli("run", "-", "--random", input=text, status=1, limit=f"as={4 << 30}")
        assert "out of memory" in done.stderr


def test_explain_points_at_the_users_line(cli, folder):
    def project(a, b, v):
        return a @ b @ v

    text = lowered(project, counting(64, 64), counting(64, 64), counting(64, 2)).as_text(
        debug_info=True
    )
    told = cli("explain", "-", input=text).stdout
    assert re.search(rf"test_commands.py:{project.__code__.co_firstlineno + 1}\b.*\(proved", told)
    assert "a saving of" in told and "Saturation stopped" in told


def test_explain_begins_with_the_change_that_matters_and_folds_the_steps(cli, folder):
    def layers(x, *weights):
        for w in weights:
            x = jnp.tanh(x @ w / 2)
        return jnp.trace(x @ x.T)

    text = lowered(layers, counting(512, 16), *[counting(16, 16)] * 40).as_text(debug_info=True)
    told = cli("explain", "-", input=text).stdout
    _, headline, before, after, *_ = filter(None, told.splitlines())
    assert re.match(
        rf"Saves .* at .*test_commands.py:{layers.__code__.co_firstlineno + 3}", headline
    )
    assert before.strip() == "sum(where(I, t1 @ t1.T, 0))" and "@" not in after
    assert "Where the time goes" in told and len(told.splitlines()) < 40
    assert cli("explain", "-", "--steps", input=text).stdout.count("(proved") > 40


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_the_page_shows_in_a_browser_and_names_stay_text(cli, folder):
    name = "</text><script>document.title='x'</script><img src=a>"
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[8, 8] x) => (float[8, 8] y)'
        "{ a = Transpose(x) b = Exp(a) y = Transpose(b) }"
    )
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    for node in model.graph.node:
        node.name = name
    onnx.save(model, "m.onnx")
    cli("explain", "m.onnx", "-o", "page.html")

    flags = "--headless --disable-gpu --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-quic --dump-dom"
    flags += " --no-sandbox" if os.geteuid() == 0 else ""
    browser = [shutil.which("chromium"), *flags.split(), f"--user-data-dir={folder / 'profile'}"]
    shown = subprocess.run(
        [*browser, (folder / "page.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    page = Page(shown.stdout)
    assert page.tags.count("svg") == 3 and "rect" in page.tags and "details" in page.tags
    assert not {"script", "img", "link"} & set(page.tags)
    for words in (
        name,
        "The changes that matter",
        "Before",
        "After",
        "Cost by kernel",
        "E-graph growth",
        "proved",
    ):
        assert words in page.text
