"""Splits the joint graph of a training step into its forward and its backward pass."""

from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch.fx.node import map_arg

from ._nodes import Node, base_of

aten = torch.ops.aten


def split(joint: Any, inputs: Any, *, num_fwd_outputs: int, **rest: Any) -> tuple[Any, Any]:
    forward, backward = min_cut_rematerialization_partition(
        joint, inputs, num_fwd_outputs=num_fwd_outputs, **rest
    )
    save_copies_of_updated_inputs(forward.graph, num_fwd_outputs)
    forward.recompile()
    trace_redrawn_noise(backward.graph)
    return forward, backward


def save_copies_of_updated_inputs(graph: Any, first_saved: int) -> None:
    """PyTorch would save such an input itself, and take the gradients at its new value."""
    updates = graph.find_nodes(op="call_function", target=aten.copy_.default)
    updated, results = {update.args[0] for update in updates}, [*graph.output_node().args[0]]
    for k, saved in enumerate(results[first_saved:], first_saved):
        if base_of(saved) in updated:
            with graph.inserting_before(min(updates)):
                results[k] = graph.call_function(aten.clone.default, (saved,))
            results[k].meta["val"] = saved.meta["val"].clone()
    graph.output_node().args = (tuple(results),)


def trace_redrawn_noise(graph: Any) -> None:
    """Under a checkpoint, PyTorch adds these nodes without their types."""

    def traced(node: Node) -> Any:
        return node.meta["val"]

    redraw = torch._prims.rng_prims.run_with_rng_state
    for node in graph.find_nodes(op="call_function", target=redraw):
        arguments, keywords = map_arg((node.args[2:], node.kwargs), traced)
        with torch._guards.detect_fake_mode([each.meta.get("val") for each in graph.nodes]):
            node.meta["val"] = node.args[1](*arguments, **keywords)
