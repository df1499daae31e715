"""Products, convolutions, normalizations and attention."""

import itertools
import math
from collections.abc import Sequence

from .._isoform import Slide, Term, concatenate, einsum
from ._ops_elementwise import equals, scaled
from ._site import Dim, Site, Value, axes_of, refuse_if, translates

translates("mm.default bmm.default")(lambda at, a, b: a.widened().matmul(b.widened()))
translates("_softmax")(lambda at, x, dim, half_to_float: x.widened().softmax(axes_of(x, dim)))
translates("_log_softmax")(
    lambda at, x, dim, half_to_float: x.widened().log_softmax(axes_of(x, dim))
)


@translates("addmm.default")
def add_product(at: Site, bias: Term, a: Term, b: Term, beta: Value = 1, alpha: Value = 1) -> Term:
    product = a.widened().matmul(b.widened())
    if not equals(alpha, 1):
        product = product * at.operand(alpha)
    return product if equals(beta, 0) else product + scaled(at, bias, beta)


def per_axis(amounts: Sequence[Dim], count: int) -> list[int]:
    return [*map(int, amounts)] * (count if len(amounts) == 1 else 1)


def slide_of(
    x: Term,
    w: Term,
    stride: Sequence[Dim],
    low: Sequence[Dim],
    high: Sequence[Dim],
    dilation: Sequence[Dim],
) -> Slide:
    space = x.rank - 2
    return Slide(
        x.shape[2:],
        [*map(int, w.shape[2:])],
        per_axis(stride, space),
        per_axis(dilation, space),
        low,
        high,
    )


@translates("convolution")
def convolution(
    at: Site,
    x: Term,
    w: Term,
    bias: Term | None,
    stride: Sequence[Dim],
    padding: Sequence[Dim],
    dilation: Sequence[Dim],
    transposed: bool,
    output_padding: Sequence[Dim],
    groups: Dim,
) -> Term:
    low = per_axis(padding, x.rank - 2)
    if not transposed:
        return x.convolve(w, bias, slide_of(x, w, stride, low, low, dilation), int(groups))
    high = [a - b for a, b in zip(low, per_axis(output_padding, x.rank - 2), strict=True)]
    return x.convolve_transposed(w, bias, slide_of(x, w, stride, low, high, dilation), int(groups))


def slopes_by_taps(
    large: Term, small: Term, filters: Sequence[Dim], steps: Sequence[int], gaps: Sequence[int]
) -> Term:
    """A product for each tap. As a convolution, the open image would be its window."""
    groups, pixels = large.shape[1] // filters[1], "xyz"[: len(steps)]

    def grouped(x: Term) -> Term:
        return x.reshape([x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]])

    slopes = []
    for tap in itertools.product(*map(range, filters[2:])):
        met = large
        for axis, (place, step, gap) in enumerate(zip(tap, steps, gaps, strict=True), 2):
            last = place * gap + (small.shape[axis] - 1) * step
            met = met.slice(axis, place * gap, last + 1, step)
        slope = einsum(f"bgo{pixels},bgi{pixels}->goi", [grouped(small), grouped(met)])
        slopes.append(slope.unsqueeze(3))
    return concatenate(slopes, 3).reshape(filters)


