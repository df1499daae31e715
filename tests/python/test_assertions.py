"""A program that finds its arguments wrong fails by name, however it is run."""

import pickle
import subprocess

import isoform
import numpy as np
import onnx.parser
import pytest
from mlir_programs import through_mlir_opt
from numpy.testing import assert_array_equal
from onnx_models import Op, normal

X = np.float32([10, 20, 30, 40])
LOOKUP = Op("Gather", X, np.int64([0, 0])).model
MESSAGE = r"node 'the_node' \(Gather\): an index is out of range for an axis of size 4"


@pytest.mark.parametrize("index", [4, -5, 2**32 + 1])
@pytest.mark.parametrize(
    "name", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_onnx_index_out_of_range_is_an_error(name, index):
    def arguments(last):
        indices = np.int64([-4, last]).reshape((2, 1) if name.endswith("ND") else 2)
        return [X, indices, X[:2]] if name.startswith("Scatter") else [X, indices]

    model = Op(name, *arguments(0)).model
    for run in isoform.compile(model), lambda *arrays: isoform.interpret(model, *arrays):
        with pytest.raises(isoform.Error, match=f"the_node.*{name}.*out of range"):
            run(*arguments(index))
        assert run(*arguments(3)).size in (2, 4)


def test_positions_and_lengths_are_checked_too():
    rotary = Op(
        "RotaryEmbedding", normal(1, 1, 2, 4), normal(3, 2), normal(3, 2), np.int64([[0, 3]])
    )
    gru = Op("GRU", normal(2, 1, 1), normal(1, 3, 1), normal(1, 3, 1), None, np.int32([3]))
    for case in rotary, gru:
        with pytest.raises(isoform.Error, match=f"{case.name}.*out of range"):
            isoform.compile(case.model)(**case.arguments)


def test_only_the_branch_that_is_taken_can_fail():
    kernel = isoform.compile(
        onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        g (bool c, float[4] x, int64[4] i) => (float[4] y) {
          y = If(c) <then_branch = t () => (float[4] a) { a = Gather(x, i) },
                     else_branch = e () => (float[4] b) { b = Neg(x) }> }""")
    )
    assert_array_equal(kernel(False, X, [9] * 4), -X)
    with pytest.raises(isoform.Error, match="Gather"):
        kernel(True, X, [9] * 4)


def test_the_error_survives_the_cache_a_pickle_and_printing():
    isoform.compile(LOOKUP)
    cached = isoform.compile(LOOKUP)
    assert cached.report["cached"] and len(cached.results) == 1
    printed = through_mlir_opt(isoform.optimize(LOOKUP, emit="linalg").text)
    for kernel in cached, pickle.loads(pickle.dumps(cached)), isoform.compile(printed):
        assert_array_equal(kernel(X, [3, -4]), [40, 10])
        with pytest.raises(isoform.Error, match=MESSAGE):
            kernel(X, [3, 4])
    plain = isoform.compile(isoform.optimize(LOOKUP).text)
    assert_array_equal(plain(X, [3, -4]), [40, 10])
    assert np.isnan(plain(X, [3, 9])).all()


CALLER = """#include <stdio.h>
#include "k.h"
int main(void) {
  float x[4] = {1, 2, 3, 4}, y[2];
  int64_t good[2] = {0, -1}, bad[2] = {0, 4};
  int status = k_run(x, bad, y, NULL);
  puts(k_status_message(status));
  return status != ISOFORM_ASSERTION_FAILED || k_run(x, good, y, NULL) || y[1] != 4;
}"""


def test_the_command_and_c_name_the_error(cli, tmp_path):
    onnx.save(LOOKUP, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", X, np.int64([0, 4]))
    (tmp_path / "main.c").write_text(CALLER)
    cli("compile", "m.onnx", "-o", "k.so", cwd=tmp_path)
    for program in "m.onnx", "k.so":
        done = cli("run", program, "in.npz", "-o", "y.npy", cwd=tmp_path, status=1)
        assert "(Gather): an index" in done.stderr and not (tmp_path / "y.npy").exists()
    subprocess.run(["cc", "-Wall", "-Werror", "main.c", "./k.so"], cwd=tmp_path, check=True)
    assert "(Gather): an index" in subprocess.check_output("./a.out", cwd=tmp_path, text=True)


SMALL = """%small = arith.cmpi slt, VALUE, %five : index
  cf.assert %small, "too large"
"""
ASSERTING = {
    "function": SMALL.replace("VALUE", "%n"),
    "loop": f"""scf.for %i = %zero to %n step %one {{
        %j = arith.addi %i, %one : index
        {SMALL} }}""",
    "branch": """%big = arith.cmpi sge, %n, %five : index
        scf.if %big { cf.assert %no, "too large" }""",
    "condition of an endless loop": f"""%last = scf.while (%j = %zero) : (index) -> index {{
        {SMALL} %more = arith.cmpi ne, %j, %n : index
        scf.condition(%more) %j : index
      }} do {{ ^bb0(%i: index): %next = arith.addi %i, %one : index
        scf.yield %next : index }}""",
    "branch in a scalar region": f"""%t = tensor.generate {{ ^bb0(%j: index):
        %used = arith.cmpi sle, %j, %n : index
        scf.if %used {{ {SMALL} }}
        tensor.yield %j : index }} : tensor<9xindex>""",
}


@pytest.mark.parametrize("place", ASSERTING)
def test_cf_assert_is_obeyed_wherever_it_stands(place):
    text = f"""func.func @main(%n: index) -> index {{
      %zero = arith.constant 0 : index
      %one = arith.constant 1 : index
      %five = arith.constant 5 : index
      %no = arith.constant false
      {ASSERTING[place].replace("VALUE", "%j")}
      return %n : index }}"""
    printed = [isoform.optimize(text, emit=emit).text for emit in ("linalg", "stablehlo")]
    for source in text, through_mlir_opt(text), *printed:
        kernel = isoform.compile(source)
        assert kernel(4) == 4
        with pytest.raises(isoform.Error, match=r"<input>:\d+:\d+: error: too large"):
            kernel(-1 if "would not end" in place else 5)
