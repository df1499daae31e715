"""The ops that PyTorch spells in simpler ones before isoform sees them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from ._layout import Layout, inverse
from ._ops import TRANSLATIONS

aten = torch.ops.aten

FURTHER = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional
    _native_batch_norm_legit _native_batch_norm_legit_functional addmv batch_norm_backward
    dist gcd grid_sampler_2d linalg_vector_norm native_batch_norm narrow_copy permute_copy
    rrelu_with_noise_backward unbind_copy upsample_nearest2d_backward view_copy
"""


def dropout(x: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    """The mask is drawn in the order of memory, as in eager mode, but does not wait for `x`."""
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    if p == 1:
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    order = Layout(torch.empty_like(x), is_written=True).order
    noise = aten.bernoulli.p(torch.empty_like(x).permute(order), 1 - p).permute(inverse(order))
    return x * (noise / (1 - p)), noise != 0


def attention_layer(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Any, Any]:
    """The fast path of nn.MultiheadAttention. Its mask hides where it is not zero."""
    linear = torch.nn.functional.linear
    q, k, v = (
        linear(x, w, b).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for x, w, b in zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(2, 3) * (width // heads) ** -0.5
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == 1 and mask.dim() == 2 else mask
        scores = scores.masked_fill(hidden.bool(), -torch.inf)
    weights = scores.softmax(-1)
    y = linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return y, query.new_empty(0)
    return y, weights.mean(1) if average_attn_weights else weights


def encoder_layer(
    x: Any,
    width: int,
    heads: int,
    weight: Any,
    bias: Any,
    out_weight: Any,
    out_bias: Any,
    use_gelu: bool,
    norm_first: bool,
    epsilon: float,
    first_scale: Any,
    first_shift: Any,
    second_scale: Any,
    second_shift: Any,
    up_weight: Any,
    up_bias: Any,
    down_weight: Any,
    down_bias: Any,
    mask: Any = None,
    mask_type: int | None = None,
) -> Any:
    """The fast path of nn.TransformerEncoderLayer."""
    functional = torch.nn.functional

    def attend(x: Any) -> Any:
        projections = weight, bias, out_weight, out_bias
        return attention_layer(x, x, x, width, heads, *projections, mask, mask_type=mask_type)[0]

    def feed(x: Any) -> Any:
        activation = functional.gelu if use_gelu else functional.relu
        hidden = activation(functional.linear(x, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    blocks = (attend, first_scale, first_shift), (feed, second_scale, second_shift)
    for block, scale, shift in blocks:
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), scale, shift, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), scale, shift, epsilon)
    return x


def of_floats_only(spelling: Callable[..., Any]) -> Callable[..., Any]:
    """For spaced points, whose spellings round otherwise than eager mode before they truncate."""

    def spell(*arguments: Any, dtype: torch.dtype | None = None, **named: Any) -> Any:
        if dtype is not None and not dtype.is_floating_point:
            return NotImplemented
        return spelling(*arguments, dtype=dtype, **named)

    return spell


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = dict(core_aten_decompositions().items())
    table |= get_decompositions([getattr(aten, name) for name in FURTHER.split()])
    table |= {
        aten.native_dropout.default: dropout,
        aten._native_multi_head_attention.default: attention_layer,
        aten._transformer_encoder_layer_fwd.default: encoder_layer,
    }
    spaced = aten.linspace, aten.logspace
    return {
        op: of_floats_only(spelling) if op.overloadpacket in spaced else spelling
        for op, spelling in table.items()
        if op not in TRANSLATIONS and op.overloadpacket is not aten.bernoulli
    }
