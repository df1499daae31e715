"""What the tests of accuracy share."""

import isoform
import jax
import numpy as np

F32 = np.float32
rng = np.random.default_rng(0)


def normal(*shape, mean=0, scale=1):
    return rng.normal(mean, scale, shape).astype(F32)


def readings(*shape):
    """Their differences are exact in f32."""
    return normal(*shape, mean=101325)


def differences(count):
    return np.diff(np.eye(count, dtype=F32), axis=0)


def convolve(x, taps, padding="VALID"):
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, taps, (1, 1), padding, dimension_numbers=layout)


def lower(function, *arrays):
    with jax.enable_x64(any(a.dtype == np.float64 for a in arrays)):
        return jax.jit(function, keep_unused=True).lower(*arrays)


def build(function, *arrays, **options):
    return isoform.compile(lower(function, *arrays), **{"cache": False, "threads": 1} | options)


def run(function, *arrays, **options):
    return build(function, *arrays, **options)(*arrays)


def in_f64(function, *arrays):
    return np.asarray(function(*(a.astype(np.float64) for a in arrays)))


def error(got, want):
    return np.abs(got - want).max() / np.abs(want).max()


def error_of(function, *arrays, **options):
    return error(run(function, *arrays, **options), in_f64(function, *arrays))


def rules_of(kernel):
    return {step["rule"] for step in kernel.report["steps"]}
