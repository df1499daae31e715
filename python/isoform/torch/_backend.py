"""From the graphs that Dynamo captures to those of ATen ops, forward and backward."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd

from .._isoform import Error
from .._options import make_options, require_choice
from ._decompositions import decompositions
from ._graph import Graph, Settings
from ._training import split


def settings_of(given: dict[str, Any]) -> Settings:
    compiling = [name for name in inspect.signature(make_options).parameters if name != "emit"]
    for name in given:
        require_choice("an option", name, "freeze", "fallback", *compiling)
    own = dict(given)
    freeze, fallback = own.pop("freeze", False), own.pop("fallback", True)
    return Settings(make_options(**own), bool(freeze), bool(fallback))


def is_module_state(placeholder: Any) -> bool:
    """A parameter or a buffer. Other tensors whose address is marked as static may still change."""
    source = getattr(placeholder, "_dynamo_source", None)
    name = getattr(source, "name", "")
    return isinstance(placeholder.meta.get("example_value"), torch.nn.Parameter) or any(
        store in name for store in ("._parameters[", "._buffers[")
    )


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str | None = None,  # Inductor's modes only say how long it should tune.
) -> Callable[..., Any]:
    settings = settings_of(options or {})
    if not isinstance(module, torch.fx.GraphModule):
        raise Error(f"the back end takes a graph from torch.compile, not {type(module).__name__}")
    state = [is_module_state(node) for node in module.graph.find_nodes(op="placeholder")]

    def is_frozen(placeholder: Any) -> bool:
        origin = placeholder.meta.get("desc")
        return settings.freeze and type(origin).__name__ == "PlainAOTInput" and state[origin.idx]

    def compiler(kind: str) -> Callable[..., Any]:
        return lambda aten, _: Graph(kind, aten, settings, is_frozen).boxed()

    compiled: Callable[..., Any] = aot_autograd(
        inference_compiler=compiler("inference"),
        fw_compiler=compiler("forward"),
        bw_compiler=compiler("backward"),
        partition_fn=split,
        decompositions=decompositions(),
        keep_inference_input_mutations=True,
    )(module, example_inputs)
    return compiled
