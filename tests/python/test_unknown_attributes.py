"""No reader passes over an attribute of an op's own."""

import itertools
import re

import isoform
import numpy as np
import onnx.defs
import pytest
from mlir_programs import function
from onnx import helper
from onnx_models import Op, declare, model
from programs import ROOT

X = np.float32([1, 2])


def manual_table(page):
    rows = (ROOT / "docs" / page).read_text().split("<!-- ops -->")[1].strip().splitlines()[2:]
    return [[cell.strip(" `") for cell in row.split("|")[1:3]] for row in rows]


ONNX_DOMAINS = {domain: ops.split(", ") for domain, ops in manual_table("onnx.md")}
ONNX_OPS = [op for op in ONNX_DOMAINS.pop("ai.onnx") if onnx.defs.has(op)]
MLIR_OPS = [f"{dialect}.{op}" for dialect, ops in manual_table("mlir.md") for op in ops.split(", ")]


def test_every_onnx_op_refuses_an_attribute_and_an_input_that_it_does_not_know():
    assert len(ONNX_OPS) > 120
    for name in ONNX_OPS + [f"{domain}.{op}" for domain, ops in ONNX_DOMAINS.items() for op in ops]:
        with pytest.raises(isoform.Error, match=f"attribute 'future_mode' of {name}"):
            isoform.compile(Op(name, future_mode=1).model)
    for name in ONNX_OPS:
        if (most := onnx.defs.get_schema(name).max_input) < 100 and name != "Upsample":
            with pytest.raises(isoform.Error, match=f"input {most} "):
                isoform.compile(Op(name, *[X] * (most + 1)).model)


def test_every_attribute_of_the_onnx_standard_is_known():
    for name in ONNX_OPS:
        for attribute in onnx.defs.get_schema(name).attributes.keys() - {
            "value_string",
            "value_strings",
        }:
            try:
                isoform.compile(Op(name, **{attribute: 1}).model, optimize=False)
            except isoform.Error as error:
                assert f"attribute '{attribute}' of" not in str(error) or name == "Constant"


def test_an_onnx_function_refuses_an_attribute_that_it_lacks_but_not_a_tools_note():
    opsets = [helper.make_opsetid("", 24)]
    twice = helper.make_function(
        "my", "F", ["a"], ["b"], [helper.make_node("Neg", "a", "b")], opsets
    )

    def calling(**attributes):
        call = helper.make_node("F", ["x"], ["y"], domain="my", **attributes)
        made = model([call], [declare("x", X)], ["y"])
        made.functions.append(twice)
        return made

    assert isoform.interpret(calling(__note=1), X).tolist() == [-1, -2]
    with pytest.raises(isoform.Error, match="no attribute 'gain'"):
        isoform.interpret(calling(gain=2), X)


def with_unknown_attribute(text, name):
    """Each way to give it to one op of that name."""
    for op in re.finditer(rf'"{re.escape(name)}"\([^)]*\)( *<{{)?', text):
        yield (
            text[: op.end()] + ("future_mode, " if op[1] else "<{future_mode}>") + text[op.end() :]
        )
    for op in re.finditer(rf"(?<![\w.\"]){re.escape(name)}(?![\w.])", text):
        yield text[: op.end()] + " {future_mode}" + text[op.end() :]


def small_programs(name):
    """Candidates for an op that the other tests do not interpret."""
    for element, result in [
        ("f32", "f32"),
        ("f32", "i1"),
        ("i32", "i32"),
        ("i1", "i1"),
        ("i64", "i64"),
    ]:
        for count in 1, 2, 3:
            operands, types = ", ".join(["%a"] * count), ", ".join([f"tensor<2x{element}>"] * count)
            yield f"""func.func @main(%a: tensor<2x{element}>) {{
              %r = "{name}"({operands}) : ({types}) -> tensor<2x{result}>
              return }}"""
    if name in MORE_OPS:
        yield f"""func.func @main(%a: tensor<2xf32>, %p: i1) {{
          {name} {MORE_OPS[name]}
          return }}
        func.func private @nothing() {{ return }}"""
    if name.startswith("linalg."):
        quantized = ", %s, %s" if name.endswith("_q") or "quantized" in name else ""
        for ranks in itertools.product(range(1, 6), repeat=3):
            x, y, z = (f"tensor<{'1x' * rank}f32>" for rank in ranks)
            yield f"""func.func @main(%x: {x}, %y: {y}, %z: {z}, %s: f32) {{
              {name} ins(%x, %y{quantized}) outs(%z)
              return }}"""


