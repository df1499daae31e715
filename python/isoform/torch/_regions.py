"""Cuts a graph into regions for isoform, and the ops that PyTorch runs between them."""

import enum
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ._layout import Layout
from ._reading import tensors_in, why_unreadable
from ._symbols import expression, leaves, may_be_negative

aten = torch.ops.aten
Node = Any

ALLOCATIONS = aten.empty, aten.empty_strided, aten.empty_permuted
# They compute nothing, so nobody need be told that PyTorch has them.
BOOKKEEPING = (
    *(aten.sym_size, aten.sym_stride, aten.sym_numel, aten.sym_storage_offset),
    *(aten._assert_scalar, aten._assert_tensor_metadata, aten.sym_constrain_range_for_size),
    aten._local_scalar_dense,
)


class Role(enum.Enum):
    COMPILED = enum.auto()  # In one region.
    FREE = enum.auto()  # A view or an allocation: made wherever it is needed.
    SIZE = enum.auto()  # Likewise, and a region works it out from the graph's own sizes.
    OUTSIDE = enum.auto()


@dataclass
class Region:
    nodes: list[Node] = field(default_factory=list)  # In order, with the free ones that they need.
    inputs: list[Node] = field(default_factory=list)
    scalars: set[Node] = field(default_factory=set)  # The inputs that are numbers, and no sizes.
    sizes: list[Any] = field(default_factory=list)  # Expressions whose values follow the inputs.
    outputs: list[Node] = field(default_factory=list)
    updates: list[Node] = field(default_factory=list)  # Copies into inputs.
    frozen: set[Node] = field(default_factory=set)


