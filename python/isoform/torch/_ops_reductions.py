"""Reductions, running totals, sorts and distances."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .._isoform import Element, Term
from ._site import Dim, Site, at_least_1d, axes_of, axis_of, is_empty, translates

Dims = int | Sequence[int] | None


def kept(result: Term, x: Term, axes: Sequence[int], keepdim: bool) -> Term:
    return (
        result.reshape([1 if k in axes else n for k, n in enumerate(x.shape)])
        if keepdim
        else result
    )


def reducing(op: str) -> Callable[..., Term]:
    def reduce(
        at: Site, x: Term, dim: Dims = None, keepdim: bool = False, dtype: Any = None
    ) -> Term:
        axes = axes_of(x, dim)
        return kept(at.term(x).widened().reduce(axes, op), x, axes, keepdim)

    return reduce


translates("sum.default sum.dim_IntList")(reducing("add"))
translates("prod.default prod.dim_int")(reducing("multiply"))
translates("amax max.default")(reducing("maximum"))
translates("amin min.default")(reducing("minimum"))


@translates("any.default any.dim any.dims")
def any_of(at: Site, x: Term, dim: Dims = None, keepdim: bool = False) -> Term:
    axes = [] if dim == [] else axes_of(x, dim)
    return kept(x.to(Element.i1).reduce(axes, "or"), x, axes, keepdim)


@translates("mean.default mean.dim")
def mean(at: Site, x: Term, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Term:
    axes = axes_of(x, dim)
    return kept(at.term(x).mean(axes), x, axes, keepdim)


@translates("var_mean.correction")
def variance_and_mean(
    at: Site, x: Term, dim: Dims = None, correction: float | None = None, keepdim: bool = False
) -> list[Term]:
    axes, x = axes_of(x, dim), x.widened()
    centre = x.mean(axes)
    centred, count = x - centre.spread(x, axes), x.number(math.prod(x.shape[k] for k in axes))
    freedom = (count - (1 if correction is None else correction)).apply("maximum", 0)
    variance = (centred * centred).reduce(axes, "add") / freedom
    return [kept(variance, x, axes, keepdim), kept(centre, x, axes, keepdim)]


translates("var.correction")(lambda *given, **named: variance_and_mean(*given, **named)[0])


def finding(op: str) -> Callable[..., list[Term]]:
    def find(at: Site, x: Term, dim: int | None = None, keepdim: bool = False) -> list[Term]:
        axes = axes_of(x, dim)
        rows, axis = (x, axes[0]) if dim is not None and axes else (x.flatten(), 0)
        found = rows.reduce([axis], op), rows.first_extreme(axis, op)
        return [kept(result, x, axes, keepdim) for result in found]

    return find


translates("max.dim")(finding("maximum"))
translates("min.dim")(finding("minimum"))
translates("argmax")(lambda *given, **named: finding("maximum")(*given, **named)[1])
translates("argmin")(lambda *given, **named: finding("minimum")(*given, **named)[1])


def accumulating(op: str) -> Callable[..., Term]:
    def accumulate(at: Site, x: Term, dim: int, dtype: Any = None) -> Term:
        x = at.term(x).widened()
        return x if x.rank == 0 or is_empty(x) else x.running_total(axis_of(x, dim), op)

    return accumulate


translates("cumsum.default")(accumulating("add"))
translates("cumprod.default")(accumulating("multiply"))


@translates("sort.default sort.stable")
def sort(
    at: Site, x: Term, dim: int = -1, descending: bool = False, *, stable: bool | None = None
) -> list[Term]:
    return [y.reshape(x.shape) for y in at_least_1d(x).sorted(axis_of(x, dim), descending)]


@translates("topk")
def top_k(
    at: Site, x: Term, k: Dim, dim: int = -1, largest: bool = True, sorted: bool = True
) -> list[Term]:
    return [y.slice(dim, 0, k, 1) if x.rank else y for y in sort(at, x, dim, largest)]


def distance(difference: Term, p: float) -> Term:
    """Along the last axis."""
    size, last = abs(difference.widened()), [difference.rank - 1]
    if p == math.inf:
        return size.reduce(last, "maximum").apply("maximum", 0)
    if p in (0, 1):
        return (size if p else size.apply("sign")).reduce(last, "add")
    if p == 2:
        return (size * size).reduce(last, "add").apply("sqrt")
    return size.apply("power", p).reduce(last, "add").apply("power", 1 / p)


@translates("_cdist_forward")
def all_distances(at: Site, x: Term, y: Term, p: float, compute_mode: int | None) -> Term:
    return distance(x.unsqueeze(-2) - y.unsqueeze(-3), p)


@translates("_pdist_forward")
def distances_within(at: Site, x: Term, p: float = 2) -> Term:
    count = int(x.shape[0])
    pairs = [i * count + j for i in range(count) for j in range(i + 1, count)]
    return all_distances(at, x, x, p, None).flatten().take(pairs, 0)
