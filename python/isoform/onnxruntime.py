"""Stands where ONNX Runtime's Python package does: `from isoform import onnxruntime`."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._isoform import Error
from ._kernel import ShapeSpecializingKernel
from ._options import make_options
from ._source import Source

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
    "set_seed",
]

CPU = "CPUExecutionProvider"
NO_VERSION = 2**63 - 1  # What ONNX Runtime reports for a model without one.
# They tune how ONNX Runtime waits, allocates or avoids saturation, and none could change a result.
IDLE_ENTRIES = {
    "session.dynamic_block_base",
    "session.force_spinning_stop",
    "session.inter_op.allow_spinning",
    "session.intra_op.allow_spinning",
    "session.use_env_allocators",
    "session.x64quantprecision",
}

_seed: int | None = None


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Settings:
    """Only the settings that the class declares can be set."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in type(self).__annotations__:
            raise Error(f"{type(self).__name__}.{name} is not supported")
        super().__setattr__(name, value)


@dataclass
class SessionOptions(_Settings):
    """Those after the first two concern ONNX Runtime's own memory, order of work and logs."""

    intra_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False  # A session refuses these two, unless they are left so.
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key not in IDLE_ENTRIES:
            raise Error(f"the session's config entry {key!r} is not supported")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        if key not in self._entries:
            raise Error(f"the options have no config entry {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size


@dataclass
class RunOptions(_Settings):
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    def add_run_config_entry(self, key: str, value: str) -> None:
        if key != "memory.enable_memory_arena_shrinkage":  # There is no arena.
            raise Error(f"the run's config entry {key!r} is not supported")


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it. An open size is its name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def get_available_providers() -> list[str]:
    return [CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """isoform logs nothing, at any severity."""


def disable_telemetry_events() -> None:
    """isoform sends none."""


def set_seed(seed: int) -> None:
    """Seeds the random ops of each session that is made from now on."""
    global _seed
    _seed = seed


def check_providers(providers: Sequence[Any] | None, options: Sequence[Any] | None) -> None:
    """As in ONNX Runtime, the list is one of preferences, so it need only have the CPU in it."""
    if not providers:
        return
    named = [p if isinstance(p, tuple) else (p, {}) for p in providers]
    if options:
        named = [(name, given) for (name, _), given in zip(named, options, strict=False)]
    settings: dict[str, Any] = dict(named)
    if CPU not in settings:
        raise Error(f"the provider {named[0][0]!r} is not supported: isoform has only {CPU!r}")
    for key in settings[CPU] or ():
        if key not in ("arena_extend_strategy", "use_arena"):
            raise Error(f"the provider option {key!r} is not supported")


class InferenceSession:
    """A model that is compiled as its calls need it."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **others: Any,
    ) -> None:
        if others:
            raise Error(f"the argument {next(iter(others))!r} is not supported")
        self._options = options = sess_options or SessionOptions()
        if not isinstance(options, SessionOptions):
            raise Error("sess_options must be an isoform.onnxruntime.SessionOptions")
        for name in ("enable_profiling", "optimized_model_filepath"):
            if getattr(options, name):
                raise Error(f"SessionOptions.{name} is not supported")
        check_providers(providers, provider_options)

        model = Source(path_or_bytes, None, None).model
        self._declared = model.metadata()
        if not self._declared["outputs"]:
            raise Error("a session needs an ONNX model that has outputs")
        symbols = {size for *_, shape in self._declared["inputs"] for size in shape or ()}
        self._sizes = {name: size for name, size in options._sizes.items() if name in symbols}
        is_as_written = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
        self.kernel = ShapeSpecializingKernel(
            Source(model, None, self._sizes),
            make_options(threads=options.intra_op_num_threads or None, optimize=not is_as_written),
        )
        self._inputs = [argument.name for argument in self.kernel.arguments]
        self._defaulted = model.defaulted_inputs()
        self._positions = {name: k for k, (name, *_) in enumerate(self._declared["outputs"])}
        if _seed is not None:
            self.kernel.seed(_seed)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        if run_options is not None and not isinstance(run_options, RunOptions):
            raise Error("run_options must be an isoform.onnxruntime.RunOptions")
        if missing := [name for name in self._inputs if name not in input_feed]:
            raise Error(f"the feed lacks the inputs {missing}")
        others = input_feed.keys() - self._inputs if len(input_feed) > len(self._inputs) else ()
        if unknown := [name for name in others if name not in self._defaulted]:
            raise Error(f"the model has no input named {unknown[0]!r}")
        if unknown := [name for name in output_names or () if name not in self._positions]:
            raise Error(f"the model has no output named {unknown[0]!r}")
        if others:  # Not by keyword, since an input may be named `out`.
            kernel = self.kernel.taking(others)
            results = kernel(*[input_feed[argument.name] for argument in kernel.arguments])
        else:
            results = self.kernel(*[input_feed[name] for name in self._inputs])
        listed = list(results) if isinstance(results, tuple) else [results]
        return [listed[self._positions[name]] for name in output_names] if output_names else listed

    def get_inputs(self) -> list[NodeArg]:
        return [a for a in self._described("inputs") if a.name not in self._defaulted]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [a for a in self._described("inputs") if a.name in self._defaulted]

    def get_outputs(self) -> list[NodeArg]:
        return self._described("outputs")

    def get_modelmeta(self) -> ModelMetadata:
        fields = {name: self._declared[name] for name in ModelMetadata.__annotations__}
        if fields["version"] is None:
            fields["version"] = NO_VERSION
        return ModelMetadata(**fields)

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        check_providers(providers, provider_options)

    def _described(self, side: str) -> list[NodeArg]:
        def size_of(size: int | str) -> int | str | None:
            return self._sizes.get(size, size or None) if isinstance(size, str) else size

        return [
            NodeArg(name, f"tensor({element})", [size_of(size) for size in shape or ()])
            for name, element, shape in self._declared[side]
        ]