@translates("convolution_backward")
def convolution_backward(
    at: Site,
    dy: Term,
    x: Term,
    w: Term,
    bias_sizes: Sequence[Dim] | None,
    stride: Sequence[Dim],
    padding: Sequence[Dim],
    dilation: Sequence[Dim],
    transposed: bool,
    output_padding: Sequence[Dim],
    groups: Dim,
    output_mask: Sequence[bool],
) -> list[Term | None]:
    space, groups = x.rank - 2, int(groups)
    low, steps, gaps = (per_axis(amounts, space) for amounts in (padding, stride, dilation))
    large, small = (dy, x) if transposed else (x, dy)
    # The padding at the end with which the last window ends where the larger image does.
    high = [
        (small.shape[k + 2] - 1) * steps[k]
        + (w.shape[k + 2] - 1) * gaps[k]
        + 1
        - large.shape[k + 2]
        - low[k]
        for k in range(space)
    ]
    slide = slide_of(dy, w, steps, low, high, gaps)
    results: list[Term | None] = [None] * 3
    if output_mask[0]:
        results[0] = (dy.convolve if transposed else dy.convolve_transposed)(w, None, slide, groups)
    if output_mask[1] and not all(isinstance(size, int) for size in small.shape[2:]):
        none = [0] * x.rank
        padded = large.widened().padded(
            large.widened().number(0), [0, 0, *low], [0, 0, *high], none
        )
        results[1] = slopes_by_taps(padded, small.widened(), w.shape, steps, gaps)
    elif output_mask[1]:
        # The batch takes the place of the channels, and the smaller image that of the filter.
        batch, channels, *image = large.shape
        grouped = large.reshape([batch, groups, channels // groups, *image])
        swapped = grouped.transpose([2, 1, 0, *range(3, space + 3)]).reshape(
            [channels // groups, groups * batch, *image]
        )
        slide = slide_of(swapped, small, gaps, low, high, steps)
        results[1] = swapped.convolve(small.move_axis(0, 1), None, slide, groups).move_axis(0, 1)
    if output_mask[2]:
        results[2] = dy.widened().reduce([0, *range(2, dy.rank)], "add")
    return results


def scaled_and_shifted(
    x: Term, scale: Term | None, shift: Term | None, axes: Sequence[int]
) -> Term:
    x = x if scale is None else x * scale.to(x.element).broadcast(x.shape, axes)
    return x if shift is None else x + shift.to(x.element).broadcast(x.shape, axes)


@translates("native_layer_norm")
def layer_norm(
    at: Site,
    x: Term,
    normalized_shape: Sequence[Dim],
    weight: Term | None,
    bias: Term | None,
    eps: float,
) -> list[Term]:
    axes = range(x.rank - len(normalized_shape), x.rank)
    y, *statistics = x.widened().standardize(axes, eps)
    shape = [*x.shape[: axes[0]], *[1] * len(axes)]
    return [scaled_and_shifted(y, weight, bias, axes), *(s.reshape(shape) for s in statistics)]


@translates("native_group_norm")
def group_norm(
    at: Site,
    x: Term,
    weight: Term | None,
    bias: Term | None,
    batch: Dim,
    channels: Dim,
    pixels: Dim,
    group: int,
    eps: float,
) -> list[Term]:
    grouped = x.widened().reshape([x.shape[0], group, x.shape[1] // group, *x.shape[2:]])
    y, *statistics = grouped.standardize(range(2, grouped.rank), eps)
    return [scaled_and_shifted(y.reshape(x.shape), weight, bias, [1]), *statistics]


@translates("_native_batch_norm_legit_no_training")
def batch_norm(
    at: Site,
    x: Term,
    weight: Term | None,
    bias: Term | None,
    mean: Term,
    variance: Term,
    momentum: float,
    eps: float,
) -> list[Term]:
    x = x.widened()
    root = (variance.to(x.element) + eps).apply("sqrt")
    factor = (1 if weight is None else weight.to(x.element)) / root
    centred = x - mean.to(x.element).broadcast(x.shape, [1])
    nothing = at.term(0).broadcast_to([0])
    return [scaled_and_shifted(centred, factor, bias, [1]), nothing, nothing]


class Attention:
    """Its arrays are [batch, heads, rows, columns]. A group of heads may share its keys."""

    def __init__(
        self, at: Site, q: Term, k: Term, is_causal: bool, mask: Term | None, scale: float | None
    ) -> None:
        self._heads = k.shape[1]
        self.scale = 1 / math.sqrt(int(q.shape[3])) if scale is None else scale
        scores = self.product("bhgqe,bhke->bhgqk", q, k) * self.scale
        if mask is not None:
            scores = scores + mask.to(scores.element)
        if is_causal:
            is_seen = at.iota(scores.shape[2:], 1) <= at.iota(scores.shape[2:], 0)
            scores = is_seen.select(scores, -math.inf)
        self.scores = scores

    def grouped(self, x: Term) -> Term:
        return x.widened().reshape(
            [x.shape[0], self._heads, x.shape[1] // self._heads, *x.shape[2:]]
        )

    def product(self, equation: str, x: Term, shared: Term) -> Term:
        """Of each head of `x` with the one that its group shares."""
        if x.shape[1] == self._heads:
            return einsum(equation.replace("g", ""), [x.widened(), shared.widened()])
        y = einsum(equation, [self.grouped(x), shared.widened()])
        return y.reshape([*x.shape[:2], *y.shape[3:]])

    def over_queries(self, x: Term, y: Term) -> Term:
        return einsum("bhgqk,bhgqe->bhke", [self.grouped(x), self.grouped(y)])


@translates("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    at: Site,
    q: Term,
    k: Term,
    v: Term,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Term | None = None,
    scale: float | None = None,
) -> list[Term]:
    refuse_if(dropout_p, "dropout")
    heads = Attention(at, q, k, is_causal, attn_mask, scale)
    scores, best = heads.scores, heads.scores.reduce([3], "maximum")
    y = heads.product("bhgqk,bhke->bhgqe", scores.softmax([3]), v)
    total = (scores - best.spread(scores, [3])).apply("exponential").reduce([3], "add")
    log_total = best + total.apply("log")
    if attn_mask is None:
        return [y, log_total]
    # A query that sees no key gives zeros. A mask is far smaller than the scores.
    is_blind = (
        best if is_causal else attn_mask.reduce([attn_mask.rank - 1], "maximum")
    ) == -math.inf
    return [is_blind.unsqueeze(-1).select(0, y), is_blind.select(0, log_total)]


@translates("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    at: Site,
    dy: Term,
    q: Term,
    k: Term,
    v: Term,
    y: Term,
    log_total: Term,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Term | None = None,
    scale: float | None = None,
) -> list[Term]:
    refuse_if(dropout_p, "dropout")
    heads = Attention(at, q, k, is_causal, attn_mask, scale)
    weights = (heads.scores - log_total.unsqueeze(3)).apply("exponential")
    common = (dy.widened() * y.widened()).reduce([3], "add").unsqueeze(3)
    slopes = weights * (heads.product("bhgqe,bhke->bhgqk", dy, v) - common)
    return [
        heads.product("bhgqk,bhke->bhgqe", slopes, k) * heads.scale,
        heads.over_queries(slopes, q) * heads.scale,
        heads.over_queries(weights, dy),
    ]


@translates("_safe_softmax")
def safe_softmax(at: Site, x: Term, dim: int, dtype: object = None) -> Term:
    x, axes = at.term(x).widened(), axes_of(x, dim)
    return (x.reduce(axes, "maximum").spread(x, axes) == -math.inf).select(0, x.softmax(axes))
