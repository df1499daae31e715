"""Instruction selection for a made-up accelerator: its ops and rules are in npu.rules."""

import math
import re
from pathlib import Path

import isoform
import jax
import jax.numpy as jnp

LAUNCH_CYCLES = 500
ARRAY_PRODUCTS_A_CYCLE = 256
HOST_ELEMENTS_A_CYCLE = 4


def cycles(op: isoform.Op) -> float:
    """The array is quick once it has started. All else runs on a small host core."""
    elements = math.prod(op.shape)
    if op.name in ("gemm", "dense_relu"):
        return LAUNCH_CYCLES + elements * op.operands[0].shape[1] / ARRAY_PRODUCTS_A_CYCLE
    if op.name == "dot":
        axes = zip(op.operands[0].shape, op.attributes["a_labels"], strict=True)
        terms = math.prod(size for size, label in axes if label < 0)
        return elements * terms / HOST_ELEMENTS_A_CYCLE
    return 0 if op.is_constant else elements / HOST_ELEMENTS_A_CYCLE


def classifier(x: jax.Array, w1: jax.Array, b1: jax.Array, w2: jax.Array) -> jax.Array:
    return jnp.maximum(x @ w1 + b1, 0) @ w2


def select(batch: int, features: int) -> None:
    shapes = [(batch, features), (features, features), (features,), (features, 10)]
    program = jax.jit(classifier).lower(*(jnp.zeros(shape) for shape in shapes))
    result = isoform.optimize(
        program, rules=[Path(__file__).with_name("npu.rules")], cost=cycles, numerics="strict"
    )
    assert isoform.equal(program, result.text, numerics="strict")

    cost = result.report["cost"]
    print(f"batch {batch}, {features} features: {cost['before']:.0f} -> {cost['after']:.0f} cycles")
    for instruction in re.findall(r'stablehlo\.composite "([\w.]+)"', result.text):
        print(f"  {instruction}")
    for rule in result.report["why_not"]:
        print(f"  not {rule['rule']}: {rule['reason']}")


if __name__ == "__main__":
    select(batch=64, features=256)
    select(batch=1, features=16)  # Too small to be worth a launch.
