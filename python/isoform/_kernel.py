"""Compiled programs."""

import json
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from . import _isoform
from ._arrays import (
    Array,
    Parameter,
    dense_arguments,
    first_overlap,
    in_order,
    parameters,
    require_type,
    view,
)
from ._isoform import Error
from ._options import Options
from ._source import Source

__all__ = ["Kernel", "Parameter", "ShapeSpecializingKernel", "compile_program", "kernel_for"]

QUIET_SECONDS = 0.5  # A compile that is over sooner shows no progress.


class Kernel:
    """A compiled program. It may be called from many threads, after a fork, and it pickles."""

    _defaults: "Defaults | None" = None

    def __init__(self, native: _isoform.Kernel) -> None:
        self._native = native

    def __call__(self, /, *arguments: Any, out: Any = None, **named: Any) -> Any:
        """Returns one array, or a tuple for several results. `out` takes the caller's arrays."""
        if out is None and not named:
            results = self._native.call(arguments)
            if results is not NotImplemented:
                return results
        if self._defaults and (other := self._defaults.kernel_taking(named)):
            return other(*arguments, out=out, **named)
        arrays = dense_arguments(self.arguments, in_order(self.arguments, arguments, named))
        if out is not None:
            return self._call_into(arrays, out)
        own = self._native.overwritten_arguments()
        return self._native.call(
            tuple(
                a.copy() if k in own and not a.flags.writeable else a for k, a in enumerate(arrays)
            )
        )

    def seed(self, seed: int) -> None:
        """Makes random ops draw the sequence of this seed from now on, and not fresh noise."""
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
            raise Error(f"a seed is a whole number from 0 to 2**64 - 1, not {seed!r}")
        self._seed(int(seed))
        if self._defaults:
            self._defaults.seed(int(seed))

    def _seed(self, seed: int) -> None:
        self._native.seed(seed)

    @cached_property
    def arguments(self) -> list[Parameter]:
        return parameters(self._native.arguments())

    @property
    def results(self) -> list[Parameter]:
        return parameters(self._native.results())

    @property
    def report(self) -> dict[str, Any]:
        """What the optimizer did: the same as `--report` writes."""
        return dict(json.loads(self._native.report()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize, (self._native.serialize(),)

    def __repr__(self) -> str:
        return f"<isoform.Kernel({', '.join(p.name for p in self.arguments)})>"

    def _call_into(self, arrays: tuple[Array, ...], out: Any) -> Any:
        given = tuple(out) if isinstance(out, tuple | list) else (out,)
        expected = parameters(self._native.result_types(list(arrays)))
        if len(given) != len(expected):
            raise Error(f"out must hold {len(expected)} arrays, not {len(given)}")
        targets: list[Array] = []
        for k, (value, result) in enumerate(zip(given, expected, strict=True)):
            if not isinstance(value, np.ndarray) and not hasattr(value, "__dlpack__"):
                raise Error(f"out[{k}] must be an array, not {type(value).__name__}")
            target = require_type(view(value), f"out[{k}]", result)
            if not target.flags.writeable:
                raise Error(f"out[{k}] is read-only")
            targets.append(target)

        if self._native.call_into(arrays, tuple(targets)) is NotImplemented:
            if (position := first_overlap(targets)) is not None:
                raise Error(f"out[{position}] overlaps another result")
            results = tuple(np.empty(target.shape, target.dtype) for target in targets)
            self._native.call_into(arrays, results)
            for target, values in zip(targets, results, strict=True):
                target[...] = values
        return given[0] if len(given) == 1 else given


def _deserialize(data: bytes) -> Kernel:
    return Kernel(_isoform.Kernel.deserialize(data))


def compile_program(program: _isoform.Program, options: Options) -> Kernel:
    start, shown = time.monotonic(), False

    def show(stage: str) -> None:
        nonlocal shown
        if time.monotonic() - start > QUIET_SECONDS:
            shown = True
            print(f"\r\x1b[Kisoform: {stage}", end="", file=sys.stderr, flush=True)

    try:
        return Kernel(
            program.compile(options, show if sys.stderr and sys.stderr.isatty() else None)
        )
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class ShapeSpecializingKernel(Kernel):
    """A model with open sizes, and a kernel for each class of them that it is called with."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        self._model = source.bound()
        self._defaults = Defaults.of(source, options)
        self._compile = lambda program: compile_program(program, options)._native

    def __call__(self, /, *arguments: Any, out: Any = None, **named: Any) -> Any:
        if out is None and not named:
            results = self._model.call(arguments, self._compile)
            if results is not NotImplemented:
                return results
        if self._defaults and (other := self._defaults.kernel_taking(named)):
            return other(*arguments, out=out, **named)
        arrays = self._source.dense_inputs(in_order(self.arguments, arguments, named))
        native, last_arguments = self._model.last_stage(arrays, self._compile)
        return Kernel(native)(*last_arguments, out=out)

    def taking(self, defaulted: Iterable[str]) -> Kernel:
        """The kernel that has these inputs as arguments too, and not as weights."""
        return (self._defaults and self._defaults.kernel_taking(defaulted)) or self

    def _seed(self, seed: int) -> None:
        self._model.seed(seed)

    @cached_property
    def arguments(self) -> list[Parameter]:
        return self._source.open_inputs

    @property
    def results(self) -> list[Parameter]:
        return self._latest_kernel().results

    @property
    def report(self) -> dict[str, Any]:
        """That of the latest call's kernel."""
        return self._latest_kernel().report

    def __reduce__(self) -> tuple[Any, ...]:
        variants = [(stage, Kernel(native)) for stage, native in self._model.variants()]
        return ShapeSpecializingKernel, (self._source, self._options), {"variants": variants}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for stage, kernel in state["variants"] if "variants" in state else self._first(state):
            self._model.add(stage, kernel._native)

    def _first(self, state: dict[str, Any]) -> Iterator[tuple[bytes, Kernel]]:
        """Of the first pickles. A kernel with the value of an argument compiled in is made anew."""
        for kernel in sorted(state["_kernels"].values(), key=lambda k: k is state.get("_latest")):
            if len(kernel.arguments) == len(self.arguments):
                yield b"", kernel

    def _latest_kernel(self) -> Kernel:
        if not (variants := self._model.variants()):
            raise Error("nothing is compiled yet: call the kernel, or pass shapes= to compile")
        return Kernel(variants[-1][1])


class Defaults:
    """The inputs of an ONNX model that are weights, until a call names them."""

    def __init__(self, source: Source, options: Options, names: set[str]) -> None:
        self._source, self._options, self._names = source, options, names
        self._kernels: dict[tuple[str, ...], Kernel] = {}
        self._seed: int | None = None

    @staticmethod
    def of(source: Source, options: Options) -> "Defaults | None":
        names = set(source.model.defaulted_inputs()) - set(source.constants)
        return Defaults(source, options, names) if names else None

    def kernel_taking(self, named: Iterable[str]) -> Kernel | None:
        if not (names := tuple(sorted(self._names.intersection(named)))):
            return None
        if names not in self._kernels:
            kernel = ShapeSpecializingKernel(self._source.overriding(names), self._options)
            if self._seed is not None:
                kernel.seed(self._seed)
            self._kernels.setdefault(names, kernel)
        return self._kernels[names]

    def seed(self, seed: int) -> None:
        self._seed = seed
        for kernel in list(self._kernels.values()):
            kernel.seed(seed)


def kernel_for(source: Source, options: Options) -> Kernel:
    """Compiles now if the sizes are settled, and otherwise as calls settle them."""
    if (program := source.settled_program()) is None:
        return ShapeSpecializingKernel(source, options)
    kernel = compile_program(program, options)
    kernel._defaults = Defaults.of(source, options)
    return kernel
