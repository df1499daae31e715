"""Has isoform compile the calls of jax.jit that bear its mark.

JAX keeps the name of a jitted function through every transformation. So the mark is in the name,
and all that is added to JAX is how a call with that name is lowered for the CPU.
"""

import contextvars
import functools
import os
import re
import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import jax
from jax._src import config  # JAX has no public way to these two.
from jax._src.pjit import _pjit_lowering
from jax.extend.core.primitives import jit_p
from jax.interpreters import mlir

from . import _isoform
from ._isoform import Error
from ._jax_pieces import TARGET, Apart, Cutter
from ._options import Options


class Settings(NamedTuple):
    options: Options
    fallback: bool


_settings: list[Settings] = []
# Those of the function that is being lowered for isoform, and not for XLA.
_reading: contextvars.ContextVar[Settings | None] = contextvars.ContextVar("reading", default=None)


def marked(name: str, settings: Settings) -> str:
    if settings not in _settings:
        _settings.append(settings)
    return f"isoform<{_settings.index(settings)}>{name}"


def settings_of(name: str) -> Settings | None:
    mark = re.search(r"isoform<(\d+)>", name)
    return _settings[int(mark[1])] if mark else None


def is_ours(equation: Any) -> bool:
    return equation.primitive is jit_p and settings_of(equation.params["name"]) is not None


def lowered_for_isoform(settings: Settings, traced: Any) -> Any:
    token = _reading.set(settings)
    try:
        return traced.lower(lowering_platforms=("cpu",))
    finally:
        _reading.reset(token)


def cause_in(refusal: str) -> str:
    """Without its place in a text that the user never sees."""
    return refusal.splitlines()[0].rpartition("error: ")[2]


def depth_of_user() -> int:
    """As a stacklevel of the caller's: the first frame outside isoform and JAX."""
    ours = os.path.dirname(__file__) + os.sep, os.path.dirname(jax.__file__) + os.sep
    files = [frame.filename for frame in reversed(traceback.extract_stack())]
    return next((k for k, file in enumerate(files) if not file.startswith(ours)), 1)


def report(left: dict[str, str], name: str, settings: Settings) -> None:
    causes = "".join(f"\n  {what}: {cause_in(why)}" for what, why in left.items())
    if not settings.fallback:
        raise Error(f"isoform cannot compile all of {name!r}, and fallback is False:{causes}")
    warnings.warn(f"isoform leaves part of {name!r} to XLA:{causes}", stacklevel=depth_of_user())


def lower_call(context: Any, *arguments: Any, **parameters: Any) -> Any:
    settings, reading = settings_of(parameters["name"]), _reading.get()
    if settings is None or settings == reading:
        return _pjit_lowering(context, *arguments, **parameters)
    if reading is not None:
        raise Apart("a function with options of its own is called within this one")
    name = parameters["name"].partition(">")[2]
    if context.module_context.lowering_parameters.for_export:
        report({"everything": "an export cannot hold a kernel"}, name, settings)
        return _pjit_lowering(context, *arguments, **parameters)

    def lower(function: Callable[..., Any], specs: Iterable[Any]) -> Any:
        return lowered_for_isoform(settings, jax.jit(function, keep_unused=True).trace(*specs))

    cutter = Cutter(settings.options, lower, is_ours)
    whole = functools.partial(
        cutter.evaluate, parameters["jaxpr"], donated=parameters["donated_invars"]
    )
    with config._check_vma(False):  # A kernel knows nothing of what varies under shard_map.
        results = mlir.lower_fun(whole, multiple_results=True)(context, *arguments)
    for ticket in cutter.tickets:
        context.module_context.add_keepalive(ticket)
    if cutter.left:
        report(cutter.left, name, settings)
    return results


_type_id, _type_info = _isoform.xla_state()
jax.ffi.register_ffi_type(TARGET, {"type_id": _type_id, "type_info": _type_info}, platform="cpu")
_stages = dict.fromkeys(("instantiate", "execute"), _isoform.xla_handler())
jax.ffi.register_ffi_target(TARGET, _stages, platform="cpu")
mlir.register_lowering(jit_p, lower_call, platform="cpu", cacheable=False)
