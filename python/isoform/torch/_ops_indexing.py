"""Ops that take positions from tensors. A position out of range fails the call."""

import functools
import math
from collections.abc import Sequence

import torch

from .._isoform import Element, Term
from ._layout import inverse
from ._ops_elementwise import scaled
from ._site import Dim, Site, Value, at_least_1d, axis_of, is_empty, is_float, refuse_if, translates

COMBINERS = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "maximum", "amin": "minimum"}
VOUCHED_FOR = torch.ops.aten._unsafe_index.Tensor, torch.ops.aten._unsafe_index_put.default


def checked(at: Site, indices: Term, size: Dim, wraps: bool = False) -> Term:
    indices, count = indices.to(Element.i64), at.index(size)
    if at.node.target not in VOUCHED_FOR:
        is_inside = (indices >= (-count if wraps else 0)) & (indices < count)
        at.require(is_inside, f"an index is out of range in {at.node.target}")
    return (indices < 0).select(indices + count, indices) if wraps else indices


@translates("embedding")
def embedding(
    at: Site,
    weight: Term,
    indices: Term,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Term:
    return weight.gather(checked(at, indices, weight.shape[0]), 0)


@translates("index_select.default")
def index_select(at: Site, x: Term, dim: int, index: Term) -> Term:
    rows, axis = at_least_1d(x), axis_of(x, dim)
    y = rows.gather(checked(at, index.flatten(), rows.shape[axis]), axis)
    return y if x.rank else y.reshape([])


@translates("take.default")
def take(at: Site, x: Term, index: Term) -> Term:
    return x.flatten().gather(checked(at, index, math.prod(x.shape), wraps=True), 0)


def cut_to(x: Term, shape: Sequence[Dim], but: int | None = None) -> Term:
    for axis, size in enumerate(shape):
        x = x if axis == but else x.slice(axis, 0, size, 1)
    return x


@translates("gather.default")
def gather(at: Site, x: Term, dim: int, index: Term, sparse_grad: bool = False) -> Term:
    if is_empty(index):
        return at.term(0).broadcast_to(index.shape)
    axis, rows, positions = axis_of(x, dim), at_least_1d(x), at_least_1d(index)
    taken = cut_to(rows, positions.shape, but=axis).taken_along(
        checked(at, positions, rows.shape[axis]), axis
    )
    return taken.reshape(index.shape)


class Indexed:
    """A tensor whose indexed axes are merged into one, and the positions along that."""

    def __init__(self, at: Site, x: Term, indices: Sequence[Term | None]) -> None:
        given = {axis: index for axis, index in enumerate(indices) if index is not None}
        refuse_if(
            any(i.element in (Element.i1, Element.ui8) for i in given.values()),
            "a mask as an index",
        )
        axes, others = [*given], [k for k in range(x.rank) if k not in given]
        # The new axes stand in place of neighbours, and otherwise first.
        self.axis = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
        self._order = [*others[: self.axis], *axes, *others[self.axis :]]
        self._shape = [x.shape[k] for k in self._order]
        self.before, self.after = self._shape[: self.axis], self._shape[self.axis + len(axes) :]
        self.rows = x.transpose(self._order).reshape(
            [*self.before, math.prod(x.shape[k] for k in axes), *self.after]
        )
        first, *rest = (checked(at, given[k], x.shape[k], wraps=True) for k in axes)
        for axis, index in zip(axes[1:], rest, strict=True):
            first = first * at.index(x.shape[axis]) + index
        self.positions = first

    def restored(self, rows: Term) -> Term:
        return rows.reshape(self._shape).transpose(inverse(self._order))


@translates("index.Tensor _unsafe_index.Tensor")
def index(at: Site, x: Term, indices: Sequence[Term | None]) -> Term:
    indexed = Indexed(at, x, indices)
    return indexed.rows.gather(indexed.positions, indexed.axis)


@translates("index_put.default _unsafe_index_put")
def index_put(
    at: Site, x: Term, indices: Sequence[Term | None], values: Term, accumulate: bool = False
) -> Term:
    *skipped, mask = indices
    if mask is not None and mask.element == Element.i1 and all(i is None for i in skipped):
        refuse_if(any(size != 1 for size in values.shape), "a mask with several values")
        value = at.term(values).reshape([])
        is_set = mask.broadcast(x.shape, [*range(len(skipped), len(skipped) + mask.rank)])
        return is_set.select(x + value if accumulate else value, x)
    into = Indexed(at, x, indices)
    shape, count = (
        [*into.before, *into.positions.shape, *into.after],
        math.prod(into.positions.shape),
    )
    values = at.term(values).reshape(values.shape[max(values.rank - len(shape), 0) :])
    updates = values.broadcast_to(shape).reshape([*into.before, count, *into.after])
    if isinstance(count, int) and count == 1 and not accumulate:  # As of a cache, in place.
        starts = [
            into.positions.reshape([]) if k == into.axis else at.index(0)
            for k in range(updates.rank)
        ]
        return into.restored(into.rows.updated(updates, starts))
    rows, updates = (y.move_axis(into.axis, 0) for y in (into.rows, updates))
    if accumulate:
        rows, updates = rows.widened(), updates.widened()
    rows = rows.scattered(into.positions.flatten(), updates, "add" if accumulate else "")
    return into.restored(rows.move_axis(0, into.axis))


def put_along(at: Site, x: Term, dim: int, index: Term, source: Term, accumulate: bool) -> Term:
    """Unlike index_put, it takes no negative index."""
    rows, axis = at_least_1d(x), axis_of(x, dim)
    positions = checked(at, index.flatten(), rows.shape[axis])
    return index_put(at, rows, [*[None] * axis, positions], source, accumulate).reshape(x.shape)


@translates("index_add.default")
def index_add(at: Site, x: Term, dim: int, index: Term, source: Term, alpha: Value = 1) -> Term:
    return put_along(at, x, dim, index, scaled(at, source, alpha), accumulate=True)


@translates("index_copy.default")
def index_copy(at: Site, x: Term, dim: int, index: Term, source: Term) -> Term:
    return put_along(at, x, dim, index, source, accumulate=False)


def scatter_with(at: Site, x: Term, dim: int, index: Term, source: Term, combiner: str) -> Term:
    if is_empty(index):
        return x
    axis, whole, index = axis_of(x, dim), at_least_1d(x), at_least_1d(index)
    position = functools.reduce(
        lambda outer, k: (
            outer * at.index(whole.shape[k])
            + (checked(at, index, whole.shape[k]) if k == axis else at.iota(index.shape, k))
        ),
        range(whole.rank),
        at.index(0),
    )
    updates = cut_to(source, index.shape) if source.rank else source.broadcast_to(index.shape)
    return (
        whole.flatten().scattered(position.flatten(), updates.flatten(), combiner).reshape(x.shape)
    )


@translates("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def scatter(at: Site, x: Term, dim: int, index: Term, source: Value, reduce: str = "") -> Term:
    return scatter_with(at, x, dim, index, at.term(source), reduce)


@translates("scatter_reduce.two")
def scatter_reduce(
    at: Site, x: Term, dim: int, index: Term, src: Term, reduce: str, include_self: bool = True
) -> Term:
    x, src, combiner = x.widened(), src.widened(), COMBINERS[reduce]
    nothing = x.flatten().slice(0, 0, 0, 1).reduce([0], combiner)
    start = x if include_self else scatter_with(at, x, dim, index, nothing, "")
    total = scatter_with(at, start, dim, index, src, combiner)
    if reduce != "mean":
        return total
    count = scatter_with(at, x.like(include_self), dim, index, x.number(1), "add").apply(
        "maximum", 1
    )
    return (
        total / count if is_float(x.element) else total / count - (total % count < 0).to(x.element)
    )


translates("scatter_add.default")(lambda at, *given: scatter_reduce(at, *given, "sum"))  # type: ignore[call-arg]


@translates("masked_scatter")
def masked_scatter(at: Site, x: Term, mask: Term, source: Term) -> Term:
    mask = mask.broadcast_to(mask.select(x, x).shape)
    counts = mask.flatten().to(Element.i64).running_total(0, "add").reshape(mask.shape)
    at.require(counts <= at.index(source.flatten().shape[0]), "masked_scatter has too few values")
    return mask.select(source.flatten().gather(counts - 1, 0), x)


@translates("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    at: Site,
    weight: Term,
    indices: Term,
    offsets: Term,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Term | None = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Term | None]:
    """The other results serve PyTorch's own backward pass."""
    rows, bags = embedding(at, weight, indices).widened(), offsets.shape[0] - include_last_offset
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.widened().unsqueeze(1)
    none = at.index(0)
    starts = none.broadcast_to(indices.shape).scattered(
        offsets.to(Element.i64), at.index(1).broadcast_to(offsets.shape), "add"
    )
    bag = (indices == padding_idx).select(-1, starts.running_total(0, "add") - 1)
    counts = none.broadcast_to([bags]).scattered(bag, bag.like(1), "add").unsqueeze(1)
    empty = rows.number(0).like(-math.inf if mode == 2 else 0).broadcast_to([bags, rows.shape[1]])
    total = empty.scattered(bag, rows, "maximum" if mode == 2 else "add")
    return [
        (counts == 0).select(0, total / counts.to(rows.element) if mode == 1 else total),
        None,
        None,
        None,
    ]
