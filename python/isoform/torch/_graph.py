"""A graph of ATen ops, run as isoform's regions with PyTorch's own ops between them."""

import itertools
import warnings
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .._isoform import Error
from .._options import Options
from ._launch import Launcher
from ._regions import Partition, Region

_serials = itertools.count()
_graphs: weakref.WeakValueDictionary[int, "Graph"] = weakref.WeakValueDictionary()


class Settings(NamedTuple):
    options: Options
    freeze: bool
    fallback: bool


def graphs() -> list["Graph"]:
    """Those that torch.compile has handed to isoform and still holds, oldest first."""
    return list(_graphs.values())


class Graph:
    """`kind` is "inference", "forward" or "backward"; `left_to_pytorch` has a cause for each op."""

    def __init__(
        self, kind: str, module: Any, settings: Settings, is_frozen: Callable[[Any], bool]
    ) -> None:
        partition = Partition(module, is_frozen if kind == "inference" else lambda _: False)
        self.kind, self.left_to_pytorch = kind, partition.left
        if partition.left:
            causes = "".join(f"\n  {op}: {why}" for op, why in partition.left.items())
            if not settings.fallback:
                raise Error(f"isoform cannot compile all ops, and fallback is False:{causes}")
            warnings.warn(f"isoform leaves some ops to PyTorch:{causes}", stacklevel=2)
        self._launchers: list[Launcher] = []

        def launcher(region: Region) -> Callable[..., Any]:
            self._launchers.append(
                Launcher(region, settings.options, is_guarded=kind != "backward")
            )
            return self._launchers[-1].function()

        self._run = torch.fx.GraphModule(module, partition.graph(launcher)).forward
        _graphs[next(_serials)] = self

    @property
    def reports(self) -> list[dict[str, Any]]:
        """For each region that has run, that of its latest kernel."""
        return [launcher.report() for launcher in self._launchers if launcher.has_run]

    def explain(self) -> str:
        """What isoform changed in each region that has run, at which lines, and what that saves."""
        return "\n".join(launcher.explain() for launcher in self._launchers if launcher.has_run)

    def boxed(self) -> Callable[[list[Any]], Any]:
        def run(arguments: list[Any]) -> Any:
            return self._run(*arguments)

        run._boxed_call = True  # type: ignore[attr-defined]
        return run

    def __repr__(self) -> str:
        return f"<isoform.torch.Graph: {self.kind}, {len(self._launchers)} regions>"
