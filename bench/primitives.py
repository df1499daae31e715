#!/usr/bin/env python3
"""Hunts for cliffs: times the primitives of jax.lax beside XLA, over types, sizes and axes."""

import argparse
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import isoform
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

CLIFF = 1.5  # Times XLA's time.
SHAPES = [(64, 64), (500, 600), (60000, 5)]
FLOATS, INTEGERS, COMPLEX = ["float32", "float64"], ["int32", "uint8"], ["complex64"]
Case = tuple[str, Callable[..., Any], list[Any]]
rng = np.random.default_rng(0)

OF_FLOATS = """acos acosh asin asinh atan atanh bessel_i0e bessel_i1e cbrt ceil cos cosh digamma erf
    erf_inv erfc exp exp2 expm1 floor is_finite lgamma log log1p logistic round rsqrt sin sinh sqrt
    tan tanh abs neg sign square"""
OF_TWO_FLOATS = "add atan2 div igamma igammac max mul nextafter pow rem lt polygamma zeta"
OF_TWO_INTEGERS = "add div rem mul max bitwise_xor shift_left shift_right_logical"
ALONG_AN_AXIS = "cumsum cumprod cummax cumlogsumexp"


def array(shape: tuple[int, ...], dtype: str) -> Any:
    if "int" in dtype:
        return rng.integers(1, 100, shape).astype(dtype)
    values = rng.uniform(0.1, 0.9, shape)
    return (values + 1j * values[::-1] if "complex" in dtype else values).astype(jnp.dtype(dtype))


def elementwise() -> Iterator[Case]:
    for names, count, types in [
        (OF_FLOATS, 1, FLOATS),
        (OF_TWO_FLOATS, 2, FLOATS),
        ("clz population_count bitwise_not", 1, INTEGERS),
        (OF_TWO_INTEGERS, 2, INTEGERS),
        ("abs exp log sqrt tanh conj", 1, COMPLEX),
        ("mul div pow", 2, COMPLEX),
        ("exp tanh", 1, ["bfloat16", "float16"]),
        ("clamp", 3, FLOATS),
    ]:
        for name in names.split():
            for dtype in types:
                yield name, getattr(lax, name), [array((200, 300), dtype) for _ in range(count)]
    x = array((500, 600), "float32")
    for dtype in "bfloat16", "float16", "float64", "int32", "int64", "uint8":
        yield f"convert to {dtype}", lambda x, dtype=dtype: x.astype(dtype), [x]
    yield "integer_pow", lambda x: x**5, [x]
    yield "select_n", lambda x: lax.select_n((x * 3).astype(int), x, -x, 2 * x), [x]
    yield "reduce_precision", lambda x: lax.reduce_precision(x, 5, 10), [x]
    yield "betainc", lambda x: lax.betainc(x + 1, x + 2, x), [x[:20]]


def along(x: Any, axis: int) -> dict[str, Callable[[Any], Any]]:
    count = x.shape[axis]
    at = rng.integers(0, count, count)
    functions: dict[str, Callable[[Any], Any]] = {
        "reduce_sum": lambda x: x.sum(axis),
        "reduce_max": lambda x: x.max(axis),
        "reduce_prod": lambda x: x.prod(axis),
        "reduce_or": lambda x: (x > 50).any(axis),
        "argmax": lambda x: x.argmax(axis),
        "sort": lambda x: jnp.sort(x, axis),
        "argsort": lambda x: jnp.argsort(x, axis),
        "top_k": lambda x: lax.top_k(jnp.moveaxis(x, axis, -1), 3),
        "rev": lambda x: lax.rev(x, [axis]),
        "concatenate": lambda x: lax.concatenate([x, x], axis),
        "slice": lambda x: lax.slice_in_dim(x, 1, count, 2, axis),
        "pad": lambda x: lax.pad(x, x[0, 0], [(1, 1, k == axis) for k in range(2)]),
        "gather": lambda x: jnp.take(x, at, axis),
        "scatter_add": lambda x: x.at[(slice(None),) * axis + (at,)].add(x),
        "scatter_max": lambda x: x.at[(slice(None),) * axis + (at,)].max(x),
    }
    for name in ALONG_AN_AXIS.split()[: 4 if x.dtype.kind == "f" else 3]:
        functions[name] = lambda x, name=name: getattr(lax, name)(x, axis)  # type: ignore[misc]
    return functions


