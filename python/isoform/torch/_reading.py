"""Turns nodes of a graph into terms."""

import operator
from collections.abc import Callable, Container
from typing import Any

import torch
from torch.fx.node import map_arg

from .._isoform import Builder, Element, Error, Undecided
from ._ops import TRANSLATIONS
from ._site import ELEMENTS, Site, source_line
from ._symbols import example


def translated(builder: Builder, node: Any, value_of: Callable[[Any], Any]) -> Any:
    arguments, keywords = map_arg(node.args, value_of), map_arg(node.kwargs, value_of)
    if node.target is operator.getitem:
        return arguments[0][arguments[1]]
    builder.locate(node.name, source_line(node))
    try:
        result = TRANSLATIONS[node.target](Site(builder, node), *arguments, **keywords)
    except Undecided as question:
        question.asker = f"{node.target} at {source_line(node) or node.name}"
        raise
    traced = node.meta["val"]
    if isinstance(traced, torch.Tensor):
        return result.to(ELEMENTS[traced.dtype])
    return [
        None if term is None or each is None else term.to(ELEMENTS[each.dtype])
        for term, each in zip(result, traced, strict=True)
    ]


def tensors_in(node: Any) -> list[Any]:
    """Those that it takes and gives, as they were traced."""
    values = [each.meta.get("val") for each in (node, *node.all_input_nodes)]
    flat = [v for value in values for v in (value if isinstance(value, list | tuple) else [value])]
    return [value for value in flat if isinstance(value, torch.Tensor)]


def scalar_element(traced: Any) -> Element:
    return Element.i64 if isinstance(traced, torch.SymInt) else Element.f64


def stand_in(builder: Builder, node: Any, scalars: Container[Any]) -> Any:
    traced = node.meta["val"]
    if isinstance(traced, torch.Tensor):
        return builder.argument(ELEMENTS[traced.dtype], [*map(example, traced.shape)])
    return builder.argument(scalar_element(traced), []) if node in scalars else example(traced)


def why_unreadable(node: Any, scalars: Container[Any]) -> str | None:
    """Tries the op alone, at the sizes that it was traced with."""
    if node.target not in TRANSLATIONS or "val" not in node.meta:
        return "isoform has no translation of it"
    if not all("val" in each.meta for each in node.all_input_nodes):
        return "the type of an argument is not known"
    for tensor in tensors_in(node):
        if tensor.dtype not in ELEMENTS or tensor.layout != torch.strided or tensor.is_nested:
            kind = "nested" if tensor.is_nested else tensor.dtype
            return f"{kind if tensor.layout == torch.strided else tensor.layout} is not supported"
    builder = Builder()
    try:
        result = translated(builder, node, lambda each: stand_in(builder, each, scalars))
    except Error as refusal:
        return str(refusal).splitlines()[0]
    except TypeError:
        return "this form of its arguments is not supported"
    traced = node.meta["val"]
    if isinstance(traced, torch.Tensor):
        pairs = [(result, traced)]
    else:
        pairs = [(result[user.args[1]], traced[user.args[1]]) for user in node.users]
    for term, tensor in pairs:
        if tensor is not None and (term is None or term.shape != [*map(example, tensor.shape)]):
            return "one of its results is not supported"
    return None
