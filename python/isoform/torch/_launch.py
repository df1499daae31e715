"""Calls a region's kernels on the memory of tensors."""

import dataclasses
import math
import threading
import warnings
import weakref
from collections.abc import Callable, Container, Sequence
from typing import Any, NamedTuple

import torch

from .. import _isoform
from .._isoform import Element, Error
from .._kernel import Kernel, compile_program
from .._options import Options
from ._program import RegionModel, Signature
from ._regions import Region

MOST_LAUNCHES = 1024
MANY_COMPILES = 16


class OpFailed(Error, IndexError, RuntimeError):
    """Eager mode raises one of the last two for a bad index, depending on the op."""


class Stored(NamedTuple):
    """A tensor as a kernel takes or gives it."""

    shape: Sequence[int]
    strides: tuple[int, ...]
    dtype: Any


class Launch(NamedTuple):
    """All that follows from the sizes of a call."""

    model: RegionModel
    options: Options
    shapes: list[list[int]]
    kernel: _isoform.Kernel
    sizes: list[int]
    arguments: list[Stored]
    argument_bytes: list[int]
    results: list[Stored]


class Key(NamedTuple):
    threads: int
    frozen: tuple[int, ...]  # Their identities.
    versions: tuple[int, ...]
    sizes: tuple[Any, ...]


