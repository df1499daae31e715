"""JAX's Lowered and Exported, with the parameters of the user's function.

Their text leaves out the parameters that are not used. That of a Lowered may also start with the
arrays that the function closes over.
"""

import contextlib
import re
from typing import Any, NamedTuple

import numpy as np

from . import _isoform
from ._arrays import Parameter, dense

LEAST_DETACHED = 1024  # Elements of a constant that is worth keeping out of the text.


def is_key(value: Any) -> bool:
    import jax

    return bool(jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key))


def unused_parameter(name: str, aval: Any) -> Parameter:
    import jax

    if is_key(aval):
        aval = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(aval.shape, aval.dtype))
    dtype = bool if aval.dtype == jax.dtypes.float0 else aval.dtype
    shape = tuple(size if isinstance(size, int) else -1 for size in aval.shape)
    return Parameter(name, np.dtype(dtype), shape)


def read_module(module: Any, keeps_text: bool) -> _isoform.Model:
    """Large constants go beside the text, where MLIR can give them as arrays."""
    from jaxlib.mlir import ir

    arrays: dict[str, Any] = {}

    def detach(op: Any) -> Any:
        # It gives no bf16, and no complex numbers.
        with contextlib.suppress(TypeError, ValueError, BufferError):
            value: Any = op.attributes["value"] if op.name == "stablehlo.constant" else None
            is_dense = isinstance(value, ir.DenseElementsAttr)
            if is_dense and not value.is_splat and len(value) >= LEAST_DETACHED:
                array = dense(memoryview(value), "a constant")
                named = ir.Attribute.parse(f"dense_resource<w{len(arrays)}> : {value.type}")
                op.attributes["value"] = named
                arrays[re.split("[<>]", str(named))[1]] = array  # MLIR may have renamed it.
        return ir.WalkResult.ADVANCE

    with module.context:
        copy = module.operation.clone(ip=False).operation
        if not keeps_text:
            copy.walk(detach)
        text = copy.get_asm(enable_debug_info=True).encode()
    if arrays:
        return _isoform.Model.parse_with_resources(text, arrays)
    return _isoform.Model.parse(text)


class Export(NamedTuple):
    """What is needed of an Exported, in a form that pickles."""

    module: bytes
    ignored: dict[int, Parameter]

    @staticmethod
    def of(exported: Any) -> "Export":
        kept = set(exported.module_kept_var_idx)
        avals = enumerate(exported.in_avals)
        ignored = {k: unused_parameter("", aval) for k, aval in avals if k not in kept}
        return Export(exported.mlir_module_serialized, ignored)


def read_exported(export: Export, keeps_text: bool) -> _isoform.Model:
    from jax.extend.mlir import deserialize_portable_artifact
    from jax.interpreters.mlir import make_ir_context

    model = read_module(deserialize_portable_artifact(export.module, make_ir_context()), keeps_text)
    return model.with_signature({}, export.ignored) if export.ignored else model


def is_lowered(source: Any) -> bool:
    return hasattr(source, "compiler_ir")


def read_lowered(lowered: Any, keeps_text: bool) -> _isoform.Model:
    import jax

    lowering = lowered._lowering  # JAX has no public way to these.
    arguments = lowering.compile_args["all_args_info"]
    # These count the arrays that are closed over, which come first.
    avals, names = arguments.in_avals, arguments.debug_info.arg_names
    kept = set(lowering.compile_args["kept_var_idx"])
    closed_over = getattr(lowering, "const_args", ())
    first = len(closed_over)
    weights = [jax.random.key_data(a) if is_key(a) else a for a in closed_over]
    constants: dict[int | str, Any] = {
        position: dense(weights[k], "an array that the function closes over")
        for position, k in enumerate(sorted(kept))
        if k < first
    }
    ignored = {
        k - first: unused_parameter(names[k] if names else "", avals[k])
        for k in range(first, len(avals))
        if k not in kept
    }
    model = read_module(lowered.compiler_ir(), keeps_text)
    return model.with_signature(constants, ignored) if constants or ignored else model


def without_locations(text: str) -> str:
    """As `as_text` prints a Lowered. Its locations are read only for the report."""
    string = r'"[^"\\]*(?:\\.[^"\\]*)*"'
    group = r"\(\)"
    for _ in range(16):
        group = rf'\((?:{string}|[^()"]|{group})*\)'
    return re.sub(rf"({string})|^#loc\w* = loc.*\n?| loc{group}", r"\1", text, flags=re.MULTILINE)
