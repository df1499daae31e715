"""`opt` between the passes of another compiler."""

import re
import subprocess

import isoform
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from isoform import testing
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from programs import ROOT, lowered

A = np.ones((16, 16), np.float32)


def optimized(text, emit, **options):
    """Checks what always holds: its own compiler takes it, and a second pass changes nothing."""
    result = isoform.optimize(text, emit=emit, **options).text
    if emit == "linalg":
        subprocess.run(["mlir-opt-22"], input=result, text=True, capture_output=True, check=True)
    else:
        with mlir.make_ir_context():
            ir.Module.parse(result)
    assert isoform.optimize(result, emit=emit, **options).text == result
    return result


MODULE = """// A comment.
module @mine attributes {my.version = 3 : i32} {
  func.func @first(%x: tensor<4xf32> {my.input} loc("x"))
      -> (tensor<4xf32> {my.output}) attributes {my.hot} {
    %a = stablehlo.negate %x : tensor<4xf32>
    %b = stablehlo.negate %a : tensor<4xf32>
    %kept = stablehlo.sine %b {my.note = "kept"} : tensor<4xf32> loc("model.py":3:4)
    return %kept : tensor<4xf32>
  }
  func.func @second(%x: tensor<4xf32>) -> tensor<4xf32> {
    %a = stablehlo.abs %x : tensor<4xf32>
    %b = stablehlo.abs %a : tensor<4xf32>
    return %b : tensor<4xf32>
  }
  func.func @unreadable(%x: tensor<4xi4>) -> tensor<4xi4> {
    return %x : tensor<4xi4>
  }
}
"""


def test_names_attributes_and_locations_survive_in_every_function():
    text = optimized(MODULE, "stablehlo")
    assert "negate" not in text and text.count("stablehlo.abs") == 1
    for kept in re.findall(r"// A comment|@\w+|\{my[^}]*\}|loc\(.*?\)", MODULE):
        assert kept in text


def test_with_nothing_to_gain_the_text_comes_back_as_it_was():
    text = (ROOT / "examples/mlir_pipeline/layers.mlir").read_text()
    assert optimized(text, "linalg") == text


@pytest.mark.parametrize("emit", ["stablehlo", "linalg"])
def test_inlined_ops_are_located_at_their_call_sites(emit):
    text = lowered(lambda x: jnp.where(x > 0, x.T.T, jax.nn.relu(x * 1)), A).as_text(
        debug_info=True
    )
    assert "test_opt_in_pipelines.py" in optimized(text, emit)


@pytest.mark.parametrize("emit", ["stablehlo", "linalg"])
def test_a_printed_check_and_its_fallback_are_left_alone(emit):
    square = np.ones((128, 128), np.float32)
    chain = lowered(lambda a, b, v: a @ b @ v, square, square, square[:, :1]).as_text()
    text = optimized(chain, emit)
    assert len(re.findall(r"stablehlo\.case|scf\.index_switch", text)) == 1
    assert isoform.equal(chain, text)


def precisions(text):
    return [
        re.findall(r"precision = \[(\w+)", line) or ["DEFAULT"]
        for line in text.splitlines()
        if "dot_general" in line
    ]


def test_a_regrouped_product_has_the_highest_precision_of_its_parts():
    chain = lowered(lambda a, b, v: jnp.matmul(a, b, precision="highest") @ v, A, A, A[:, :1])
    result = isoform.optimize(chain, assume_in_range=True)
    assert result.report["steps"] and precisions(result.text) == [["HIGHEST"]] * 2


def test_equal_loop_bodies_keep_their_own_precisions():
    def power(x, precision):
        return jax.lax.fori_loop(0, 9, lambda _, y: jnp.matmul(y * 1, y, precision=precision), x)

    both = lowered(lambda a, b: (power(a, "default"), power(b, "highest")), A, A).as_text()
    assert precisions(optimized(both, "stablehlo")) == [["DEFAULT"], ["HIGHEST"]]


def between_packs(middle, plain, tiling, result):
    """Unpacks a tensor of 64 by 96 into %u, runs `middle`, and packs its %m."""
    return f"""func.func @main(%x: tensor<8x24x8x4xf32>, %b: tensor<96xf32>)
        -> tensor<{result}xf32> {{
      %zero = arith.constant 0.0 : f32
      %e = tensor.empty() : tensor<64x96xf32>
      %u = linalg.unpack %x inner_dims_pos = [0, 1] inner_tiles = [8, 4] into %e
        : tensor<8x24x8x4xf32> -> tensor<64x96xf32>
      {middle}
      %f = tensor.empty() : tensor<{result}xf32>
      %p = linalg.pack %m {tiling} into %f : tensor<{plain}xf32> -> tensor<{result}xf32>
      return %p : tensor<{result}xf32>
    }}"""


T, BOTH = "tensor<64x96xf32>", "inner_dims_pos = [0, 1] inner_tiles = [8, 4]"
BIAS = f"""%c = linalg.broadcast ins(%b : tensor<96xf32>) outs(%e : {T}) dimensions = [0]
  %s = linalg.add ins(%u, %c : {T}, {T}) outs(%e : {T}) -> {T}"""
MIDDLES = {
    "bias": (
        BIAS + f"\n%m = linalg.exp ins(%s : {T}) outs(%e : {T}) -> {T}",
        "64x96",
        BOTH,
        "8x24x8x4",
    ),
    "pad": (
        f"""%m = tensor.pad %u low[8, 0] high[0, 4]
          {{ ^bb0(%i: index, %j: index): tensor.yield %zero : f32 }}
          : {T} to tensor<72x100xf32>""",
        "72x100",
        BOTH,
        "9x25x8x4",
    ),
    "reduction": (
        BIAS
        + f"""
        %g = tensor.empty() : tensor<64xf32>
        %z = linalg.fill ins(%zero : f32) outs(%g : tensor<64xf32>) -> tensor<64xf32>
        %m = linalg.reduce {{ arith.maximumf }} ins(%s : {T})
          outs(%z : tensor<64xf32>) dimensions = [1]""",
        "64",
        "inner_dims_pos = [0] inner_tiles = [8]",
        "8x8",
    ),
    "reshape": (
        f"""%m = tensor.expand_shape %u [[0, 1], [2]] output_shape [2, 32, 96]
          : {T} into tensor<2x32x96xf32>""",
        "2x32x96",
        "inner_dims_pos = [1, 2] inner_tiles = [8, 4]",
        "2x4x24x8x4",
    ),
}


@pytest.mark.parametrize("name", MIDDLES)
def test_packs_move_through_an_op_and_cancel(name):
    before = between_packs(*MIDDLES[name])
    after = optimized(before, "linalg")
    assert "linalg.unpack" not in after
    assert not re.search(r"linalg\.pack (?!%b)", after)
    assert isoform.equal(before, after)


@pytest.mark.parametrize("emit", ["stablehlo", "linalg"])
def test_random_programs_keep_their_values_and_settle_at_once(emit):
    def holds(case):
        text = optimized(case.text(emit), emit, numerics="strict")
        testing.assert_same(isoform.interpret(text, *case.arguments), case.expected)

    testing.check(holds, cases=25, elements=300)
