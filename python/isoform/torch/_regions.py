"""Cuts a graph into regions for isoform, and the ops that PyTorch runs between them."""

import enum
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ._layout import Layout
from ._nodes import (
    Node,
    base_of,
    draws_noise,
    is_allocation,
    is_bookkeeping,
    is_scalar,
    is_view,
    writes,
)
from ._reading import tensors_in, why_unreadable
from ._symbols import expression, leaves

aten = torch.ops.aten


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
        tensors = tensors_in(node)
        is_here = bool(tensors) and all(tensor.is_cpu for tensor in tensors)
        # Random numbers come from PyTorch's generator, so that they are those of eager mode.
        if not is_here or draws_noise(node) or is_bookkeeping(node):
            return Role.OUTSIDE
        why, is_free = why_unreadable(node, self._scalars), is_view(node) or is_allocation(node)
        if node.target is aten.copy_.default:
            return Role.COMPILED if not why and self._may_donate(node.args[0]) else Role.OUTSIDE
        if why and not is_free:
            self.left.setdefault(str(node.target), why)
        return Role.OUTSIDE if why else Role.FREE if is_free else Role.COMPILED

    def _may_donate(self, node: Node) -> bool:
        """A view that PyTorch makes of it would be a second argument in the same memory."""
        if node.op != "placeholder" or Layout(node.meta["val"], is_written=True).has_gaps:
            return False
        outside = (each for each, role in self._roles.items() if role is Role.OUTSIDE)
        return not any(is_view(each) and base_of(each) is node for each in outside)

    def _assign_stages(self) -> None:
        """Each op runs as early as it can, but those of PyTorch keep their order."""
        in_memory: dict[Node, int] = {}  # The first stage at which PyTorch can have each value.
        last_outside = last_compiled = last_write = 0
        for node, role in self._roles.items():
            inputs = node.all_input_nodes
            stage = max((self._stages[each] for each in inputs), default=0)
            in_memory[node] = max((in_memory[each] for each in inputs), default=0)
            if role is Role.OUTSIDE and node.op == "call_function":
                stage = max(last_outside, in_memory[node], last_compiled + 1 if writes(node) else 0)
                last_outside = in_memory[node] = stage
                last_write = stage if writes(node) else last_write
            elif role is Role.COMPILED:
                after_reads = max(last_outside, last_compiled) if writes(node) else 0
                stage = max(stage, last_write, after_reads)
                last_compiled, in_memory[node] = max(last_compiled, stage), stage + 1
            self._stages[node] = 0 if role is Role.SIZE else stage

    def _sources(self, node: Node, is_inside: bool) -> Iterator[Node]:
        """What it reads, and what the free ones among those read."""
        for each in node.all_input_nodes:
            role = self._roles[each]
            if role is Role.FREE or (role is Role.SIZE and not is_inside):
                yield from self._sources(each, is_inside)
            yield each

    def _regions(self) -> dict[int, Region]:
        members: dict[int, set[Node]] = {}
        read_later: set[Node] = set()
        for node, role in self._roles.items():
            if role is Role.OUTSIDE:
                read_later.update(self._sources(node, is_inside=False))
            elif role is Role.COMPILED:
                stage, sources = self._stages[node], [*self._sources(node, is_inside=True)]
                members.setdefault(stage, set()).update([node, *sources])
                read_later.update(each for each in sources if self._stages[each] < stage)
        return {stage: self._region(stage, nodes, read_later) for stage, nodes in members.items()}

    def _region(self, stage: int, members: set[Node], read_later: set[Node]) -> Region:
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
                elif role is Role.COMPILED and node in read_later:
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
