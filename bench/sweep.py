#!/usr/bin/env python3
"""Hunts for cliffs: times products and convolutions of awkward shapes beside their peers.

Programs in JAX, channels last, race XLA. Those in ONNX, channels first, race ONNX Runtime. The
shapes follow from the seed, and a case's number reproduces it.
"""

import argparse
import math
import os
import random
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from workload import JaxProgram, OnnxProgram, normal

CLIFF = 1.3  # Times the peer's time.
FEWEST_TERMS, MOST_TERMS = 3e5, 2e8  # Multiply-adds in a case.

Program = JaxProgram | OnnxProgram
Case = tuple[str, Callable[[], Program]]


def size(draw: random.Random, most: int) -> int:
    """Each order of magnitude is as likely as another. Many are at or beside a power of two."""
    value = round(most ** draw.random())
    beside = max(1, 2 ** round(math.log2(value)) + draw.choice((-1, 0, 0, 1)))
    return draw.choice((value, beside))


def onnx_node(
    op: str, arrays: list[np.ndarray], weights: int, path: Path, **attrs: object
) -> Program:
    from onnx import TensorProto, helper, numpy_helper, save

    named = {f"x{k}": array for k, array in enumerate(arrays)}
    inputs = dict(list(named.items())[: len(arrays) - weights])
    graph = helper.make_graph(
        [helper.make_node(op, list(named), ["y"], **attrs)],
        op,
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, a.shape) for n, a in inputs.items()],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(a, n) for n, a in named.items() if n not in inputs],
    )
    save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return OnnxProgram(path, inputs)


def product(draw: random.Random, in_onnx: bool, path: Path) -> Case | None:
    batch = draw.choice((1, 1, 1, size(draw, 2000)))
    m, k, n = (size(draw, 4096 if batch == 1 else 256) for _ in range(3))
    if not FEWEST_TERMS <= batch * m * k * n <= MOST_TERMS:
        return None
    weights = draw.randrange(2) if batch == 1 else 0
    left, right = (
        ("mk", "kn")
        if in_onnx and batch > 1
        else (draw.choice(("mk", "km")), draw.choice(("kn", "nk")))
    )
    lead = "b" * (batch > 1)
    sizes = {"b": batch, "m": m, "k": k, "n": n}

    def make() -> Program:
        import jax.numpy as jnp

        a, b = (normal(*(sizes[label] for label in lead + side)) for side in (left, right))
        if in_onnx and lead:
            return onnx_node("MatMul", [a, b], 0, path)
        if in_onnx:
            return onnx_node(
                "Gemm", [a, b], weights, path, transA=left == "km", transB=right == "nk"
            )
        formula = f"{lead}{left},{lead}{right}->{lead}mn"
        return JaxProgram(
            lambda x, y: jnp.einsum(formula, x, y), [a, b][: 2 - weights], [b] * weights
        )

    return f"{lead}{left},{lead}{right} b={batch} m={m} k={k} n={n}{' weight' * weights}", make


@dataclass
class Convolution:
    batch: int
    image: list[int]
    groups: int
    inputs: int  # In each group, as the outputs are.
    outputs: int
    window: int
    stride: int
    dilation: int
    border: int
    is_transposed: bool

    def terms(self) -> float:
        pixels = math.prod(self.image) / (1 if self.is_transposed else self.stride) ** len(
            self.image
        )
        return float(
            self.batch
            * pixels
            * self.groups
            * self.inputs
            * self.outputs
            * self.window ** len(self.image)
        )

    def in_onnx(self, path: Path) -> Program:
        rank, groups = len(self.image), self.groups
        features = (
            (groups * self.inputs, self.outputs)
            if self.is_transposed
            else (groups * self.outputs, self.inputs)
        )
        arrays = [
            normal(self.batch, groups * self.inputs, *self.image),
            normal(*features, *[self.window] * rank),
        ]
        return onnx_node(
            "ConvTranspose" if self.is_transposed else "Conv",
            arrays,
            1,
            path,
            group=groups,
            strides=[self.stride] * rank,
            dilations=[self.dilation] * rank,
            pads=[self.border] * 2 * rank,
        )

    def in_jax(self) -> Program:
        from jax import lax

        rank = len(self.image)
        space, ones, strides = "DHW"[-rank:], [1] * rank, [self.stride] * rank
        border = (
            (self.window - 1) * self.dilation - self.border if self.is_transposed else self.border
        )

        def convolve(x: np.ndarray, w: np.ndarray) -> object:
            return lax.conv_general_dilated(
                x,
                w,
                ones if self.is_transposed else strides,
                [(border, border)] * rank,
                strides if self.is_transposed else ones,
                [self.dilation] * rank,
                (f"N{space}C", f"{space}IO", f"N{space}C"),
                self.groups,
            )

        x = normal(self.batch, *self.image, self.groups * self.inputs)
        return JaxProgram(
            convolve, [x], [normal(*[self.window] * rank, self.inputs, self.groups * self.outputs)]
        )


