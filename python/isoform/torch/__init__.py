"""The back end of `torch.compile(model, backend="isoform")`, which PyTorch finds by itself."""

from ._backend import backend
from ._graph import Graph, graphs

__all__ = ["Graph", "backend", "graphs"]
