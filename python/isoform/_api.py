"""The package's functions."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _isoform
from ._arrays import dense_arguments, in_order, parameters
from ._cost import Cost, as_number
from ._jax_source import is_lowered, without_locations
from ._kernel import Kernel, kernel_for
from ._options import Emit, Extract, Numerics, PathLike, make_options, thread_count
from ._source import Source


def compile(
    source: Any,
    *,
    constants: Mapping[Any, Any] | None = None,
    shapes: Mapping[Any, Any] | None = None,
    numerics: Numerics = "relaxed",
    rules: Iterable[PathLike] = (),
    threads: int | None = None,
    optimize: bool = True,
    cache: bool = True,
    allow_unproved_rules: bool = False,
    disabled_rules: Iterable[str] = (),
    extract: Extract = "fast",
    limits: dict[str, float] | None = None,
    assume_in_range: bool = False,
    cost: Cost | None = None,
    why: Iterable[str] = (),
    require_proved_kernels: bool = False,
    donate_argnums: int | str | Iterable[int | str] = (),
) -> Kernel:
    """Optimizes a program, proves each rewrite, and compiles it for this machine.

    `source` is a path, program text, an ONNX model or its bytes, or JAX's Lowered or Exported.
    `constants` maps an argument's position or name to an array that is fixed now; the kernel takes
    the other arguments, in order. `shapes` may give a symbolic dimension a size or a `range`;
    the others take any size. Each call overwrites the arguments in `donate_argnums` with results.
    `rules` are paths or texts of rule files, proved before use.
    `limits` may hold "nodes", "matches", "iterations" and "seconds". `assume_in_range` takes it on
    trust that regrouped sums neither overflow nor cancel, where each call would otherwise check.
    `cost` gives your own price for an `Op`. `why` names built-in rules of which the report is to
    say why they were not used, as it does of your own. `require_proved_kernels` makes it an error
    if the loops of a kernel are not proved.
    """
    options = make_options(
        require_proved_kernels=require_proved_kernels,
        numerics=numerics,
        rules=rules,
        allow_unproved_rules=allow_unproved_rules,
        disabled_rules=disabled_rules,
        optimize=optimize,
        extract=extract,
        limits=limits,
        assume_in_range=assume_in_range,
        threads=threads,
        cache=cache,
        cost=cost,
        why=why,
    )
    read = Source(source, constants, shapes, donate_argnums)
    return kernel_for(read, options)


@dataclass(frozen=True)
class Optimized:
    """A program for another compiler, and what was done to it."""

    text: str
    report: dict[str, Any] = field(repr=False)


def optimize(
    source: Any,
    *,
    constants: Mapping[Any, Any] | None = None,
    shapes: Mapping[Any, Any] | None = None,
    numerics: Numerics = "relaxed",
    rules: Iterable[PathLike] = (),
    emit: Emit = "stablehlo",
    optimize: bool = True,
    cache: bool = True,
    allow_unproved_rules: bool = False,
    disabled_rules: Iterable[str] = (),
    extract: Extract = "fast",
    limits: dict[str, float] | None = None,
    assume_in_range: bool = False,
    cost: Cost | None = None,
    why: Iterable[str] = (),
) -> Optimized:
    """The cheapest equal program, as MLIR text. The arguments are those of `compile`."""
    options = make_options(
        numerics=numerics,
        rules=rules,
        allow_unproved_rules=allow_unproved_rules,
        disabled_rules=disabled_rules,
        optimize=optimize,
        extract=extract,
        limits=limits,
        assume_in_range=assume_in_range,
        cache=cache,
        emit=emit,
        cost=cost,
        why=why,
    )
    read = Source(source, constants, shapes, keeps_text=True)
    program, report = read.program(is_module=True).optimize(options)
    text = program.text(emit)
    return Optimized(without_locations(text) if is_lowered(source) else text, json.loads(report))


def score(
    sources: Any,
    *,
    cost: Cost | None = None,
    measure: Callable[[str], float] | None = None,
    seconds: float = 1,
    constants: Mapping[Any, Any] | None = None,
    shapes: Mapping[Any, Any] | None = None,
    numerics: Numerics = "relaxed",
    rules: Iterable[PathLike] = (),
    emit: Emit = "stablehlo",
    threads: int | None = None,
    disabled_rules: Iterable[str] = (),
    limits: dict[str, float] | None = None,
    assume_in_range: bool = False,
) -> dict[str, Any]:
    """Times several forms of each program, and scores the built-in price and `cost` against them.

    `sources` is a program or a list of them, each timed for about `seconds`. `measure` takes the
    text of a form, in the dialect `emit`, and gives its seconds on hardware of your own.
    """
    options = make_options(
        numerics=numerics,
        rules=rules,
        disabled_rules=disabled_rules,
        limits=limits,
        assume_in_range=assume_in_range,
        threads=threads,
        emit=emit,
        cost=cost,
    )
    listed = sources if isinstance(sources, list | tuple) else [sources]
    programs = [Source(source, constants, shapes, keeps_text=True).program() for source in listed]
    timer = None if measure is None else lambda text: as_number(measure(text), "a measured time")
    return dict(json.loads(_isoform.score(programs, options, as_number(seconds, "seconds"), timer)))


def interpret(source: Any, /, *arguments: Any, **named: Any) -> Any:
    """Evaluates a program as written, slowly: the reference for what a kernel should give."""
    read = Source(source, None, None)
    arrays = read.dense_inputs(in_order(read.open_inputs, arguments, named))
    program = read.bound().program_for(arrays)
    expected = parameters(program.arguments())
    results = program.interpret(dense_arguments(expected, arrays))
    return results[0] if len(results) == 1 else tuple(results)


def load(library: PathLike, *, threads: int | None = None) -> Kernel:
    """Opens a shared library that `isoform compile` wrote."""
    return Kernel(_isoform.Kernel.load(os.fspath(library), thread_count(threads)))