def convolution(draw: random.Random, in_onnx: bool, path: Path, is_transposed: bool) -> Case | None:
    rank = draw.choice((1, 2, 2, 2, 3))
    window = draw.choice((1, 2, 3, 3, 3, 4, 5, 7) + (9, 16, 31) * (rank == 1))
    dilation = draw.choice((1, 1, 1, 2, 4))
    span = (window - 1) * dilation + 1
    groups = draw.choice((1, 1, 1, size(draw, 256)))
    is_depthwise = groups > 1 and draw.random() < 0.5
    c = Convolution(
        batch=draw.choice((1, 1, 2, 5)),
        image=[span + size(draw, (8000, 200, 30)[rank - 1]) for _ in range(rank)],
        groups=groups,
        inputs=1 if is_depthwise else size(draw, 512 // groups),
        outputs=1 if is_depthwise else size(draw, 512 // groups),
        window=window,
        stride=draw.choice((2, 2, 3, 4) if is_transposed else (1, 1, 2, 3)),
        dilation=dilation,
        border=draw.choice((0, span // 2)),
        is_transposed=is_transposed,
    )
    spread = c.stride**rank if is_transposed else 1  # The peers may multiply the zeros.
    if c.terms() < FEWEST_TERMS or c.terms() * spread > MOST_TERMS:
        return None
    name = (
        f"{c.batch}x{c.image} {c.groups}x({c.inputs}->{c.outputs}) window={window} "
        f"stride={c.stride} dilation={dilation} border={c.border}"
    )
    return name, (lambda: c.in_onnx(path)) if in_onnx else c.in_jax


def draw_case(seed: int, number: int, path: Path) -> tuple[str, Case]:
    draw = random.Random(f"{seed} {number}")
    in_onnx, kind = bool(number % 2), ("product", "convolution", "transposed")[number // 2 % 3]
    case = None
    while case is None:
        case = (
            product(draw, in_onnx, path)
            if kind == "product"
            else convolution(draw, in_onnx, path, kind == "transposed")
        )
    return f"{kind} {'ONNX' if in_onnx else 'JAX'}", case


def slowdown(program: Program) -> tuple[float, float, float]:
    """Our time over the peer's, our time, and our time to compile."""
    import entrants
    from compare import check, median_seconds

    field = [entrants.ours(program, 1), *entrants.main_peers(program, 1)]
    check(field[0], field[1].call())
    rounds = [[median_seconds(entrant.call, 0.004) for entrant in field] for _ in range(3)]
    ours, *peers = np.min(rounds, axis=0)
    return ours / min(peers), ours, field[0].compile_seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="only these cases")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    ratios = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for number in options.numbers or range(options.count):
            kind, (name, make) = draw_case(options.seed, number, Path(folder, "case.onnx"))
            ratio, seconds, compiling = slowdown(make())
            ratios[kind].append(ratio)
            if ratio > CLIFF or compiling > 1 or options.numbers:
                print(
                    f"{number:4} {ratio:5.2f}x {seconds * 1e3:7.3f} ms,",
                    f"built in {compiling:.2f} s:",
                    kind,
                    name,
                    flush=True,
                )
    for kind, found in ratios.items():
        print(
            f"{kind:17} {statistics.geometric_mean(found):.2f} of the peer's time, "
            f"{max(found):.2f} at worst; "
            f"{sum(ratio > CLIFF for ratio in found)} of {len(found)} over {CLIFF}"
        )
    return int(any(max(found) > CLIFF for found in ratios.values()))


if __name__ == "__main__":
    sys.exit(main())
