"""What users stored with a release opens and runs. tests/released/make.py wrote the files."""

import json
import pickle
import platform
import subprocess

import isoform
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from programs import AFFINE, ROOT, counting

W = counting(20, 24) % 7 - 3
B = counting(24) - 12

CALLER = """
#include <stdio.h>
#include "layer.h"
int main(void) {
  float x[7 * 20], y[7 * 24];
  if (fread(x, sizeof x, 1, stdin) != 1 || layer_run(x, y, NULL) != ISOFORM_OK) return 1;
  return fwrite(y, sizeof y, 1, stdout) != 1;
}
"""

holds_code = pytest.mark.skipif(platform.machine() != "x86_64", reason="the code is for AVX2")


@pytest.fixture(
    params=sorted((ROOT / "tests/released").glob("*/layer.onnx")), ids=lambda p: p.parent.name
)
def release(request):
    return request.param.parent


def rows(count):
    return counting(count, 20) % 5 - 2


def expect_layer(kernel, count=7):
    assert_array_equal(kernel(rows(count)), np.maximum(rows(count) @ W + B, 0))


@holds_code
def test_a_pickled_kernel_runs_and_keeps_its_report(release):
    kernel = pickle.loads((release / "fixed.pickle").read_bytes())
    expect_layer(kernel)
    assert [(p.name, p.shape) for p in kernel.arguments] == [("x", (7, 20))]
    assert kernel.report["target"]["cpu"] == "haswell"


@holds_code
def test_a_pickle_with_open_shapes_keeps_its_kernel_and_compiles_new_ones(release):
    kernel = pickle.loads((release / "open.pickle").read_bytes())
    expect_layer(kernel, 7)
    assert kernel.report["target"]["cpu"] == "haswell"
    expect_layer(kernel, 3)
    expect_layer(pickle.loads(pickle.dumps(kernel)), 5)


@holds_code
def test_a_serialized_kernel_runs(release):
    expect_layer(isoform._kernel._deserialize((release / "layer.kernel").read_bytes()))


@holds_code
def test_a_standalone_library_runs_from_python_the_command_and_c(release, cli, tmp_path):
    library = release / "layer.so"
    expect_layer(isoform.load(library))

    def through_command(x):
        np.save(tmp_path / "x.npy", x)
        cli("run", library, tmp_path / "x.npy", "-o", tmp_path / "y.npy")
        return np.load(tmp_path / "y.npy")

    def through_c(x):
        (tmp_path / "caller.c").write_text(CALLER)
        build = ["cc", "caller.c", f"-I{release}", library, f"-Wl,-rpath,{release}", "-o", "caller"]
        subprocess.run(build, cwd=tmp_path, check=True)
        y = subprocess.check_output(tmp_path / "caller", input=x.tobytes())
        return np.frombuffer(y, np.float32).reshape(7, 24)

    expect_layer(through_command)
    expect_layer(through_c)


@holds_code
def test_a_calibration_file_is_used(release, cli, tmp_path, monkeypatch):
    def predicted():
        report = tmp_path / "report.json"
        flags = "-o", tmp_path / "k.s", "--cpu", "haswell", "--report", report
        cli("compile", "-", *flags, input=AFFINE)
        return json.loads(report.read_text())["cost"]["after"]

    by_default = predicted()
    monkeypatch.setenv("ISOFORM_CALIBRATION", str(release / "rates.json"))
    assert predicted() > 1.5 * by_default  # It was measured under emulation.


def test_a_rule_file_is_proved_and_applied(release):
    program = """func.func @main(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {
      %both = stablehlo.and %x, %y : tensor<8xi32>
      %either = stablehlo.or %x, %y : tensor<8xi32>
      %sum = stablehlo.add %both, %either : tensor<8xi32>
      return %sum : tensor<8xi32> }"""
    report = isoform.optimize(program, rules=[release / "mine.rules"]).report
    assert [rule["verdict"] for rule in report["user_rules"]] == ["proved"] * 6
    assert [step["rule"] for step in report["steps"]] == ["sum_of_bits"]
