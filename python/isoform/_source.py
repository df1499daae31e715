"""Reading whatever names a program, and fixing its constants and shapes."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _isoform
from ._arrays import Array, Parameter, as_argument, dense, parameters
from ._isoform import Error
from ._jax_source import Export, is_lowered, read_exported, read_lowered
from ._options import is_text

Key = int | str


class FileCopy(NamedTuple):
    """What the first pickles hold: a model's bytes, and the path beside which its weights lie."""

    data: bytes
    path: str


class ModelFiles(NamedTuple):
    """A model with its external data, as they were read."""

    files: dict[bytes, bytes]


def open_model(source: Any, keeps_text: bool) -> _isoform.Model:
    if isinstance(source, _isoform.Model):
        return source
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
    if isinstance(source, Export):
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


def checked_range(key: Key, sizes: range) -> tuple[int, int]:
    if not isinstance(key, str) or sizes.step != 1 or not 0 <= sizes.start < sizes.stop < 2**63:
        raise Error(f"{key!r} must name a dimension, and {sizes!r} hold sizes in steps of 1")
    return sizes.start, sizes.stop - 1


class Source:
    """A model with the constants and shapes that the user gave."""

    def __init__(
        self,
        source: Any,
        constants: Mapping[Any, Any] | None,
        shapes: Mapping[Any, Any] | None,
        donated: Key | Iterable[Key] = (),
        *,
        keeps_text: bool = False,
    ) -> None:
        """A program that will be printed again needs `keeps_text`."""
        if hasattr(source, "mlir_module"):
            source = Export.of(source)
        self.model = open_model(source, keeps_text)
        self._exported = source if isinstance(source, Export) else None
        inputs = parameters(self.model.inputs())

        given = {checked_key(key): sizes for key, sizes in (shapes or {}).items()}
        self.shapes = {k: checked_shape(k, s) for k, s in given.items() if not isinstance(s, range)}
        self.ranges = {k: checked_range(k, s) for k, s in given.items() if isinstance(s, range)}
        is_list = isinstance(donated, Iterable) and not isinstance(donated, str)
        self.donated = [checked_key(key) for key in (donated if is_list else [donated])]  # type: ignore[union-attr]
        self.constants: dict[Key, Array] = {}
        still_open = dict(enumerate(inputs))
        for key, value in (constants or {}).items():
            position = self.model.find_input(checked_key(key))
            fixed = None if position is None else still_open.pop(position, None)
            self.constants[checked_key(key)] = dense(
                value, f"the constant for {key!r}", fixed.dtype if fixed else None
            )
        self.open_inputs: list[Parameter] = list(still_open.values())

    def __reduce__(self) -> tuple[Any, ...]:
        # The files may have changed since, or be missing on the machine that unpickles.
        stored = self._exported or ModelFiles(self.model.files())
        return Source, (stored, self.constants, self._sizes(), self.donated)

    def _sizes(self) -> dict[Key, Any]:
        return self.shapes | {k: range(low, high + 1) for k, (low, high) in self.ranges.items()}

    def settled_program(self) -> _isoform.Program | None:
        """None if sizes are left to each call, or depend on the data."""
        return self.model.bind_if_settled(self)

    def overriding(self, names: Sequence[str]) -> "Source":
        """The same, in which these inputs with defaults are inputs like the others."""
        return Source(
            self.model.overriding(list(names)), self.constants, self._sizes(), self.donated
        )

    def program(self, *, is_module: bool = False) -> _isoform.Program:
        """A module, which only `optimize` takes, needs no function called main."""
        return self.model.bind(self, is_module)

    def bound(self) -> _isoform.ModelKernel:
        """It copies the constants, and this source holds those copies from now on."""
        bound = _isoform.ModelKernel(self.model, self)
        self.constants = bound.constants()
        return bound

    def dense_inputs(self, given: Sequence[Any]) -> list[Array]:
        return [
            as_argument(value, f"argument {k} ({parameter.name!r})", parameter)
            for k, (parameter, value) in enumerate(zip(self.open_inputs, given, strict=True))
        ]
