"""isoform works in one process with others that bring their own LLVM or BLAS.

Its argument says whether it is imported "first" or "last". PyTorch joins if it is installed.
"""

import importlib
import importlib.util
import sys

if sys.argv[1] == "first":
    importlib.import_module("isoform")

import jax
import numba
import numpy as np
import onnx.parser
import onnxruntime

x = np.arange(12, dtype=np.float32).reshape(3, 4)
model = onnx.parser.parse_model(
    '<ir_version: 8, opset_import: ["" : 17]>'
    "g (float[3, 4] x) => (float[3, 3] y) { t = Transpose(x) y = MatMul(x, t) }"
)


def of_others():
    results = [
        jax.jit(lambda x: x @ x.T)(x),
        numba.njit(lambda x: (x[:, None] * x).sum(2))(x),
        onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0],
    ]
    if importlib.util.find_spec("torch"):
        t = importlib.import_module("torch").from_numpy(x)
        results.append(t @ t.T)
    return results


before = of_others()
ours = importlib.import_module("isoform").compile(model, extract="exact", cache=False)(x)
for result in [*before, ours, *of_others()]:
    assert np.array_equal(result, x @ x.T)
