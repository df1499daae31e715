"""ONNX files as a whole: open shapes, external data, and what is refused."""

import random
import re
from pathlib import Path

import isoform
import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from onnx_models import Op, declare, fixed, graph, model, normal

X = normal(2, 6)
W = normal(6, 40)


def product_model(shape=None):
    return model(
        [make_node("MatMul", ["x", "w"], ["y"])], [declare("x", X, shape)], ["y"], {"w": W}
    )


def external_model(folder, location, **entries):
    proto = product_model()
    (weight,) = proto.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_shape_arithmetic_is_folded_for_each_size_of_a_symbolic_dimension():
    nodes = [
        make_node("Shape", ["x"], ["shape"]),
        make_node("Gather", ["shape", "zero"], ["batch"]),
        make_node("Unsqueeze", ["batch", "axes"], ["front"]),
        make_node("Concat", ["front", "back"], ["target"], axis=0),
        make_node("Reshape", ["x", "target"], ["y"]),
    ]
    weights = {"zero": np.array(0), "axes": np.array([0]), "back": np.array([3, -1])}
    proto = model(nodes, [declare("x", X, ["batch", 6])], ["y"], weights)
    kernel = isoform.compile(proto)
    for x in (X, normal(5, 6), normal(1, 6)):
        np.testing.assert_array_equal(kernel(x), x.reshape(len(x), 3, 2))
    for shapes in ({"x": (7, 6)}, {"batch": (7,)}):
        text = isoform.optimize(proto, shapes=shapes, optimize=False).text
        assert re.findall(r"stablehlo\.(\w+)", text) == ["reshape"]
        assert "7x3x2" in text


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({}, r"input 'x' is f32\[batch, 6\]; give its sizes with --shape x="),
        ({"x": (2, 7)}, r"shape \[2, 7\] does not fit"),
        ({"bach": (2,)}, r"(?s)'bach' is neither an input nor a dimension.*f32\[batch, 6\]"),
    ],
)
def test_shapes_that_do_not_settle_the_model_are_explained(shapes, message):
    with pytest.raises(isoform.Error, match=message):
        isoform.optimize(product_model(["batch", 6]), shapes=shapes)


@pytest.mark.parametrize("symbol", ["a_size", "z_size"])
def test_a_size_given_for_a_dimension_outranks_one_seen_in_another_input(symbol):
    inputs = [declare(name, X, [symbol, 6]) for name in "xy"]
    proto = model([make_node("Concat", ["x", "y"], ["z"], axis=0)], inputs, ["z"])
    assert "5x6" in isoform.optimize(proto, shapes={"x": (2, 6), symbol: (3,)}).text


def test_an_input_that_decides_a_shape_is_fixed_by_a_constant_or_by_each_call():
    proto = Op("Reshape", X, np.array([3, 4])).model
    kernel = isoform.compile(proto)
    assert kernel(X, np.array([3, 4])).shape == (3, 4)
    assert kernel(X, np.array([12, 1])).shape == (12, 1)
    assert isoform.compile(proto, constants={"x1": np.array([4, 3])})(X).shape == (4, 3)
    with pytest.raises(isoform.Error, match="--constant x1="):
        isoform.optimize(proto)


def test_an_input_with_an_initializer_is_a_weight_that_a_constant_may_replace():
    proto = product_model()
    proto.graph.input.append(declare("w", W))
    np.testing.assert_allclose(isoform.interpret(proto, X), X @ W, atol=1e-5)
    np.testing.assert_allclose(isoform.compile(proto, constants={"w": -W})(X), -X @ W, atol=1e-5)


@pytest.mark.parametrize(
    "dtype",
    [
        bool,
        np.int8,
        np.uint16,
        np.int32,
        np.uint64,
        np.float16,
        ml_dtypes.bfloat16,
        np.float32,
        float,
    ],
)
def test_weights_are_read_from_typed_fields(dtype):
    values = np.array([1, 0, -3, 100]).astype(dtype)
    tensor = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(values.dtype), [4], values)
    assert not tensor.raw_data
    result = isoform.interpret(Op("Constant", value=tensor).model)
    assert (result.dtype, result.tobytes()) == (values.dtype, values.tobytes())


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_constant_is_made_dense(indices):
    parts = [numpy_helper.from_array(a) for a in (np.float32([7, 8]), np.array(indices))]
    proto = Op("Constant", sparse_value=helper.make_sparse_tensor(*parts, [2, 3])).model
    np.testing.assert_array_equal(isoform.interpret(proto), [[0, 7, 0], [0, 0, 8]])


def test_external_data_is_read_from_beside_the_model(tmp_path):
    path = external_model(tmp_path, "data/w.bin", offset=3, length=W.nbytes)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"pad" + W.tobytes())
    np.testing.assert_allclose(isoform.compile(path)(X), X @ W, atol=1e-5)
    with pytest.raises(isoform.Error, match="pass the model's path"):
        isoform.compile(path.read_bytes())


