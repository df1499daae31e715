"""From whatever a caller passes to the dense arrays that kernels take."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._isoform import Error, bfloat16_from_dlpack, is_result

Array = NDArray[Any]


class Parameter(NamedTuple):
    """An argument or a result. A size that each call settles is -1."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def parameters(described: Sequence[Sequence[Any]]) -> list[Parameter]:
    return [Parameter(name, dtype, tuple(shape)) for name, dtype, shape in described]


def type_text(dtype: np.dtype[Any], shape: Sequence[int]) -> str:
    return f"{dtype}[{', '.join('?' if size < 0 else str(size) for size in shape)}]"


def view(value: Any) -> Array:
    """A NumPy array of the same memory, where there can be one."""
    if isinstance(value, np.ma.MaskedArray):
        raise Error("a masked array would lose its mask: pass array.filled(value)")
    if not isinstance(value, np.ndarray) and hasattr(value, "__dlpack__"):
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):
            with contextlib.suppress(BufferError, RuntimeError):  # It may still offer a copy.
                if (array := bfloat16_from_dlpack(value.__dlpack__())) is not None:
                    return array
    return np.asarray(value)


def extent(array: Array) -> tuple[int, int]:
    """The addresses of its first byte, and just past its last."""
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    start = array.ctypes.data + sum(reach for reach in reaches if reach < 0)
    return start, start + sum(map(abs, reaches)) + array.itemsize


def first_overlap(arrays: Sequence[Array]) -> int | None:
    """The position of an array that shares memory with another."""
    reaching: list[tuple[int, int]] = []
    for (start, end), k in sorted((extent(a), k) for k, a in enumerate(arrays) if a.size):
        reaching = [(other_end, other) for other_end, other in reaching if other_end > start]
        for _, other in reaching:
            if np.shares_memory(arrays[k], arrays[other]):
                return max(k, other)
        reaching.append((end, k))
    return None


def dense(value: Any, label: str, dtype: np.dtype[Any] | None = None) -> Array:
    """Python's numbers and lists have no type of their own, so they take `dtype` if they fit."""
    try:
        array = view(value)
        if dtype is not None and type(value) in (bool, int, float, list, tuple):
            fitting = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(dtype.kind, "biuf")
            if array.dtype.kind in fitting or array.size == 0:
                array = np.array(value, dtype)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise Error(f"{label} is not a usable array: {error}") from None
    if array.dtype.kind in "OSU":
        raise Error(f"{label} must be an array, not {type(value).__name__}")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy(order="C")


def as_argument(value: Any, label: str, parameter: Parameter) -> Array:
    """A result that is handed back stays where it lies, so that the call can append to it."""
    stays = -1 in parameter.shape and is_result(value)
    return value if stays else dense(value, label, parameter.dtype)


def require_type(array: Array, label: str, expected: Parameter) -> Array:
    """An open size may be any: the kernel knows what they must meet, and by which names."""
    sizes = zip(array.shape, expected.shape, strict=False)
    fits = array.ndim == len(expected.shape) and all(want in (got, -1) for got, want in sizes)
    if array.dtype != expected.dtype or not fits:
        want, got = type_text(expected.dtype, expected.shape), type_text(array.dtype, array.shape)
        raise Error(f"{label} must be {want}, not {got}")
    return array


def in_order(
    expected: Sequence[Parameter], given: Sequence[Any], named: dict[str, Any]
) -> list[Any]:
    names = [parameter.name for parameter in expected]
    if len(given) > len(names) or set(named) != set(names[len(given) :]):
        got = f"{len(given)} by position" + "".join(f", {name!r}" for name in named)
        raise Error(f"the kernel takes {len(names)} arguments ({', '.join(names)}), but got {got}")
    return [*given, *(named[name] for name in names[len(given) :])]


def dense_arguments(expected: Sequence[Parameter], given: Sequence[Any]) -> tuple[Array, ...]:
    arrays = []
    for k, (parameter, value) in enumerate(zip(expected, given, strict=True)):
        label = f"argument {k} ({parameter.name!r})"
        arrays.append(require_type(as_argument(value, label, parameter), label, parameter))
    return tuple(arrays)
