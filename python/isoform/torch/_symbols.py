"""PyTorch's symbolic sizes, as isoform's open ones."""

import functools
import operator
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

import torch

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": max,
    "Min": min,
}
STAND_IN = 7  # For a size that depends on the data.


def expression(size: Any) -> Any:
    """An int, or one of SymPy's expressions."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def example(value: Any) -> Any:
    """What a number was when the graph was traced. Unlike int(), this adds no guard."""
    if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    if value.node.hint is not None:
        return value.node.hint
    known, formula = value.node.shape_env.backed_var_to_val, value.node.expr
    return value.node.pytype(
        formula.subs({s: known.get(s, STAND_IN) for s in formula.free_symbols})
    )


def could_be_size(integer: Any) -> bool:
    least = integer.node.shape_env.bound_sympy(integer.node.expr).lower
    return bool(least >= 0) and example(integer) < 2**31


def twins_in(shape_env: Any) -> dict[Any, Any]:
    """For a symbol, another that it is likely to equal.

    Of labels that are flattened beside their scores, PyTorch notes only that a * b == c * d. Sizes
    that have one name are one open size in a call at which they are equal, and two otherwise.
    """
    twins = {}
    for guard in shape_env.guards if shape_env else ():
        if guard.expr.is_Equality:
            first: dict[int, Any] = {}
            for symbol in sorted(guard.expr.free_symbols, key=str):
                twins[symbol] = first.setdefault(shape_env.backed_var_to_val.get(symbol), symbol)
    return twins


def leaves(formula: Any, known: Container[Any]) -> Iterator[Any]:
    """The parts of an expression that evaluate() looks up."""
    if isinstance(formula, int) or formula.is_Integer:
        return
    if formula in known or type(formula).__name__ not in OPERATORS:
        yield formula
    else:
        for part in formula.args:
            yield from leaves(part, known)


def evaluate(formula: Any, known: Mapping[Any, Any]) -> Any:
    if isinstance(formula, int) or formula.is_Integer:
        return int(formula)
    if formula in known:
        return known[formula]
    parts = (evaluate(part, known) for part in formula.args)
    return functools.reduce(OPERATORS[type(formula).__name__], parts)
