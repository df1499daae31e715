"""Prices of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._isoform import Error


class Operand(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


@dataclass(frozen=True)
class Op:
    """What `cost=` is asked about. Names and attributes are those of the rule language."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    operands: tuple[Operand, ...]
    attributes: dict[str, Any]
    is_constant: bool
    """It depends on no argument."""
    seconds: float
    """The built-in price."""


Cost = Callable[[Op], float]


def as_number(value: Any, source: str) -> float:
    if not hasattr(value, "__float__"):
        raise Error(f"{source} must be a number, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class NativeCost:
    """A cost as the native module calls it."""

    cost: Cost

    def __call__(
        self,
        name: str,
        dtype: np.dtype[Any],
        shape: list[int],
        operands: list[tuple[np.dtype[Any], list[int]]],
        attributes: dict[str, Any],
        is_constant: bool,
        seconds: float,
    ) -> float:
        inputs = tuple(Operand(dtype, tuple(shape)) for dtype, shape in operands)
        op = Op(name, dtype, tuple(shape), inputs, attributes, is_constant, seconds)
        return as_number(self.cost(op), f"the cost of {name}")