@pytest.mark.parametrize(
    "location", ["../w.bin", "{outside}/w.bin", "link.bin", "up/w.bin", "none/../link.bin"]
)
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    path = external_model(tmp_path / "model", location.format(outside=tmp_path))
    (path.parent / "link.bin").symlink_to(tmp_path / "w.bin")
    (path.parent / "up").symlink_to(tmp_path)
    with pytest.raises(isoform.Error, match=r"leaves the model's folder|is not a file in"):
        isoform.compile(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": 1}, "too few"),
        ({"offset": 2**64 - 1}, "too few"),
        ({"length": -1}, "byte count"),
    ],
)
def test_external_data_past_the_end_of_its_file_is_refused(tmp_path, entries, message):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    with pytest.raises(isoform.Error, match=message):
        isoform.compile(external_model(tmp_path, "w.bin", **entries))


def test_all_missing_ops_are_listed_at_once():
    inner = graph([make_node("ImageDecoder", ["x"], ["z"], "deep")], [], ["z"])
    nodes = [
        make_node("StringSplit", ["x"], ["a"], "first"),
        make_node("StringSplit", ["x"], ["b"]),
        make_node("Relu", ["x"], ["c"], domain="com.example"),
        make_node("If", ["c"], ["y"], then_branch=inner, else_branch=inner),
    ]
    with pytest.raises(isoform.Error) as refusal:
        isoform.compile(model(nodes, [declare("x", X)], ["y"]))
    for line in (
        "StringSplit (node 'first' and 1 more)",
        "ImageDecoder (node 'deep'",
        "com.example.Relu",
    ):
        assert line in str(refusal.value)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (
            Op("Add", X, W),
            r"node 'the_node' \(Add\): shapes \[2, 6\] and \[6, 40\] do not broadcast",
        ),
        (Op("Add", X), "input 1 is missing"),
        (Op("Add", X, X, opset=6), "opset 6; use onnx.version_converter"),
        (Op("Relu", X, opset=99), "opset 99; use"),
        (Op("Cast", X, to=TensorProto.FLOAT8E5M2), "output 'y0' is float8e5m2"),
        (Op("Identity", np.zeros(2, np.complex64)), "complex64 .input 'x0'"),
        (Op("Softmax", X, axis=2), "axis 2 is out of range"),
        (Op("Gather", X, fixed([2])), "index 2 is out of range"),
        (Op("Reshape", X, fixed([5, -1])), r"cannot reshape f32\[2, 6\] to \[5, -1\]"),
        (Op("ConstantOfShape", fixed([2**40, 2**40])), "limit"),
        (Op("Pad", X, fixed([0, 0, 0, 0]), mode="mirror"), "'mirror' is not one of constant"),
        (Op("Det", np.zeros((2, 3))), "the_node.*not square"),
        (Op("Einsum", X, equation="ij->k"), "no input has"),
        (Op("Split", X, outputs=2, num_outputs=3), "num_outputs is 3, but the node has 2"),
        (Op("Squeeze", X[:1], axes=[0.0], opset=11), "'axes' must hold integers"),
        (Op("Sum", X, np.float16(X)), "different element types"),
        (Op("DepthToSpace", normal(1, 5, 1, 1), blocksize=2), "do not form blocks of 2 by 2"),
    ],
    ids=str,
)
def test_a_bad_node_is_refused_with_its_cause(case, message):
    with pytest.raises(isoform.Error, match=message):
        isoform.compile(case.model)


def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path):
    case = Op("Conv", normal(1, 1, 4, 4), fixed(normal(1, 1, 2, 2), np.float32), pads=[1] * 4)
    whole = case.model.SerializeToString()
    choose = random.Random(0)
    damaged = [whole[:size] for size in range(len(whole))]
    for at in choose.choices(range(len(whole)), k=200):
        damaged.append(whole[:at] + bytes([choose.choice([0, 1, 9, 127, 255])]) + whole[at + 1 :])
    refused = 0
    for contents in damaged:
        (tmp_path / "damaged.onnx").write_bytes(contents)
        try:
            isoform.optimize(tmp_path / "damaged.onnx", optimize=False)
        except isoform.Error:
            refused += 1
    assert len(whole) <= refused < len(damaged)


def test_layer_normalization_keeps_its_digits_when_the_mean_is_large():
    x = np.float32([[-1, 1, -1, 1]]) + 30000
    result = isoform.compile(Op("LayerNormalization", x, fixed([1] * 4, np.float32)).model)(x)
    np.testing.assert_allclose(result, [[-1, 1, -1, 1]], rtol=1e-4)


@pytest.mark.parametrize("name", ["GRU", "LSTM"])
def test_a_recurrent_layer_with_the_batch_first_is_the_same_layer_transposed(name):
    gates = 3 if name == "GRU" else 4
    x, w, r = normal(4, 3, 5), normal(2, gates * 2, 5), normal(2, gates * 2, 2)

    def run(x, layout):
        case = Op(name, x, w, r, outputs=2, direction="bidirectional", layout=layout)
        return isoform.interpret(case.model, x, w, r)

    (y, h), (batch_first_y, batch_first_h) = run(x, 0), run(x.swapaxes(0, 1), 1)
    np.testing.assert_array_equal(batch_first_y, y.transpose(2, 0, 1, 3))
    np.testing.assert_array_equal(batch_first_h, h.swapaxes(0, 1))


def test_every_op_in_the_manual_has_a_case():
    manual = (Path(__file__).parents[2] / "docs/onnx.md").read_text()
    listed = set(re.findall(r"\b[A-Z]\w+", manual.split("<!-- ops -->")[1]))
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("test_onnx_*.py"))
    assert listed - {"Domain", "Ops"} - set(re.findall(r"\w+", tests)) == set()
