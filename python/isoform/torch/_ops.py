"""The table of translations, to which each of these modules adds its ops."""

from . import _ops_elementwise, _ops_indexing, _ops_layers, _ops_pools, _ops_reductions, _ops_shapes
from ._site import TRANSLATIONS

__all__ = [
    "TRANSLATIONS",
    "_ops_elementwise",
    "_ops_indexing",
    "_ops_layers",
    "_ops_pools",
    "_ops_reductions",
    "_ops_shapes",
]
