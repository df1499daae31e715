"""How a tensor lies in memory. A kernel takes dense arrays, and the rest is index arithmetic."""

from collections.abc import Sequence
from typing import Any

from .._isoform import Term
from ._site import Dim
from ._symbols import example, expression


def inverse(order: Sequence[int]) -> list[int]:
    return [*map(order.index, range(len(order)))]


class Layout:
    def __init__(self, tensor: Any, is_written: bool = False) -> None:
        """An array that is written has a place for each element."""
        self.shape = [expression(size) for size in tensor.shape]
        self.is_fixed = all(isinstance(expression(n), int) for n in (*self.shape, *tensor.stride()))
        sizes, self._strides = [*map(example, tensor.shape)], [*map(example, tensor.stride())]
        axes = range(len(sizes))
        spread = [k for k in axes if sizes[k] > 1]
        self._repeated = [k for k in spread if self._strides[k] == 0 and not is_written]
        # An axis of one element stays after its neighbour, as the rules expect to find it.
        stored = [k for k in spread if k not in self._repeated]
        self.order = sorted(stored, key=lambda k: -self._strides[k])
        for k in (k for k in axes if k not in stored):
            self.order.insert(self.order.index(k - 1) + 1 if k else 0, k)
        dense = self._dense_strides(sizes)
        self.has_gaps = 0 not in sizes and any(dense[k] != self._strides[k] for k in stored)
        self._is_spanned = self.has_gaps and self.is_fixed and not is_written

    def stored_shape(self, shape: Sequence[Any]) -> list[Any]:
        if self._is_spanned:
            return [1 + sum((n - 1) * step for n, step in zip(shape, self._strides, strict=True))]
        return [1 if k in self._repeated else shape[k] for k in self.order]

    def shape_of(self, stored: Sequence[int]) -> list[int]:
        """Undoes stored_shape for an array that is written."""
        return [stored[k] for k in inverse(self.order)]

    def strides(self, shape: Sequence[int]) -> tuple[int, ...]:
        is_as_traced = self.is_fixed and (self._is_spanned or not self.has_gaps)
        return tuple(self._strides if is_as_traced else self._dense_strides(shape))

    def traced_strides(self) -> tuple[int, ...]:
        return tuple(self._strides)

    def open_repeats(self, shape: Sequence[Any]) -> list[Any]:
        """The sizes that are neither fixed nor those of what is stored."""
        return [shape[k] for k in self._repeated if not isinstance(self.shape[k], int)]

    def view(self, stored: Term, shape: Sequence[Dim]) -> Term:
        if self._is_spanned:
            return stored.strided(self.shape, self._strides, 0)
        return stored.transpose(inverse(self.order)).broadcast_to(shape)

    def laid_out(self, tensor: Any) -> Any:
        """The tensor itself if its elements lie where they should, or else a copy."""
        shape, strides = tensor.shape, self.strides(tensor.shape)
        triples = zip(shape, strides, tensor.stride(), strict=True)
        is_plain = not tensor.is_neg() and not tensor._is_zerotensor()
        if is_plain and all(size == 1 or wanted == own for size, wanted, own in triples):
            return tensor
        once = [
            min(size, 1) if step == 0 else size for size, step in zip(shape, strides, strict=True)
        ]
        copy = tensor.new_empty_strided(once, strides).copy_(tensor[tuple(map(slice, once))])
        return copy.expand(shape)

    def _dense_strides(self, shape: Sequence[int]) -> list[int]:
        strides, count = [0] * len(shape), 1
        for k in reversed(self.order):
            if k not in self._repeated:
                strides[k], count = count, count * max(shape[k], 1)
        return strides