def along_axes() -> Iterator[Case]:
    for shape, dtype in zip(SHAPES, ["int32", "float32", "float64"], strict=True):
        x = array(shape, dtype)
        yield "transpose", jnp.transpose, [x]
        for axis in 0, 1:
            yield from ((f"{name} on axis {axis}", f, [x]) for name, f in along(x, axis).items())


def windows_and_noise() -> Iterator[Case]:
    image, key = array((8, 56, 56, 32), "float32"), np.array([0, 1], np.uint32)
    for name, start, op in ("max", -np.inf, lax.max), ("sum", 0.0, lax.add):
        for width, step in (2, 2), (3, 2):
            amounts = (1, width, width, 1), (1, step, step, 1), "SAME"

            def pool(x: Any, given: Any = (start, op, *amounts)) -> Any:
                return lax.reduce_window(x, *given)

            yield f"reduce_window_{name} {width}", pool, [image]
            yield (
                f"its gradient, {name} {width}",
                jax.grad(lambda x, f=pool: (f(x) ** 2).sum()),
                [image],
            )
    yield "rng_bit_generator", lambda k: lax.rng_bit_generator(jnp.tile(k, 2), (10**5,)), [key]
    for name, draw in {
        "bits": lambda k: jax.random.bits(k, (10**5,)),
        "normal": lambda k: jax.random.normal(k, (10**5,), "float32"),
        "gamma": lambda k: jax.random.gamma(k, 2.0, (2000,)),
        "poisson": lambda k: jax.random.poisson(k, 4.0, (2000,)),
        "permutation": lambda k: jax.random.permutation(k, 10**5),
        "categorical": lambda k: jax.random.categorical(k, jnp.zeros((100, 1000))),
    }.items():
        yield f"random {name}", draw, [key]


def matrices() -> Iterator[Case]:
    for shape in (2000, 3, 3), (100, 8, 8), (10, 32, 32), (300, 300):
        a = array(shape, "float64")
        a = a @ a.swapaxes(-1, -2) + np.eye(shape[-1])
        for name in "cholesky", "lu", "qr", "eigh", "svd":
            yield name, getattr(lax.linalg, name), [a]
        yield "triangular_solve", lambda a: lax.linalg.triangular_solve(a, a, left_side=True), [a]
        yield "solve", jnp.linalg.solve, [a, a[..., :1]]
    for shape in (4096,), (2**18,), (256, 256), (500, 100), (30, 1009):
        for dtype in FLOATS:
            x = array(shape, dtype)
            yield "fft", jnp.fft.fft, [x + 1j * x]
            yield "rfftn", jnp.fft.rfftn, [x]
    yield "dot_general", jnp.matmul, [array((200, 200), "complex64")] * 2


def seconds(call: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 2 or (len(times) < 30 and sum(times) < 0.05):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def ratio(function: Callable[..., Any], arrays: list[Any]) -> tuple[float, float]:
    """Our time over XLA's, and the seconds that our compile takes."""
    lowered, on_device = jax.jit(function).lower(*arrays), jax.device_put(arrays)
    theirs, start = lowered.compile(), time.perf_counter()
    ours, built = isoform.compile(lowered, threads=1, cache=False), time.perf_counter() - start
    peer = seconds(lambda: jax.block_until_ready(theirs(*on_device)))
    return seconds(lambda: ours(*arrays)) / peer, built


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="times only the cases that match")
    pattern = parser.parse_args().pattern
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    ratios = []
    for group in elementwise, along_axes, windows_and_noise, matrices:
        for name, function, arrays in group():
            label = f"{name}, {arrays[0].dtype}{list(arrays[0].shape)}"
            if re.search(pattern, label):
                times, built = ratio(function, arrays)
                ratios.append(times)
                mark = "  CLIFF" if times > CLIFF else ""
                print(
                    f"{label:56}{times:7.2f} of XLA's time, built in {built:5.2f} s{mark}",
                    flush=True,
                )
    cliffs = sum(times > CLIFF for times in ratios)
    print(
        f"geometric mean {np.exp(np.log(ratios).mean()):.2f}; {cliffs} of {len(ratios)} are cliffs"
    )
    return int(cliffs > 0)


if __name__ == "__main__":
    sys.exit(main())
