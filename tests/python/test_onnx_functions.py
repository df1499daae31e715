"""Functions that an ONNX model defines for itself."""

import isoform
import numpy as np
import onnxruntime
import pytest
from onnx import AttributeProto, helper
from onnx.helper import make_node
from onnx_models import declare, graph, model, normal

X = normal(2, 3, 4)
DOMAIN = "local"


def function(name, inputs, outputs, nodes, opset=20, **options):
    imports = [helper.make_opsetid("", opset), helper.make_opsetid(DOMAIN, 1)]
    return helper.make_function(DOMAIN, name, inputs, outputs, nodes, imports, **options)


def call(name, inputs, outputs, **options):
    return make_node(name, inputs, outputs, domain=DOMAIN, **options)


def referring(node, name, to, kind=AttributeProto.FLOAT):
    node.attribute.append(AttributeProto(name=name, ref_attr_name=to, type=kind))
    return node


def model_with(functions, nodes, outputs="y", **arguments):
    inputs = [declare(name, value) for name, value in {"x": X, **arguments}.items()]
    proto = model(nodes, inputs, outputs, opset=20)
    proto.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    proto.functions.extend(functions)
    return proto


def assert_like_onnx_runtime(proto, **arguments):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    got = isoform.interpret(proto, X, *arguments.values())
    np.testing.assert_allclose(got, session.run(None, {"x": X, **arguments}), rtol=1e-5)


def test_attributes_come_from_the_call_then_the_function_then_the_op():
    leak = referring(make_node("LeakyRelu", ["x"], ["y"]), "alpha", "slope")
    passed_on = referring(call("Leak", ["x"], ["y"]), "slope", "amount")
    half = helper.make_attribute("amount", 0.5)
    functions = [
        function("Leak", ["x"], ["y"], [leak], attributes=["slope"]),
        function("Outer", ["x"], ["y"], [passed_on], attribute_protos=[half]),
    ]
    nodes = [
        call("Outer", ["x"], ["a"], amount=0.25),
        call("Outer", ["x"], ["b"]),
        call("Leak", ["x"], ["c"]),
    ]
    got = isoform.interpret(model_with(functions, nodes, "abc"), X)
    np.testing.assert_allclose(got, [np.maximum(X, X * slope) for slope in (0.25, 0.5, 0.01)])


def test_each_call_has_its_own_values_also_inside_branches():
    sides = {
        "then_branch": graph([make_node("Add", ["t", "k"], ["r"])], [], "r", {"k": normal(4)}),
        "else_branch": graph([make_node("Mul", ["t", "a"], ["s"])], [], "s"),
    }
    body = [make_node("Neg", ["a"], ["t"]), make_node("If", ["x"], ["y"], **sides)]
    nodes = [call("Choose", ["x", "p"], ["t"]), call("Choose", ["t", "q"], ["y"])]
    conditions = {"p": np.array(True), "q": np.array(False)}
    proto = model_with([function("Choose", "ax", "y", body)], nodes, "ty", **conditions)
    assert_like_onnx_runtime(proto, **conditions)


def test_inputs_and_outputs_may_be_omitted_and_an_input_may_be_returned():
    limit = function("Limit", "xab", "xy", [make_node("Clip", ["x", "a", "b"], ["y"])])
    nodes = [call("Limit", ["x", "", "c"], ["", "a"]), call("Limit", ["x", "c"], ["b", "y"])]
    c = np.array(0.5, np.float32)
    got = isoform.interpret(model_with([limit], nodes, "aby", c=c), X, c)
    np.testing.assert_array_equal(got, [np.minimum(X, c), X, np.maximum(X, c)])


def test_overloads_are_told_apart():
    functions = [
        function("F", "x", "y", [make_node(op, ["x"], ["y"])], overload=op) for op in ("Neg", "Abs")
    ]
    nodes = [call("F", ["x"], ["a"], overload="Abs"), call("F", ["x"], ["b"], overload="Neg")]
    assert_like_onnx_runtime(model_with(functions, nodes, "ab"))


def test_a_function_is_read_at_its_own_opset():
    old = function("Old", "x", "y", [make_node("Softmax", ["x"], ["y"])], opset=11)
    got = isoform.interpret(model_with([old], [call("Old", ["x"], ["y"])]), X)
    np.testing.assert_allclose(got, np.exp(X) / np.exp(X).sum((1, 2), keepdims=True), rtol=1e-5)


def test_an_input_decides_a_shape_through_a_call():
    view = function("View", "ab", "y", [make_node("Reshape", ["a", "b"], ["y"])])
    sizes = np.array([6, 4])
    proto = model_with([view], [call("View", ["x", "sizes"], ["y"])], sizes=sizes)
    assert isoform.compile(proto)(X, sizes).shape == (6, 4)


def doubling(levels):
    """Each function calls the next one twice."""
    for k in range(levels):
        nodes = [call(f"F{k + 1}", ["x"], ["t"]), call(f"F{k + 1}", ["t"], ["y"])]
        yield function(f"F{k}", "x", "y", nodes)
    yield function(f"F{levels}", "x", "y", [make_node("Neg", ["x"], ["y"])])


def one_node(node, inputs="x"):
    return [function("F0", inputs, "y", [node])]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (one_node(call("F0", ["x"], ["y"])), "a function calls itself"),
        (list(doubling(60)), "more than 1000000 nodes"),
        (one_node(make_node("Odd", ["x"], ["y"], "inner")), r"Odd \(node 'outer/inner'\)"),
        (one_node(make_node("Softmax", ["x"], ["y"], axis=7)), "node 'outer/y'.*axis 7"),
        (one_node(make_node("Constant", [], ["y"], value_int=1), inputs=[]), "only 0 inputs"),
    ],
)
def test_a_bad_function_is_refused_with_its_cause(functions, message):
    with pytest.raises(isoform.Error, match=message):
        isoform.compile(model_with(functions, [make_node("F0", ["x"], ["y"], "outer", "", DOMAIN)]))
