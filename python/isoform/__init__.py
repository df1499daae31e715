"""An equality-saturation optimizer and CPU compiler for tensor programs."""

# First, so that a Python that ships its own C++ library loads that one, which JAX may need.
import numpy  # noqa: F401

from ._api import Optimized, compile, interpret, load, optimize
from ._isoform import CheckFailed, Error
from ._isoform import version as __version__
from ._jit import jit
from ._kernel import Kernel, Parameter

__all__ = [
    "CheckFailed",
    "Error",
    "Kernel",
    "Optimized",
    "Parameter",
    "__version__",
    "compile",
    "interpret",
    "jit",
    "load",
    "optimize",
]
