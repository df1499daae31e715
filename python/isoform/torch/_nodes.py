"""What kind of work a node of a graph is."""

import operator
from typing import Any

import torch

from ._symbols import could_be_size

aten = torch.ops.aten
Node = Any

ALLOCATIONS = aten.empty, aten.empty_strided, aten.empty_permuted, aten.new_empty_strided
BOOKKEEPING = (
    *(aten.sym_size, aten.sym_stride, aten.sym_numel, aten.sym_storage_offset),
    *(aten._assert_scalar, aten._assert_tensor_metadata, aten.sym_constrain_range_for_size),
    *(aten._assert_async, aten._local_scalar_dense),
)
# They are marked as random for a dropout, which their translations refuse.
ATTENTIONS = (
    aten._scaled_dot_product_flash_attention_for_cpu,
    aten._scaled_dot_product_flash_attention_for_cpu_backward,
)
CHECKPOINTED_DRAWS = (
    torch._prims.rng_prims.run_and_save_rng_state,
    torch._prims.rng_prims.run_with_rng_state,
)


def packet_of(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def is_bookkeeping(node: Node) -> bool:
    """It computes nothing, so nobody need be told that PyTorch has it."""
    return packet_of(node) in BOOKKEEPING


def is_allocation(node: Node) -> bool:
    return packet_of(node) in ALLOCATIONS


def draws_noise(node: Node) -> bool:
    is_marked = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return (is_marked and packet_of(node) not in ATTENTIONS) or node.target in CHECKPOINTED_DRAWS


def base_of(node: Node) -> Node:
    """The node whose memory this one shares."""
    is_part = node.target is operator.getitem and is_view(node.args[0])
    return base_of(node.args[0]) if is_part or is_view(node) else node


def is_view(node: Node) -> bool:
    return getattr(node.target, "is_view", False) or node.target is aten._unsafe_view.default


def writes(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def only_meets_elements(number: Node) -> bool:
    return all(
        only_meets_elements(user)
        if isinstance(user.meta.get("val"), torch.SymInt)
        else user.op == "output"
        or user.target is aten.scalar_tensor.default
        or torch.Tag.pointwise in getattr(user.target, "tags", ())
        for user in number.users
    )


def is_scalar(node: Node) -> bool:
    """A number that a kernel must take as data. An open size is neither negative nor huge."""
    traced = node.meta.get("val")
    if isinstance(traced, torch.SymInt):
        return not could_be_size(traced) or only_meets_elements(node)
    return isinstance(traced, torch.SymFloat | torch.SymBool | float | bool)
