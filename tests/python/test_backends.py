"""`isoform partition`, and running regions through the CBLAS back end."""

import json
import re

import isoform
import numpy as np
import pytest
from onnx.helper import make_node
from onnx_models import Op, declare, model, normal

X, W = normal(8, 8), normal(8, 8)
DIAMOND = """
func.func @main(%x: tensor<8x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %top = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  %side = stablehlo.tanh %top : tensor<8x8xf32>
  %bottom = stablehlo.dot_general %top, %side, contracting_dims = [1] x [0]
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32>
  return %bottom : tensor<8x8xf32>
}
"""
DIAMOND_RESULT = (X @ W) @ np.tanh(X @ W)


@pytest.fixture
def diamond(tmp_path):
    (tmp_path / "diamond.mlir").write_text(DIAMOND)
    return tmp_path / "diamond.mlir"


@pytest.fixture
def run_with_cblas(cli, tmp_path):
    """Gives the results, and for each region whether it was offloaded."""

    def run(program, arguments, flags=("--always-offload",)):
        if not hasattr(program, "suffix"):
            (tmp_path / "model.onnx").write_bytes(program.SerializeToString())
            program = tmp_path / "model.onnx"
        inputs, outputs, report = (tmp_path / name for name in ("in.npz", "out.npz", "report.json"))
        np.savez(inputs, *arguments)
        done = cli(
            "run",
            program,
            inputs,
            "-o",
            outputs,
            "--report",
            report,
            "--backend",
            "cblas",
            *flags,
            status=None,
        )
        if "built without the cblas back end" in done.stderr:
            pytest.skip("built without OpenBLAS")
        assert done.returncode == 0, done.stderr
        return list(np.load(outputs).values()), json.loads(report.read_text())["regions"]

    return run


@pytest.mark.parametrize(
    ("backends", "regions"),
    [
        (["blas=dot_general"], ["blas", "default", "blas"]),
        (["all=stablehlo.dot_general, tanh"], ["all"]),
        (["a=dot_general", "b=tanh,dot_general"], ["a", "b", "a"]),
        ([], ["default"]),
    ],
)
def test_a_diamond_is_partitioned_without_a_cycle(cli, diamond, backends, regions):
    text = cli("partition", diamond, *(f"--backend={b}" for b in backends)).stdout
    assert re.findall(r'isoform\.backend = "(\w+)"', text) == regions
    np.testing.assert_allclose(isoform.interpret(text, X, W), DIAMOND_RESULT, atol=1e-4)


@pytest.mark.parametrize("backend", ["blas", "=add", "blas=dot_generl"])
def test_a_malformed_back_end_is_a_usage_error(cli, diamond, backend):
    assert "--backend" in cli("partition", diamond, "--backend", backend, status=2).stderr


def test_a_diamond_runs_through_cblas(run_with_cblas, diamond):
    (result,), regions = run_with_cblas(diamond, [X, W])
    assert [(r["backend"], r["offloaded"]) for r in regions] == [("cblas", True)] * 2
    np.testing.assert_allclose(result, DIAMOND_RESULT, atol=1e-4)


def test_a_back_end_is_not_proved_and_can_be_refused_for_that(cli, diamond):
    flags = ("run", diamond, "--random", "--backend", "cblas", "--always-offload")
    done = cli(*flags, status=None)
    if "built without the cblas back end" in done.stderr:
        pytest.skip("no CBLAS")
    assert re.search(r"kernels +\d+ of \d+ proved; cblas: it runs in another back end", done.stderr)
    assert "could not be proved" in cli(*flags, "--require-proved-kernels", status=3).stderr


def test_a_region_stays_with_isoform_where_that_is_cheaper(run_with_cblas, diamond):
    (result,), regions = run_with_cblas(diamond, [X, W], flags=())
    assert [(r["price"] > r["own_price"], r["offloaded"]) for r in regions] == [(True, False)] * 2
    np.testing.assert_allclose(result, DIAMOND_RESULT, atol=1e-4)


@pytest.mark.parametrize(
    ("equation", "dtype", "offered"),
    [
        ("bik,bkj->bij", np.float32, 1),
        ("ki,jk->ij", np.float64, 1),
        ("ik,kj->ji", np.float32, 1),
        ("bikl,kl->bi", np.float32, 1),
        ("ibk,bkj->bij", np.float32, 0),
        ("ik,kj->ij", np.int32, 0),
    ],
)
def test_cblas_takes_the_products_that_lie_in_memory_as_matrices(
    run_with_cblas, equation, dtype, offered
):
    sizes = {"b": 2, "i": 3, "j": 4, "k": 5, "l": 6}
    terms = equation.split("->")[0].split(",")
    arrays = [(normal(*(sizes[c] for c in term)) * 3).astype(dtype) for term in terms]
    (result,), regions = run_with_cblas(Op("Einsum", *arrays, equation=equation).model, arrays)
    assert len(regions) == offered
    np.testing.assert_allclose(result, np.einsum(equation, *arrays), atol=1e-4)


def test_weights_chains_and_repeated_results_pass_between_regions(run_with_cblas):
    nodes = [
        make_node("Neg", ["w"], ["negated"]),
        make_node("MatMul", ["x", "negated"], ["a"]),
        make_node("MatMul", ["a", "halves"], ["b"]),
        make_node("Relu", ["b"], ["c"]),
        make_node("MatMul", ["c", "w"], ["d"]),
        make_node("Add", ["d", "b"], ["y"]),
    ]
    x, w, halves = normal(4, 9), normal(9, 9), np.full((9, 9), 0.5, np.float32)
    outputs = ["y", "x", "d", "d", "halves"]
    results, regions = run_with_cblas(
        model(nodes, [declare("x", x)], outputs, {"w": w, "halves": halves}), [x]
    )
    assert [region["ops"] for region in regions] == [2, 1]
    b = x @ -w @ halves
    d = np.maximum(b, 0) @ w
    for got, want in zip(results, [d + b, x, d, d, halves], strict=True):
        np.testing.assert_allclose(got, want, atol=1e-4)
