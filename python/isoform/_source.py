"""Reading whatever names a program, and fixing its constants and shapes."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _isoform
from ._arrays import Array, Parameter, dense, parameters
from ._isoform import Error
from ._jax_source import is_lowered, read_exported, read_lowered
from ._options import is_text

Key = int | str


class FileCopy(NamedTuple):
    """What the first pickles hold: a model's bytes, and the path beside which its weights lie."""

    data: bytes
    path: str


class ModelFiles(NamedTuple):
    """An ONNX model with its external data, as they were read."""

    files: dict[bytes, bytes]


def open_model(source: Any, keeps_text: bool) -> _isoform.Model:
    if isinstance(source, FileCopy):
        return _isoform.Model.parse(*source)
    if isinstance(source, ModelFiles):
        return _isoform.Model.parse_files(source.files)
    if isinstance(source, str) and (is_text(source, "{") or not source.strip()):
        return _isoform.Model.parse(source.encode(errors="replace"))
    if isinstance(source, str | os.PathLike):
        if "\0" in (path := os.fsdecode(source)):
            raise Error("a path cannot hold a null character")
        return _isoform.Model.read(path)
    if isinstance(source, bytes | bytearray | memoryview):
        return _isoform.Model.parse(bytes(source))
    if hasattr(source, "SerializeToString"):  # An ONNX model.
        return _isoform.Model.parse(bytes(source.SerializeToString()))
    if hasattr(source, "mlir_module"):
        return read_exported(source, keeps_text)
    if is_lowered(source):
        return read_lowered(source, keeps_text)
    raise Error(
        "a program is a path, MLIR text, an ONNX model or its bytes, or JAX's Lowered or Exported, "
        f"not {type(source).__name__}"
    )


def checked_key(key: Any) -> Key:
    if isinstance(key, str):
        return key
    if hasattr(key, "__index__") and 0 <= key < 2**31:
        return operator.index(key)
    raise Error(f"an argument is named by its position or its name, not by {key!r}")


def checked_shape(key: Key, shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if hasattr(shape, "__iter__") else [shape]))
        if all(0 <= size < 2**63 for size in sizes):
            return sizes
    except TypeError:
        pass
    raise Error(f"the shape of {key!r} must be a sequence of sizes, not {shape!r}")


class Source:
    """A model with the constants and shapes that the user gave."""

    def __init__(
        self,
        source: Any,
        constants: Mapping[Any, Any] | None,
        shapes: Mapping[Any, Any] | None,
        *,
        keeps_text: bool = False,
    ) -> None:
        """A program that will be printed again needs `keeps_text`."""
        self.model = open_model(source, keeps_text)
        described = self.model.inputs()
        inputs = parameters(described)

        self.shapes = {checked_key(k): checked_shape(k, s) for k, s in (shapes or {}).items()}
        self.constants: dict[Key, Array] = {}
        still_open = dict(enumerate(inputs))
        for key, value in (constants or {}).items():
            position = self.model.find_input(checked_key(key))
            fixed = None if position is None else still_open.pop(position, None)
            self.constants[checked_key(key)] = dense(
                value, f"the constant for {key!r}", fixed.dtype if fixed else None
            )
        self.open_inputs: list[Parameter] = list(still_open.values())
        self.decides_shape: list[bool] = [described[k][3] for k in still_open]

    def __reduce__(self) -> tuple[Any, ...]:
        # The files may have changed since, or be missing on the machine that unpickles.
        return Source, (ModelFiles(self.model.files()), self.constants, self.shapes)

    def is_settled(self) -> bool:
        return self.model.is_settled_by(self.constants, self.shapes)

    def program(self, *, is_module: bool = False) -> _isoform.Program:
        """A module, which only `optimize` takes, needs no function called main."""
        return self.model.bind(self.constants, self.shapes, is_module)

    def bound(self) -> _isoform.ModelKernel:
        """It copies the constants, and this source holds those copies from now on."""
        bound = _isoform.ModelKernel(self.model, self.constants, self.shapes)
        self.constants = bound.constants()
        return bound

    def dense_inputs(self, given: Sequence[Any]) -> list[Array]:
        return [
            dense(value, f"argument {k} ({parameter.name!r})", parameter.dtype)
            for k, (parameter, value) in enumerate(zip(self.open_inputs, given, strict=True))
        ]

    def run_time_inputs(self, arrays: Sequence[Array]) -> list[Array]:
        return [a for a, decides in zip(arrays, self.decides_shape, strict=True) if not decides]