def is_random(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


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
        return may_be_negative(traced) or only_meets_elements(node)
    return isinstance(traced, torch.SymFloat | torch.SymBool | float | bool)


class Partition:
    def __init__(self, module: Any, is_frozen: Callable[[Node], bool]) -> None:
        self._graph, self._is_frozen = module.graph, is_frozen
        self.left: dict[str, str] = {}
        self._roles: dict[Node, Role] = {}
        # An op that is compiled runs in the region with its number, and any other just before it.
        self._stages: dict[Node, int] = {}
        self._sizes: dict[Any, tuple[Node, int | None]] = {}  # Where each is given.
        self._scalars: set[Node] = set()
        for node in self._graph.find_nodes(op="placeholder"):
            if not is_scalar(node):
                self._note_sizes(node)
        for node in self._graph.nodes:
            self._roles[node] = self._role_of(node)
            if not self._is_size(node) and is_scalar(node):
                self._scalars.add(node)
        self._assign_stages()

    def graph(self, launcher: Callable[[Region], Callable[..., Any]]) -> Any:
        """The same graph with a call for each region."""
        graph, regions = torch.fx.Graph(), self._regions()
        copies: dict[Node, Node] = {}

        def copy(node: Node) -> Node:
            if node not in copies:
                copies[node] = graph.node_copy(node, copy)
            return copies[node]

        def size(formula: Any) -> Node:
            node, axis = self._sizes[formula]
            return copy(node) if axis is None else graph.call_method("size", (copy(node), axis))

        for stage in range(max(self._stages.values()) + 1):
            for node, role in self._roles.items():
                if role is Role.OUTSIDE and self._stages[node] == stage and node.op != "output":
                    copy(node)
            region = regions.get(stage)
            if region and (region.outputs or region.updates):
                arguments = (*map(copy, region.inputs), *map(size, region.sizes))
                call = graph.call_function(launcher(region), arguments)
                for k, node in enumerate(region.outputs):
                    copies[node] = graph.call_function(operator.getitem, (call, k))
                copies.update({update: copy(update.args[0]) for update in region.updates})
        copy(self._graph.output_node())
        return graph

    def _note_sizes(self, node: Node) -> None:
        traced = node.meta.get("val")
        given = enumerate(traced.shape) if isinstance(traced, torch.Tensor) else [(None, traced)]
        for axis, size in given:
            if isinstance(size, torch.SymInt):
                self._sizes.setdefault(expression(size), (node, axis))

    def _is_size(self, node: Node) -> bool:
        """An integer that follows from the graph's own sizes."""
        traced = node.meta.get("val")
        if not isinstance(traced, torch.SymInt | int) or isinstance(traced, bool):
            return False
        return all(leaf in self._sizes for leaf in leaves(expression(traced), self._sizes))

    def _role_of(self, node: Node) -> Role:
        if node.op != "call_function":
            return Role.OUTSIDE
        if self._is_size(node):
            return Role.SIZE
        if isinstance(node.meta.get("val"), torch.SymInt):
            return Role.OUTSIDE
        if node.target is operator.getitem:
            return self._roles[node.args[0]]
        packet, tensors = getattr(node.target, "overloadpacket", None), tensors_in(node)
        # Random numbers come from PyTorch's generator, so that they are those of eager mode.
        is_drawn = is_random(node) and "attention" not in str(node.target)
        if not tensors or is_drawn or packet in BOOKKEEPING or not all(t.is_cpu for t in tensors):
            return Role.OUTSIDE
        if node.target is aten.copy_.default:
            target = node.args[0]
            is_plain = target.op == "placeholder" and not Layout(target.meta["val"], True).has_gaps
            return (
                Role.COMPILED
                if is_plain and not why_unreadable(node, self._scalars)
                else Role.OUTSIDE
            )
        why, is_free = why_unreadable(node, self._scalars), is_view(node) or packet in ALLOCATIONS
        if why and not is_free:
            self.left.setdefault(str(node.target), why)
        return Role.OUTSIDE if why else Role.FREE if is_free else Role.COMPILED

    def _assign_stages(self) -> None:
        """Each op runs as early as it can, but those of PyTorch keep their order."""
        stored: dict[Node, int] = {}  # The first stage at which PyTorch can have each value.
        outside = compiled = first = 0
        for node, role in self._roles.items():
            inputs = node.all_input_nodes
            ready = max((self._stages[each] for each in inputs), default=0)
            stored[node] = max((stored[each] for each in inputs), default=0)
            if role is Role.OUTSIDE and node.op == "call_function":
                outside = max(outside, stored[node], compiled + 1 if writes(node) else 0)
                first = outside if writes(node) else first
                ready = stored[node] = outside
            elif role is Role.COMPILED:
                ready = max(ready, first, *([outside, compiled] if writes(node) else []))
                compiled, stored[node] = max(compiled, ready), ready + 1
            self._stages[node] = 0 if role is Role.SIZE else ready

    def _sources(self, node: Node, is_inside: bool) -> Iterator[Node]:
        """What it reads, and what the free ones among those read."""
        for each in node.all_input_nodes:
            role = self._roles[each]
            if role is Role.FREE or (role is Role.SIZE and not is_inside):
                yield from self._sources(each, is_inside)
            yield each

    def _regions(self) -> dict[int, Region]:
        members: dict[int, set[Node]] = {}
        shared: set[Node] = set()
        for node, role in self._roles.items():
            if role is Role.OUTSIDE:
                shared.update(self._sources(node, is_inside=False))
            elif role is Role.COMPILED:
                stage, sources = self._stages[node], [*self._sources(node, is_inside=True)]
                members.setdefault(stage, set()).update([node, *sources])
                shared.update(each for each in sources if self._stages[each] < stage)
        return {stage: self._region(stage, nodes, shared) for stage, nodes in members.items()}

    def _region(self, stage: int, members: set[Node], shared: set[Node]) -> Region:
        region, formulas = Region(), []
        for node in sorted(members):
            role = self._roles[node]
            if self._is_size(node):
                formulas.append(expression(node.meta["val"]))
            elif role is Role.OUTSIDE or (role is Role.COMPILED and self._stages[node] < stage):
                region.inputs.append(node)
            else:
                region.nodes.append(node)
                if writes(node):
                    region.updates.append(node)
                elif role is Role.COMPILED and node in shared:
                    region.outputs.append(node)
        tensors = [n for n in region.inputs if isinstance(n.meta["val"], torch.Tensor)]
        region.scalars = self._scalars.intersection(region.inputs)
        region.frozen = {node for node in tensors if self._never_changes(node)}
        given: set[Any] = set()
        for layout in (Layout(node.meta["val"]) for node in tensors):
            given.update(layout.shape)
        needed = (leaf for formula in formulas for leaf in leaves(formula, self._sizes))
        region.sizes = [leaf for leaf in dict.fromkeys(needed) if leaf not in given]
        return region

    def _never_changes(self, node: Node) -> bool:
        if not Layout(node.meta["val"]).is_fixed:
            return False
        if node.op == "get_attr":
            return all(user.target is aten.lift_fresh_copy.default for user in node.users)
        is_written = any(writes(user) and user.args[0] is node for user in node.users)
        return node.op == "placeholder" and not is_written and self._is_frozen(node)
