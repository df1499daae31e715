"""Ops that make tensors, view them, or move their elements."""

import math
from collections.abc import Sequence
from typing import Any

from .._isoform import Element, Term, concatenate
from ._layout import Layout, inverse
from ._site import Dim, Site, Value, axis_of, is_empty, is_float, refuse_if, translates, with_size


def placed(
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    pin_memory: bool | None = None,
    memory_format: Any = None,
    non_blocking: bool = False,
    requires_grad: bool = False,
) -> None:
    """The traced result already tells all of these but one."""
    refuse_if(pin_memory, "pin_memory")


@translates("full.default")
def full(at: Site, size: Sequence[Dim], fill_value: Value, **place: Any) -> Term:
    placed(**place)
    return at.term(fill_value).broadcast_to(size)


translates("full_like")(lambda at, x, value, **place: full(at, x.shape, value, **place))
translates("scalar_tensor")(lambda at, value, **place: full(at, [], value, **place))
translates("empty.memory_format")(lambda at, size, **place: full(at, size, 0, **place))
translates("empty_strided empty_permuted")(lambda at, size, _, **place: full(at, size, 0, **place))
translates("new_empty_strided")(lambda at, x, size, _, **place: full(at, size, 0, **place))


@translates("arange.start_step")
def arange(at: Site, start: Any, end: Any, step: Any = 1, **place: Any) -> Term:
    placed(**place)
    if any(isinstance(number, float) for number in (start, end, step)):
        count, working = at.node.meta["val"].shape[0], Element.f64
        refuse_if(not isinstance(count, int), "a range of floats whose length is open")
        working = working if is_float(at.element) else Element.i64
    else:
        count = -((start - end) // step) if step > 0 else -((end - start) // -step)
        working = Element.i64
    counted = at.iota([count]).to(working)
    if not (isinstance(step, int) and step == 1):
        counted = counted * at.term(step, working)
    return counted if isinstance(start, int) and start == 0 else counted + at.term(start, working)


@translates("prims::iota")
def iota(at: Site, length: Dim, start: Dim, step: Dim, **place: Any) -> Term:
    return arange(at, start, start + length * step, step, **place)


def converted(at: Site, x: Term) -> Term:
    """A float that is out of a small type's range wraps around, as it does in eager mode."""
    wraps = is_float(x.element) and at.element in (Element.i8, Element.ui8, Element.i16)
    return (x.to(Element.i64) if wraps else x).to(at.element)


@translates("_to_copy alias clone detach lift_fresh lift_fresh_copy")
def copy(at: Site, x: Term, **place: Any) -> Term:
    placed(**place)
    return converted(at, x)


translates("prims::convert_element_type")(lambda at, x, dtype: converted(at, x))
translates("prims::broadcast_in_dim")(lambda at, x, shape, dims: x.broadcast(shape, dims))


@translates("copy.default copy_.default")
def copy_into(at: Site, x: Term, source: Value, non_blocking: bool = False) -> Term:
    values = converted(at, source) if isinstance(source, Term) else at.term(source)
    return values.broadcast_to(x.shape)


def is_inferred(size: Dim) -> bool:
    return isinstance(size, int) and size == -1


@translates("view.default _unsafe_view")
def view(at: Site, x: Term, size: Sequence[Dim]) -> Term:
    known = math.prod(n for n in size if not is_inferred(n))
    return x.reshape([math.prod(x.shape) // known if is_inferred(n) else n for n in size])


@translates("view.dtype")
def view_bits(at: Site, x: Term, dtype: Any) -> Term:
    refuse_if(Element.i1 in (x.element, at.element), "a view of or as booleans")
    return x.bits_as(at.element)


@translates("expand")
def expand(at: Site, x: Term, size: Sequence[Dim], implicit: bool = False) -> Term:
    own = [*size[: len(size) - x.rank], *x.shape]
    return x.broadcast_to([old if is_inferred(n) else n for n, old in zip(size, own, strict=True)])


translates("permute")(lambda at, x, dims: x.transpose([axis_of(x, dim) for dim in dims]))
translates("unsqueeze")(lambda at, x, dim: x.unsqueeze(dim))
translates("flip")(
    lambda at, x, dims: x.reverse(sorted(axis_of(x, d) for d in dims)) if x.rank else x
)


@translates("squeeze.dims")
def squeeze(at: Site, x: Term, dim: Sequence[int]) -> Term:
    named = {axis_of(x, each) for each in dim}
    return x.reshape([n for k, n in enumerate(x.shape) if k not in named or n != 1])


def bounds(size: Dim, start: Dim | None, end: Dim | None) -> tuple[Dim, Dim]:
    def within(position: Dim) -> Dim:
        if isinstance(position, int) and position >= 2**62:
            return size
        return max(position + size, 0) if position < 0 else min(size, position)

    first = 0 if start is None else within(start)
    return first, size if end is None else max(within(end), first)


@translates("slice.Tensor")
def slice_of(
    at: Site, x: Term, dim: int = 0, start: Dim | None = None, end: Dim | None = None, step: int = 1
) -> Term:
    first, last = bounds(x.shape[dim], start, end)
    return x.slice(dim, first, last, min(int(step), 2**40))


@translates("select.int")
def select(at: Site, x: Term, dim: int, index: Dim) -> Term:
    return x.at(dim, index + x.shape[dim] if index < 0 else index)


@translates("split_with_sizes")
def split(at: Site, x: Term, split_sizes: Sequence[Dim], dim: int = 0) -> list[Term]:
    starts = [sum(split_sizes[:k]) for k in range(len(split_sizes))]
    return [x.slice(dim, first, first + n, 1) for first, n in zip(starts, split_sizes, strict=True)]


@translates("slice_scatter")
def slice_scatter(
    at: Site,
    x: Term,
    src: Term,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: int = 1,
) -> Term:
    axis, src = axis_of(x, dim), at.term(src)
    first, last = bounds(x.shape[axis], start, end)
    src = src.broadcast_to(with_size(x.shape, axis, -((first - last) // step)))
    if is_empty(src):
        return x
    none: list[Any] = [0] * x.rank
    low = with_size(none, axis, first)
    if step == 1:
        return x.updated(src, [*map(at.index, low)])
    high = with_size(none, axis, x.shape[axis] - first - (src.shape[axis] - 1) * step - 1)
    gaps: list[Any] = with_size(none, axis, step - 1)
    is_new = (
        at.term(1, Element.i1)
        .broadcast_to(src.shape)
        .padded(at.term(0, Element.i1), low, high, gaps)
    )
    return is_new.select(src.padded(at.term(0), low, high, gaps), x)


@translates("select_scatter")
def select_scatter(at: Site, x: Term, src: Term, dim: int, index: Dim) -> Term:
    axis, first = axis_of(x, dim), index + x.shape[dim] if index < 0 else index
    row = src.broadcast_to(x.at(axis, first).shape).unsqueeze(axis)
    return slice_scatter(at, x, row, axis, first, first + 1)


@translates("cat.default")
def cat(at: Site, tensors: Sequence[Term], dim: int = 0) -> Term:
    rank = max(x.rank for x in tensors)  # An empty vector goes with any shape.
    return concatenate([at.term(x) for x in tensors if x.rank == rank], dim % rank)


@translates("repeat")
def repeat(at: Site, x: Term, repeats: Sequence[Dim]) -> Term:
    x = x.reshape([*[1] * (len(repeats) - x.rank), *x.shape])
    for axis, times in enumerate(repeats):
        if times != 1:
            copies = x.unsqueeze(axis).broadcast_to([*x.shape[:axis], times, *x.shape[axis:]])
            x = copies.reshape(with_size(x.shape, axis, times * x.shape[axis]))
    return x


@translates("constant_pad_nd")
def pad(at: Site, x: Term, pad: Sequence[Dim], value: Value = 0) -> Term:
    amounts = [*pad, *[0] * (2 * x.rank - len(pad))]
    return x.padded(at.term(value), amounts[-2::-2], amounts[::-2], [0] * x.rank) if x.rank else x


@translates("diagonal.default")
def diagonal(at: Site, x: Term, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Term:
    pair = axis_of(x, dim1), axis_of(x, dim2)
    x = x.transpose([*(k for k in range(x.rank) if k not in pair), *pair])
    *batch, rows, columns = x.shape
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    if count == 0:
        return at.term(0).broadcast_to([*batch, 0])
    first, step = offset if offset >= 0 else -offset * columns, int(columns) + 1
    return x.reshape([*batch, rows * columns]).slice(
        -1, first, first + (count - 1) * step + 1, step
    )


@translates("diagonal_scatter")
def diagonal_scatter(
    at: Site, x: Term, src: Term, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Term:
    if is_empty(src):
        return x
    rows, columns = axis_of(x, dim1), axis_of(x, dim2)
    order = [*(k for k in range(x.rank) if k not in (rows, columns)), rows, columns]
    row, column = (at.iota([x.shape[rows], x.shape[columns]], k) for k in (0, 1))
    values = at.term(src).gather(row.apply("minimum", column), src.rank - 1)
    moved = (column - row == offset).select(values, x.transpose(order))
    return moved.transpose(inverse(order))


@translates("unfold")
def unfold(at: Site, x: Term, dimension: int, size: int, step: int) -> Term:
    if x.rank == 0:
        return x.broadcast_to([size])
    axis = axis_of(x, dimension)
    shape = [(x.shape[axis] - size) // step + 1, size]
    return x.gather(at.iota(shape, 0) * step + at.iota(shape, 1), axis).move_axis(axis + 1, -1)


@translates("as_strided")
def as_strided(
    at: Site, x: Term, size: Sequence[Dim], stride: Sequence[Dim], storage_offset: Dim | None = None
) -> Term:
    """Of a tensor that is all of its storage."""
    source = at.node.args[0]
    layout = Layout(source.meta["val"], is_written=True)
    is_whole = source.op != "placeholder" and source.meta["val"]._base is None
    refuse_if(
        layout.has_gaps or (storage_offset is not None and not is_whole),
        "a view of a part of a storage",
    )
    shape, steps, first = [*map(int, size)], [*map(int, stride)], int(storage_offset or 0)
    flat = x.transpose(layout.order).flatten()
    last = first + sum((n - 1) * step for n, step in zip(shape, steps, strict=True))
    refuse_if(0 in shape or last >= flat.shape[0], "a view past its tensor")
    return flat.strided(shape, steps, first)
