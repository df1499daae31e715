"""A region as a model of isoform's, which is read again for each class of sizes."""

import functools
import weakref
from collections.abc import Sequence
from typing import Any

import torch

from .. import _isoform
from .._isoform import Builder, Element, Term, Weight
from .._source import Source
from ._layout import Layout
from ._reading import scalar_element, translated
from ._regions import Region
from ._site import ELEMENTS
from ._symbols import evaluate, expression, twins_in


class Signature:
    """A kernel takes the tensors, the scalars, and then each size n as an array [n, 0]."""

    def __init__(self, region: Region) -> None:
        self.region = region
        traced = [node.meta["val"] for node in region.inputs]
        self.layouts = {k: Layout(v) for k, v in enumerate(traced) if isinstance(v, torch.Tensor)}
        self.frozen = [k for k in self.layouts if region.inputs[k] in region.frozen]
        self.tensors = [k for k in self.layouts if k not in self.frozen]
        self.scalars = [k for k, node in enumerate(region.inputs) if node in region.scalars]
        others = (k for k in range(len(traced)) if k not in self.layouts and k not in self.scalars)
        self.integers = {k: expression(traced[k]) for k in others}
        self.integers |= dict(enumerate(region.sizes, len(traced)))
        self.updated = [region.inputs.index(update.args[0]) for update in region.updates]
        self.donated = [*map(self.tensors.index, self.updated)]  # As arguments of the kernel.
        self.results = [Layout(node.meta["val"], is_written=True) for node in region.outputs]

    def element(self, position: int) -> Element:
        traced = self.region.inputs[position].meta["val"]
        return scalar_element(traced) if position in self.scalars else ELEMENTS[traced.dtype]

    def shapes(self, tensors: Sequence[Sequence[Any]], integers: Sequence[Any]) -> list[list[Any]]:
        """Those of the kernel's arguments, given those of the tensors."""
        pairs = [(self.layouts[k], shape) for k, shape in zip(self.tensors, tensors, strict=True)]
        unstored = [size for layout, shape in pairs for size in layout.open_repeats(shape)]
        return [
            *(layout.stored_shape(shape) for layout, shape in pairs),
            *([] for _ in self.scalars),
            *([size, 0] for size in (*integers, *unstored)),
        ]

    def formulas(self) -> list[list[Any]]:
        return self.shapes([self.layouts[k].shape for k in self.tensors], [*self.integers.values()])


class RegionModel:
    """With one set of frozen tensors, which it does not keep alive."""

    def __init__(self, signature: Signature, frozen: Sequence[Any]) -> None:
        self._signature, self._frozen = signature, [*map(weakref.ref, frozen)]
        self._weights: dict[int, Weight] = {}
        traced = [node.meta["val"] for node in signature.region.outputs + signature.region.updates]
        twins = twins_in(traced[0].fake_mode.shape_env)
        shapes = [
            [size if isinstance(size, int) else str(size.xreplace(twins)) for size in shape]
            for shape in signature.formulas()
        ]
        elements = [*map(signature.element, signature.tensors + signature.scalars)]
        elements += [Element.i8] * (len(shapes) - len(elements))
        self._reader = functools.partial(RegionModel._read, weakref.proxy(self))
        model = _isoform.model_of("<torch>", [*zip(elements, shapes, strict=True)], self._reader)
        self.native = Source(model, None, None).bound()

    def forget_weights(self) -> None:
        """Their copies serve the readings for one kernel, which then has its own."""
        self._weights.clear()

    def _weight(self, position: int, reference: weakref.ref[Any]) -> Weight:
        if position not in self._weights:
            if (given := reference()) is None:
                raise _isoform.Error("a frozen tensor of this graph no longer exists")
            layout = self._signature.layouts[position]
            tensor, shape = layout.laid_out(given), layout.stored_shape(layout.shape)
            self._weights[position] = Weight(
                self._signature.element(position), shape, tensor.data_ptr()
            )
        return self._weights[position]

    def _read(
        self, builder: Builder, arguments: list[Term]
    ) -> tuple[list[Term], list[tuple[int, int]]]:
        signature, region = self._signature, self._signature.region
        sizes = {
            formula: size
            for formulas, argument in zip(signature.formulas(), arguments, strict=True)
            for formula, size in zip(formulas, argument.shape, strict=True)
        }
        given = dict(zip(signature.tensors + signature.scalars, arguments, strict=False))
        for k, reference in zip(signature.frozen, self._frozen, strict=True):
            given[k] = builder.constant(self._weight(k, reference))
        for k, layout in signature.layouts.items():
            given[k] = layout.view(given[k], [evaluate(size, sizes) for size in layout.shape])
        values = {region.inputs[k]: term for k, term in given.items()}

        def value_of(node: Any) -> Any:
            return values[node] if node in values else evaluate(expression(node.meta["val"]), sizes)

        for node in region.nodes:
            values[node] = translated(builder, node, value_of)
        layouts = signature.results + [signature.layouts[k] for k in signature.updated]
        pairs = zip(region.outputs + region.updates, layouts, strict=True)
        donations = enumerate(signature.donated, len(region.outputs))
        return (
            [values[node].transpose(layout.order) for node, layout in pairs],
            [(argument, result) for result, argument in donations],
        )
