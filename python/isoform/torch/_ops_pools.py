"""Pools, and their gradients."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._isoform import Element, Pool, Slide, Term
from ._ops_layers import per_axis
from ._site import Dim, Site, translates


class Pooling:
    """Over the last axes of a tensor that may lack its batch."""

    def __init__(
        self,
        space: int,
        x: Term,
        kernel_size: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        dilation: Sequence[int] = (1,),
        ceil_mode: bool = False,
    ) -> None:
        self.leading, self.image = x.shape[:-space], x.shape[-space:]
        self.kernel, self.stride, self.padding, gaps = (
            per_axis(amounts, space)
            for amounts in (kernel_size, stride or kernel_size, padding, dilation)
        )
        self.pool = Pool(
            Slide(self.image, self.kernel, self.stride, gaps, self.padding, self.padding), ceil_mode
        )

    def batched(self, x: Term) -> Term:
        return x if len(self.leading) == 2 else x.unsqueeze(0)

    def restored(self, y: Term) -> Term:
        return y.reshape([*self.leading, *y.shape[2:]])


def max_pool(space: int, at: Site, x: Term, *given: Any, **named: Any) -> list[Term | None]:
    pooling = Pooling(space, x, *given, **named)
    x = pooling.batched(x)
    y = pooling.restored(pooling.pool.reduce(x, "maximum"))
    if not at.is_read(1):
        return [y, None]
    positions = at.iota([math.prod(pooling.image)]).reshape(pooling.image).broadcast_to(x.shape)
    return [y, pooling.restored(pooling.pool.where_greatest(x, positions))]


def max_pool_backward(space: int, at: Site, dy: Term, x: Term, *rest: Any) -> Term:
    """The positions that come last tell all that the window's amounts would."""
    planes, pixels = math.prod(x.shape[:-space]), math.prod(x.shape[-space:])
    within = rest[-1].reshape([planes, math.prod(dy.shape[-space:])])
    positions = at.iota(within.shape) * at.index(pixels) + within
    zeros = x.widened().like(0).flatten()
    return zeros.scattered(positions.flatten(), dy.widened().flatten(), "add").reshape(x.shape)


def average_pool(
    space: int,
    at: Site,
    x: Term,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Term:
    pooling = Pooling(space, x, kernel_size, stride, padding, ceil_mode=ceil_mode)
    x = pooling.batched(x.widened())
    if divisor_override is None:
        return pooling.restored(pooling.pool.average(x, count_include_pad))
    return pooling.restored(pooling.pool.reduce(x, "add") / divisor_override)


def average_pool_backward(
    space: int,
    at: Site,
    dy: Term,
    x: Term,
    kernel_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Term:
    pooling = Pooling(space, x, kernel_size, stride, padding, ceil_mode=ceil_mode)
    dy, count = pooling.batched(dy.widened()), at.index(1)
    low: list[Dim] = [0, 0]
    high: list[Dim] = [0, 0]
    for k, size in enumerate(pooling.image):
        width, step, pad = pooling.kernel[k], pooling.stride[k], pooling.padding[k]
        start, reach = at.iota(dy.shape[2:], k) * step - pad, pad if count_include_pad else 0
        count = count * (
            (start + width).apply("minimum", at.index(size + reach))
            - start.apply("maximum", -reach)
        )
        low.append(width - 1 - pad)
        high.append(size + pad - (dy.shape[k + 2] - 1) * step - 1)
    shares = dy / (divisor_override or count.to(dy.element))
    spread = shares.padded(dy.number(0), low, high, [0, 0, *(step - 1 for step in pooling.stride)])
    return pooling.restored(Pooling(space, spread, pooling.kernel, [1]).pool.reduce(spread, "add"))


def adaptive_windows(at: Site, size: Dim, count: Dim) -> tuple[Term, Term]:
    """Whether window i holds element j, and how many each holds."""
    window, element = (at.iota([count, size], k) for k in (0, 1))
    n, m = at.index(size), at.index(count)
    holds = (element >= window * n / m) & (element * m < (window + 1) * n)
    return holds, holds.to(Element.i64).reduce([1], "add")


def adaptive_average_pool(at: Site, x: Term, output_size: Sequence[Dim]) -> Term:
    x = x.widened()
    for axis, count in enumerate(output_size, x.rank - len(output_size)):
        size, shape = x.shape[axis], x.shape
        if count > 0 and size % count == 0:
            x = x.reshape([*shape[:axis], count, size // count, *shape[axis + 1 :]]).mean(
                [axis + 1]
            )
        else:
            holds, counts = adaptive_windows(at, size, count)
            sums = holds.select(x.move_axis(axis, -1).unsqueeze(-2), 0).reduce([x.rank], "add")
            x = (sums / counts.to(x.element)).move_axis(-1, axis)
    return x


def adaptive_average_pool_backward(space: int, at: Site, dy: Term, x: Term) -> Term:
    dy = dy.widened()
    for axis in range(x.rank - space, x.rank):
        holds, counts = adaptive_windows(at, x.shape[axis], dy.shape[axis])
        shares = (dy.move_axis(axis, -1) / counts.to(dy.element)).unsqueeze(-1)
        dy = holds.select(shares, 0).reduce([x.rank - 1], "add").move_axis(-1, axis)
    return dy


translates("_adaptive_avg_pool2d _adaptive_avg_pool3d")(adaptive_average_pool)
FOR_EACH_RANK: dict[str, Callable[..., Any]] = {
    "max_pool{}d_with_indices": max_pool,
    "max_pool{}d_with_indices_backward": max_pool_backward,
    "avg_pool{}d": average_pool,
    "avg_pool{}d_backward": average_pool_backward,
    "_adaptive_avg_pool{}d_backward": adaptive_average_pool_backward,
}
for pattern, function in FOR_EACH_RANK.items():
    for rank in 2, 3:
        translates(pattern.format(rank))(functools.partial(function, rank))
