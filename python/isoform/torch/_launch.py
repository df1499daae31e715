"""Calls a region's kernels on the memory of tensors."""

import dataclasses
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from .. import _isoform
from .._isoform import Element, Error
from .._kernel import Kernel, compile_program
from .._options import Options
from ._program import RegionModel, Signature
from ._regions import Region

MOST_LAUNCHES = 1024


class OpFailed(Error, IndexError, RuntimeError):
    """Eager mode raises one of the last two for a bad index, depending on the op."""


class Launch(NamedTuple):
    """All that follows from the sizes of a call."""

    model: RegionModel
    options: Options
    shapes: list[list[int]]
    kernel: _isoform.Kernel
    sizes: list[int]
    strides: list[tuple[int, ...]]  # Of the tensors that it takes.
    results: list[tuple[list[int], tuple[int, ...], Any]]


class Launcher:
    def __init__(self, region: Region, options: Options) -> None:
        self._signature, self._options = Signature(region), options
        signature = self._signature
        # Dynamo's guards vouch for the fixed shapes of the graph's own inputs.
        self._watched = [
            k
            for k in signature.tensors
            if region.inputs[k].op != "placeholder" or not signature.layouts[k].is_fixed
        ]
        self._with_gaps = [
            k for k, result in enumerate(signature.results) if result.has_gaps and result.is_fixed
        ]
        self._scalars = [
            (k, torch.int64 if signature.element(k) == Element.i64 else torch.float64)
            for k in signature.scalars
        ]
        self._models: dict[tuple[int, ...], RegionModel] = {}
        self._launches: dict[tuple[Any, ...], Launch] = {}
        self._latest: Launch | None = None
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
        signature = self._signature
        owners = torch.get_num_threads(), *[id(values[k]) for k in signature.frozen]
        key = (
            owners,
            *[values[k].shape for k in self._watched],
            *[values[k] for k in signature.integers],
        )
        launch = self._latest = self._launches.get(key) or self._prepare(key, values)
        arrays = [
            tensor
            if (tensor := values[k]).stride() == strides
            and not tensor.is_neg()
            and tensor.data_ptr()
            else signature.layouts[k].laid_out(tensor)
            for k, strides in zip(signature.tensors, launch.strides, strict=True)
        ]
        updated = [arrays[signature.tensors.index(k)] for k in signature.updated]
        arrays += [torch.tensor(values[k], dtype=dtype, device="cpu") for k, dtype in self._scalars]
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
            for shape, strides, dtype in launch.results
        ]
        addresses = [array.data_ptr() for array in arrays]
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

    def _prepare(self, key: tuple[Any, ...], values: Sequence[Any]) -> Launch:
        signature, owners = self._signature, key[0]
        options = dataclasses.replace(self._options, threads=self._options.threads or owners[0])
        given = [values[k].shape for k in signature.tensors]
        shapes = signature.shapes(given, [values[k] for k in signature.integers])
        for k in self._watched:
            if values[k].dtype != (traced := signature.region.inputs[k].meta["val"].dtype):
                raise Error(
                    f"{signature.region.inputs[k].target} gave {values[k].dtype}, and not {traced}"
                )
        with self._lock:
            model = self._models.get(owners) or self._add_model(owners, values)
            try:
                kernel, results = model.native.kernel_at(
                    shapes, lambda program: compile_program(program, options)._native
                )
            finally:
                model.forget_weights()
        sizes = {
            str(formula): size
            for formulas, shape in zip(signature.formulas(), shapes, strict=True)
            for formula, size in zip(formulas, shape, strict=True)
            if not isinstance(formula, int)
        }
        launch = Launch(
            model,
            options,
            shapes,
            kernel,
            [sizes[name] for name in kernel.dimensions()],
            [
                signature.layouts[k].strides(s)
                for k, s in zip(signature.tensors, given, strict=True)
            ],
            [
                (shape := layout.shape_of(stored), layout.strides(shape), node.meta["val"].dtype)
                for layout, stored, node in zip(
                    signature.results, results, signature.region.outputs, strict=False
                )
            ],
        )
        if len(self._launches) >= MOST_LAUNCHES:
            self._launches.clear()
        self._launches[key] = launch
        return launch

    def _add_model(self, owners: tuple[int, ...], values: Sequence[Any]) -> RegionModel:
        """One graph serves every module of its class, so each has its own frozen weights."""
        frozen = [values[k] for k in self._signature.frozen]
        model = self._models[owners] = RegionModel(self._signature, frozen)
        for tensor in frozen:
            weakref.finalize(tensor, forget, weakref.ref(self), owners).atexit = False
        return model


def forget(reference: weakref.ref[Launcher], owners: tuple[int, ...]) -> None:
    """Another tensor may get the identity of one that is gone."""
    if (launcher := reference()) and launcher._models.pop(owners, None):
        launcher._launches.clear()
        launcher._latest = None