class Launcher:
    def __init__(self, region: Region, options: Options, is_guarded: bool) -> None:
        """Dynamo's guards vouch for the fixed shapes of its own inputs, but not of saved ones."""
        self._signature, self._options = Signature(region), options
        signature = self._signature
        self._watched = [
            k
            for k in signature.tensors
            if not (is_guarded and region.inputs[k].op == "placeholder")
            or not signature.layouts[k].is_fixed
        ]
        self._with_gaps = [
            k for k, result in enumerate(signature.results) if result.has_gaps and result.is_fixed
        ]
        self._scalars = [
            (k, torch.int64 if signature.element(k) == Element.i64 else torch.float64)
            for k in signature.scalars
        ]
        self._models: dict[tuple[int, ...], tuple[Key, RegionModel]] = {}
        self._launches: dict[Key, Launch] = {}
        self._latest: Launch | None = None
        self._compiles = 0
        self._lock = threading.RLock()

    @property
    def has_run(self) -> bool:
        return self._latest is not None

    def report(self) -> dict[str, Any]:
        return Kernel(self._last().kernel).report

    def explain(self) -> str:
        launch = self._last()
        with self._lock:
            program = launch.model.native.program_at(launch.shapes)
            launch.model.forget_weights()
        return program.explain(launch.options)

    def function(self) -> Callable[..., list[Any]]:
        def isoform_region(*values: Any) -> list[Any]:
            return self._run(values)

        return isoform_region

    def _last(self) -> Launch:
        if self._latest is None:
            raise Error("this region has not run yet")
        return self._latest

    def _run(self, values: Sequence[Any]) -> list[Any]:
        signature, key = self._signature, self._key(values)
        launch = self._latest = self._launches.get(key) or self._prepare(key, values)
        arrays = [
            tensor
            if (tensor := values[k]).stride() == strides
            and tensor.dtype is dtype
            and not tensor.is_neg()
            and tensor.data_ptr()
            else signature.layouts[k].laid_out(tensor.to(dtype))
            for k, (_, strides, dtype) in zip(signature.tensors, launch.arguments, strict=True)
        ]
        updated = [arrays[k] for k in signature.donated]
        arrays += [torch.tensor(values[k], dtype=dtype, device="cpu") for k, dtype in self._scalars]
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in launch.results
        ]
        addresses = [array.data_ptr() for array in arrays]
        if updated:
            require_apart(addresses, launch.argument_bytes, signature.donated)
        addresses += [0] * (len(launch.shapes) - len(arrays))
        addresses += [array.data_ptr() for array in results + updated]
        try:
            launch.kernel.run_at(addresses, launch.sizes)
        except Error as failure:
            raise OpFailed(str(failure)) from None
        for k, array in zip(signature.updated, updated, strict=True):
            if array is not values[k]:
                values[k].detach().copy_(array)
        for k in self._with_gaps:
            dense, strides = results[k], signature.results[k].traced_strides()
            results[k] = dense.new_empty_strided(dense.shape, strides).copy_(dense)
        return results

    def _key(self, values: Sequence[Any]) -> Key:
        frozen = [values[k] for k in self._signature.frozen]
        shapes = [values[k].shape for k in self._watched]
        return Key(
            self._options.threads or torch.get_num_threads(),
            tuple(map(id, frozen)),
            tuple([tensor._version for tensor in frozen if not tensor.is_inference()]),
            (*shapes, *[values[k] for k in self._signature.integers]),
        )

    def _prepare(self, key: Key, values: Sequence[Any]) -> Launch:
        signature, region = self._signature, self._signature.region
        options = dataclasses.replace(self._options, threads=key.threads)
        given = [values[k].shape for k in signature.tensors]
        shapes = signature.shapes(given, [values[k] for k in signature.integers])
        with self._lock:
            model = self._model_for(key, values)
            try:
                kernel, sizes, stored = model.native.kernel_at(
                    shapes, lambda program: self._compile(program, options)
                )
            finally:
                model.forget_weights()
        arguments = [
            Stored(shape, signature.layouts[k].strides(shape), region.inputs[k].meta["val"].dtype)
            for k, shape in zip(signature.tensors, given, strict=True)
        ]
        taken = [math.prod(s) * a.dtype.itemsize for s, a in zip(shapes, arguments, strict=False)]
        results = [
            Stored(shape := layout.shape_of(dense), layout.strides(shape), node.meta["val"].dtype)
            for layout, dense, node in zip(signature.results, stored, region.outputs, strict=False)
        ]
        if len(self._launches) >= MOST_LAUNCHES:
            self._launches.clear()
        launch = Launch(model, options, shapes, kernel, sizes, arguments, taken, results)
        self._launches[key] = launch
        return launch

    def _compile(self, program: _isoform.Program, options: Options) -> _isoform.Kernel:
        kernel = compile_program(program, options)
        self._compiles += 1
        if self._compiles == MANY_COMPILES:  # Dynamo's own limit does not see these.
            askers = {size.get("fixed_by") for size in kernel.report.get("sizes", ())} - {None, ""}
            causes = [f"{asker} needs a size as a number" for asker in askers]
            causes += ["frozen tensors differ from call to call"] * bool(self._signature.frozen)
            why = ", or ".join(causes) or "its sizes vary widely"
            warnings.warn(
                f"isoform has compiled a graph {MANY_COMPILES} times: {why}", stacklevel=2
            )
        return kernel._native

    def _model_for(self, key: Key, values: Sequence[Any]) -> RegionModel:
        """One graph serves every module of its class, so each has its own frozen weights."""
        owner = key.threads, *key.frozen
        known = self._models.get(owner)
        if known and known[0].versions == key.versions:
            return known[1]
        frozen = [values[k] for k in self._signature.frozen]
        if known:
            self._launches.clear()
        else:
            for tensor in frozen:
                weakref.finalize(tensor, forget, weakref.ref(self), owner).atexit = False
        self._models[owner] = key, RegionModel(self._signature, frozen)
        return self._models[owner][1]


def forget(reference: weakref.ref[Launcher], owner: tuple[int, ...]) -> None:
    """Another tensor may get the identity of one that is gone."""
    if (launcher := reference()) and launcher._models.pop(owner, None):
        launcher._launches.clear()
        launcher._latest = None


def require_apart(addresses: Sequence[int], sizes: Sequence[int], written: Container[int]) -> None:
    """Dynamo has no guard against tensors that overlap only in a later call."""
    end = end_of_written = 0
    for start, k in sorted(zip(addresses, range(len(sizes)), strict=False)):
        if sizes[k] and start < (end if k in written else end_of_written):
            raise OpFailed(
                "a tensor that is updated overlaps another input, which it did not when the graph "
                "was traced"
            )
        end = max(end, start + sizes[k])
        end_of_written = end if k in written and sizes[k] else end_of_written