MORE_OPS = {
    "affine.apply": "affine_map<() -> (1)>()",
    "cf.assert": '%p, "fails"',
    "chlo.constant": "dense<1.0> : tensor<f32>",
    "sdy.reshard": "%a <@mesh, [{}]> : tensor<2xf32>",
    "sdy.sharding_constraint": "%a <@mesh, [{}]> : tensor<2xf32>",
    "stablehlo.composite": '"my.op" {decomposition = @nothing} : () -> ()',
    "stablehlo.custom_call": "@cpu_lgamma_ffi(%a) : (tensor<2xf32>) -> tensor<2xf32>",
    "stablehlo.fft": "%a, type = RFFT, length = [2] : (tensor<2xf32>) -> tensor<2xcomplex<f32>>",
}


def refuses_it(text, name):
    try:
        isoform._isoform.Model.parse(text.encode())
    except isoform.Error as error:
        return f"the attribute 'future_mode' of {name} is not supported" in str(error)
    return False


def test_every_mlir_op_refuses_an_attribute_that_it_does_not_know(interpreted_texts):
    if len(interpreted_texts) < 300:
        pytest.skip("it takes its programs from the tests of ops, which must run first")
    silent = []
    for name in MLIR_OPS:
        texts = itertools.chain((t for t in interpreted_texts if name in t), small_programs(name))
        changed = (new for text in texts for new in with_unknown_attribute(text, name))
        if not any(refuses_it(text, name) for text in changed):
            silent.append(name)
    assert not silent, " ".join(silent)


DOT = "%r = stablehlo.dot_general %a, %a, batching_dims = [0] x [0], {} : ($a, $a) -> $a"
SUM = """%r = linalg.generic {{
  indexing_maps = [affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i)>],
  iterator_types = ["parallel", "reduction"]}} ins(%a : $a) outs(%a : $a) {} {{
  ^bb0(%x: f32, %s: f32): %t = {} : f32
  linalg.yield %t : f32 }} -> $a"""
REFUSED = {
    "future": [
        "%r = arith.addf %a, %a future : $a",
        "%r = stablehlo.abs %a {stablehlo.future = 1} : $a",
        DOT.format("algorithm = <accumulation_type = f32, future = 1>"),
        SUM.format("", "arith.addf %x, %s {future}"),
        SUM.format("attrs = {future}", "arith.addf %x, %s"),
        "%r = linalg.map { arith.negf {future} } ins(%a : $a) outs(%a : $a)",
    ],
    "rounding mode upward": [
        "%r = arith.mulf %a, %a upward : $a",
        SUM.format("", "arith.addf %x, %s upward"),
        "%r = linalg.map { arith.addf {roundingmode = 2} } ins(%a, %a : $a, $a) outs(%a : $a)",
    ],
    "PACKED_NIBBLE": [DOT.format("precision = [PACKED_NIBBLE, DEFAULT]")],
    "f128": [DOT.format("algorithm = <accumulation_type = f128>")],
    "result_accuracy": [
        """%r = stablehlo.tanh %a {result_accuracy = #stablehlo.result_accuracy<
        atol = 1.0e-30, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : $a"""
    ],
}


@pytest.mark.parametrize(("name", "body"), [(n, b) for n, all in REFUSED.items() for b in all])
def test_what_could_change_a_result_is_refused_wherever_it_stands(name, body):
    with pytest.raises(isoform.Error, match=f"error: .*{name}"):
        isoform.interpret(function(body, [X], [X]), X)


def test_hints_and_other_dialects_annotations_are_accepted():
    notes = '{my.name = "a", lowering_config = #cpu.tiles<4>, _pass = 1}'
    body = f"%r = arith.addf %a, %a to_nearest_even fastmath<fast> {notes} : $a"
    assert isoform.interpret(function(body, [X], [X]), X).tolist() == [2, 4]


def test_a_result_accuracy_is_met():
    x = np.linspace(0.01, 4, 10000, dtype=np.float32)
    body = """%r = stablehlo.tanh %a {result_accuracy = #stablehlo.result_accuracy<
        ulps = 1, mode = #stablehlo.result_accuracy_mode<TOLERANCE>>} : $a"""
    got = isoform.compile(function(body, [x], [x]))(x)
    assert (np.abs(got - np.tanh(x.astype(float))) <= 0.51 * np.spacing(got)).all()


def test_a_dot_sums_in_the_type_that_its_algorithm_names():
    a, b = np.float32([1 + 2**-20, -1 - 2**-19]), np.float32([1 + 2**-20, 1])
    body = """%r = stablehlo.dot_general %a, %b, contracting_dims = [0] x [0], algorithm = <
        lhs_precision_type = f32, rhs_precision_type = f32, accumulation_type = f64>
        : ($a, $b) -> $r"""
    assert isoform.compile(function(body, [a, b], [a[0]]))(a, b) == 2.0**-40
