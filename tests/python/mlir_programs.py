"""Writes small MLIR programs, and checks a program in every form that isoform gives it."""

import shutil
import subprocess

import isoform
import ml_dtypes
import numpy as np
from isoform._jax_source import without_locations

BF16 = np.dtype(ml_dtypes.bfloat16)
MLIR_OPT = shutil.which("mlir-opt-22")
RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int32):
    return RANDOM.integers(low, high, shape).astype(dtype)


def element(dtype):
    names = {"b": "i", "i": "i", "u": "ui", "f": "f", "V": "bf"}
    return names[dtype.kind] + str(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def tensor(array):
    return "tensor<" + "".join(f"{size}x" for size in array.shape) + element(array.dtype) + ">"


def function(body, inputs, outputs):
    """@main of %a, %b, ..., which returns %r. In `body`, $a is the type of %a and $r that of %r."""
    names = dict(zip("abcdef", inputs, strict=False))
    results = ", ".join(map(tensor, outputs))
    for name, array in names.items():
        body = body.replace(f"${name}", tensor(array))
    arguments = ", ".join(f"%{name}: {tensor(array)}" for name, array in names.items())
    returned = ", ".join(f"%r#{k}" for k in range(len(outputs)))
    return (
        f"func.func @main({arguments}) -> ({results}) {{\n"
        f"{body.replace('$r', results)}\n"
        f"return {returned} : {results}\n}}\n"
    )


def numbered(lines, inputs, outputs):
    """Like `function`, but line k defines %k, which is result k."""
    return function("\n".join(lines), inputs, outputs).replace("%r#", "%")


def as_list(values):
    return [np.asarray(v) for v in (values if isinstance(values, tuple | list) else [values])]


def assert_same(got, expected):
    for actual, wanted in zip(as_list(got), as_list(expected), strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(actual, wanted)
            continue
        tolerance = {BF16: 2e-2, np.dtype("f2"): 2e-3, np.dtype("f4"): 2e-5}.get(
            wanted.dtype, 1e-12
        )
        np.testing.assert_allclose(
            actual.astype("f8"), wanted.astype("f8"), rtol=tolerance, atol=tolerance
        )


def printed(text, dialect="stablehlo"):
    return isoform.optimize(text, emit=dialect, optimize=False).text


def through_mlir_opt(text):
    """The generic form of a program that MLIR has verified, where MLIR is installed."""
    if not MLIR_OPT:
        return text
    done = subprocess.run(
        [MLIR_OPT, "--mlir-print-op-generic"], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def check(text, inputs, expected):
    """The program gives `expected`, as does its text in each dialect, which is a fixed point."""
    assert_same(isoform.interpret(text, *inputs), expected)
    for dialect in ("stablehlo", "linalg"):
        again = printed(text, dialect)
        assert without_locations(printed(again, dialect)) == without_locations(again)
        assert_same(isoform.interpret(again, *inputs), expected)
