"""Small ONNX models, written in one line each."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

_random = np.random.default_rng(0)


def reseed(seed: int) -> None:
    _random.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def normal(*shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.asarray(_random.standard_normal(shape), dtype)


def uniform(low: float, high: float, *shape: int, dtype: Any = np.float32) -> np.ndarray:
    return np.asarray(_random.uniform(low, high, shape), dtype)


def integers(low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
    return np.asarray(_random.integers(low, high, shape), dtype)


def flags(*shape: int) -> np.ndarray:
    return integers(0, 2, *shape, dtype=bool)


@dataclass
class Weight:
    """An input that is stored in the model."""

    value: np.ndarray


def fixed(values: Any, dtype: Any = np.int64) -> Weight:
    return Weight(np.asarray(values, dtype))


def declare(name: str, array: np.ndarray, shape: Any = None) -> onnx.ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element, array.shape if shape is None else shape)


def graph(nodes: Any, inputs: Any, outputs: Any, weights: Any = None) -> onnx.GraphProto:
    stored = [numpy_helper.from_array(value, name) for name, value in (weights or {}).items()]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_graph(nodes, "graph", inputs, results, stored)


def model(
    nodes: Any, inputs: Any, outputs: Any, weights: Any = None, opset: int = 24
) -> onnx.ModelProto:
    domains = {"": opset} | {node.domain: 1 for node in nodes if node.domain}
    imports = [helper.make_opsetid(*entry) for entry in domains.items()]
    return helper.make_model(
        graph(nodes, inputs, outputs, weights), opset_imports=imports, ir_version=10
    )


class Op:
    """A model of one node. An array is an argument, a Weight is stored, and None is omitted."""

    def __init__(
        self,
        name: str,
        *inputs: Any,
        opset: int = 24,
        outputs: int | tuple[int, ...] = 1,
        **attributes: Any,
    ) -> None:
        self.name, self.opset = name, opset
        given = {f"x{k}": value for k, value in enumerate(inputs) if value is not None}
        self.arguments = {n: v for n, v in given.items() if not isinstance(v, Weight)}
        weights = {n: v.value for n, v in given.items() if isinstance(v, Weight)}
        names = ["" if value is None else f"x{k}" for k, value in enumerate(inputs)]
        wanted = range(outputs) if isinstance(outputs, int) else outputs
        slots = [f"y{k}" if k in wanted else "" for k in range(max(wanted) + 1)]
        results = [slot for slot in slots if slot]
        domain, _, op = name.rpartition(".")
        node = helper.make_node(op, names, slots, "the_node", domain=domain, **attributes)
        declared = [declare(n, v) for n, v in self.arguments.items()]
        self.model = model([node], declared, results, weights, opset)

    def __str__(self) -> str:
        return f"{self.name}-{self.opset}"


def parsed(text: str, opset: int = 21, **weights: np.ndarray) -> onnx.ModelProto:
    """From ONNX's own syntax for a graph."""
    result = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>{text}')
    result.graph.initializer.extend(numpy_helper.from_array(v, n) for n, v in weights.items())
    return result


def with_open_sizes(fixed_model: onnx.ModelProto) -> onnx.ModelProto:
    result = copy.deepcopy(fixed_model)
    for declared in result.graph.input:
        for axis, size in enumerate(declared.type.tensor_type.shape.dim):
            size.dim_param = f"{declared.name}_{axis}"
    return result


def by_onnx_runtime(source: onnx.ModelProto, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source.SerializeToString(), options).run(None, feed)


def assert_alike(results: Any, expected: Any, atol: float = 1e-5, levels: int = 0) -> None:
    """Integers may be so many levels apart."""
    listed = results if isinstance(results, tuple | list) else [results]
    for got, want in zip(listed, expected, strict=True):
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol)
        elif levels:
            np.testing.assert_allclose(got.astype(int), want.astype(int), rtol=0, atol=levels)
        else:
            np.testing.assert_array_equal(got, want)


def four_bit_layer(
    level: int, rows: int, depth: int = 256, columns: int = 200
) -> tuple[onnx.ModelProto, np.ndarray, np.ndarray]:
    """A MatMulNBits, an input and the result. At level 4, each block of the input is rounded."""
    x, scales = normal(rows, depth), normal(columns, depth // 32)
    packed = integers(0, 256, columns, depth // 32, 16, dtype=np.uint8)
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(columns, -1, 32)
    w = ((codes - 8.0) * scales[..., None]).reshape(columns, depth)
    blocks = x.reshape(rows, -1, 32)
    step = abs(blocks).max(2, keepdims=True) / np.float32(127)
    seen = (np.round(blocks / step) * step).reshape(x.shape) if level == 4 else x
    attributes = {"K": depth, "N": columns, "block_size": 32, "accuracy_level": level}
    layer = Op("com.microsoft.MatMulNBits", x, Weight(packed), Weight(scales), **attributes)
    return layer.model, x, seen @ w.T
