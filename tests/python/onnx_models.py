"""Small ONNX models, written in one line each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_random = np.random.default_rng(0)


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
    imports = [helper.make_opsetid("", opset)]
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
        outputs: int = 1,
        **attributes: Any,
    ) -> None:
        self.name, self.opset = name, opset
        given = {f"x{k}": value for k, value in enumerate(inputs) if value is not None}
        self.arguments = {n: v for n, v in given.items() if not isinstance(v, Weight)}
        weights = {n: v.value for n, v in given.items() if isinstance(v, Weight)}
        names = ["" if value is None else f"x{k}" for k, value in enumerate(inputs)]
        results = [f"y{k}" for k in range(outputs)]
        node = helper.make_node(name, names, results, "the_node", **attributes)
        declared = [declare(n, v) for n, v in self.arguments.items()]
        self.model = model([node], declared, results, weights, opset)

    def __str__(self) -> str:
        return f"{self.name}-{self.opset}"
