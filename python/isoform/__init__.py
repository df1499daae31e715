"""An equality-saturation optimizer and CPU compiler for tensor programs."""

# First, so that a Python that ships its own C++ library loads that one, which JAX may need.
import numpy  # noqa: F401

from . import onnxruntime, testing
from ._api import Optimized, compile, interpret, load, optimize, score
from ._cost import Op
from ._isoform import CheckFailed, Error
from ._isoform import version as __version__
from ._jit import jit
from ._kernel import Kernel, Parameter
from ._proofs import Equivalence, RuleProof, equal, prove
from .onnxruntime import InferenceSession, SessionOptions

__all__ = [
    "CheckFailed",
    "Equivalence",
    "Error",
    "InferenceSession",
    "Kernel",
    "Op",
    "Optimized",
    "Parameter",
    "RuleProof",
    "SessionOptions",
    "__version__",
    "compile",
    "equal",
    "interpret",
    "jit",
    "load",
    "onnxruntime",
    "optimize",
    "prove",
    "score",
    "testing",
]
