"""What the translations of single ops are written against."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx.node import map_arg

from .._isoform import Builder, Element, Error, Size, Term

Dim = int | Size
Value = Term | Dim | float
Function = TypeVar("Function", bound=Callable[..., Any])

ELEMENTS = {
    torch.bool: Element.i1,
    torch.int8: Element.i8,
    torch.int16: Element.i16,
    torch.int32: Element.i32,
    torch.int64: Element.i64,
    torch.uint8: Element.ui8,
    torch.uint16: Element.ui16,
    torch.uint32: Element.ui32,
    torch.uint64: Element.ui64,
    torch.float16: Element.f16,
    torch.bfloat16: Element.bf16,
    torch.float32: Element.f32,
    torch.float64: Element.f64,
}
NARROW_FLOATS = Element.f16, Element.bf16
TRANSLATIONS: dict[Any, Callable[..., Any]] = {}


def translates(names: str) -> Callable[[Function], Function]:
    """A name without an overload stands for all that write to no argument."""

    def register(function: Function) -> Function:
        for name in names.split():
            space, _, rest = name.rpartition("::")
            op, _, overload = rest.partition(".")
            packet = getattr(getattr(torch.ops, space or "aten"), op)
            for each in (
                getattr(packet, o) for o in ([overload] if overload else packet.overloads())
            ):
                if overload or not each._schema.is_mutable:
                    TRANSLATIONS[each] = function
        return function

    return register


def is_float(element: Element) -> bool:
    return element in (*NARROW_FLOATS, Element.f32, Element.f64)


def source_line(node: Any) -> str:
    """The innermost line outside PyTorch that led to an op."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + os.sep)]
    return ":".join((own or frames)[-1]) if frames else ""


class Site:
    """One op as it is being read."""

    def __init__(self, builder: Builder, node: Any) -> None:
        self.builder, self.node = builder, node
        result = node.meta["val"]
        first = (
            result if isinstance(result, torch.Tensor) else next(t for t in result if t is not None)
        )
        self.element = ELEMENTS[first.dtype]

    def term(self, value: Value, element: Element | None = None) -> Term:
        """In the result's type, unless another is given."""
        element = element or self.element
        if isinstance(value, Term):
            return value.to(element)
        if isinstance(value, float) or (isinstance(value, int) and is_float(element)):
            return self.builder.real(value, element)
        return self.builder.integer(+value if isinstance(value, bool) else value, element)

    def operand(self, value: Value) -> Term:
        """In the type that the result is computed in. A number is not rounded to 16 bits first."""
        if isinstance(value, Term) and (value.rank > 0 or self.element not in NARROW_FLOATS):
            return value.to(self.element).widened()
        return self.term(value, Element.f32 if self.element in NARROW_FLOATS else self.element)

    def promoted(self, *values: Value) -> list[Term]:
        """The op's first arguments in their common type, where the result has another."""
        traced = map_arg(self.node.args[: len(values)], lambda node: node.meta["val"])
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        common = ELEMENTS[elementwise_dtypes(*traced, type_promotion_kind=kind)[1]]
        return [self.term(value, common) for value in values]

    def index(self, value: Dim) -> Term:
        return self.builder.integer(value, Element.i64)

    def iota(self, shape: Sequence[Dim], axis: int = 0) -> Term:
        return self.builder.iota(shape, axis)

    def require(self, holds: Term, message: str) -> None:
        """Makes a call fail where eager mode would."""
        self.builder.require(holds, message, source_line(self.node))

    def is_read(self, result: int) -> bool:
        return any(user.args[1] == result for user in self.node.users)


def refuse_if(condition: object, what: str) -> None:
    if condition:
        raise Error(f"{what} is not supported")


def axis_of(x: Term, dim: int) -> int:
    return dim % max(x.rank, 1)


def axes_of(x: Term, dims: int | Sequence[int] | None) -> list[int]:
    """No axes stand for all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted(axis_of(x, dim) for dim in listed) if x.rank else []


def with_size(shape: Sequence[Dim], axis: int, size: Dim) -> list[Dim]:
    return [*shape[:axis], size, *shape[axis + 1 :]]


def at_least_1d(x: Term) -> Term:
    return x if x.rank else x.reshape([1])


def is_empty(x: Term) -> bool:
    return any(size == 0 for size in x.shape)
