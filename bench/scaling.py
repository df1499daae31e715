#!/usr/bin/env python3
"""Check that `isoform opt` stays linear: ten times the ops, at most 15 times the time and memory.

Every layer of each program has a pair of transposes planted around an elementwise op, and all of
them must go. Each program is optimized twice, and must print the same bytes. Exits with 1 if any
of this fails.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import add_command_flag, measure

MOST_GROWTH = 15
Shape = tuple[int, ...]


def tensor(shape: Shape) -> str:
    return "tensor<" + "".join(f"{size}x" for size in shape) + "f32>"


class Function:
    """StableHLO text, an op at a time."""

    def __init__(self) -> None:
        self.shapes: dict[str, Shape] = {}
        self.arguments: list[str] = []
        self.lines: list[str] = []

    def new_value(self, shape: Shape) -> str:
        name = f"%v{len(self.shapes)}"
        self.shapes[name] = shape
        return name

    def argument(self, *shape: int) -> str:
        self.arguments.append(self.new_value(shape))
        return self.arguments[-1]

    def op(self, text: str, operands: list[str], shape: Shape) -> str:
        name = self.new_value(shape)
        types = ", ".join(tensor(self.shapes[x]) for x in operands)
        self.lines.append(f"  {name} = stablehlo.{text} : ({types}) -> {tensor(shape)}")
        return name

    def apply(self, name: str, *operands: str) -> str:
        return self.op(f"{name} {', '.join(operands)}", list(operands), self.shapes[operands[0]])

    def scalar(self, value: float) -> str:
        name = self.new_value(())
        self.lines.append(f"  {name} = stablehlo.constant dense<{value:.6e}> : tensor<f32>")
        return name

    def broadcast(self, x: str, like: str, dims: list[int]) -> str:
        return self.op(f"broadcast_in_dim {x}, dims = {dims}", [x], self.shapes[like])

    def with_scalar(self, name: str, x: str, value: float) -> str:
        return self.apply(name, x, self.broadcast(self.scalar(value), x, []))

    def dot(self, a: str, b: str, b_axis: int = 0) -> str:
        shape = (self.shapes[a][0], self.shapes[b][1 - b_axis])
        return self.op(f"dot_general {a}, {b}, contracting_dims = [1] x [{b_axis}]", [a, b], shape)

    def over_rows(self, combiner: str, x: str, initial: float) -> str:
        start = self.scalar(initial)
        text = f"reduce({x} init: {start}) applies stablehlo.{combiner} across dimensions = [1]"
        return self.broadcast(self.op(text, [x, start], self.shapes[x][:1]), x, [0])

    def planted_pair(self, x: str) -> str:
        shape = self.shapes[x]
        inner = self.apply("tanh", self.op(f"transpose {x}, dims = [1, 0]", [x], shape[::-1]))
        return self.op(f"transpose {inner}, dims = [1, 0]", [inner], shape)

    def text(self, result: str) -> str:
        arguments = ", ".join(f"{x}: {tensor(self.shapes[x])}" for x in self.arguments)
        returned = tensor(self.shapes[result])
        head = f"func.func @main({arguments}) -> {returned} {{"
        return "\n".join([head, *self.lines, f"  return {result} : {returned}", "}\n"])


def elementwise_chain(ops: int) -> str:
    f = Function()
    x, y = f.argument(16, 32), f.argument(16, 32)
    while len(f.lines) < ops:
        scaled = f.with_scalar("multiply", f.apply("add", x, y), 1 + len(f.lines) / ops)
        x = f.apply("subtract", f.apply("maximum", f.planted_pair(scaled), y), f.apply("abs", x))
    return f.text(x)


def transformer(layers: int) -> str:
    f = Function()
    width = 256

    def dense(x: str, outputs: int) -> str:
        y = f.dot(x, f.argument(f.shapes[x][1], outputs))
        return f.apply("add", y, f.broadcast(f.argument(outputs), y, [1]))

    def mean(x: str) -> str:
        return f.with_scalar("divide", f.over_rows("add", x, 0), width)

    def normalize(x: str) -> str:
        centred = f.apply("subtract", x, mean(x))
        variance = f.with_scalar("add", mean(f.apply("multiply", centred, centred)), 1e-5)
        return f.apply("multiply", centred, f.apply("rsqrt", variance))

    x = f.argument(64, width)
    for _ in range(layers):
        scores = f.with_scalar("multiply", f.dot(dense(x, width), dense(x, width), 1), 1 / 16)
        shifted = f.apply("subtract", scores, f.over_rows("maximum", scores, -1e30))
        weights = f.apply("exponential", shifted)
        weights = f.apply("divide", weights, f.over_rows("add", weights, 0))
        x = normalize(f.apply("add", x, dense(f.dot(weights, dense(x, width)), width)))
        hidden = f.with_scalar("maximum", f.planted_pair(dense(x, 4 * width)), 0)
        x = normalize(f.apply("add", x, dense(hidden, width)))
    return f.text(x)


FAMILIES: list[tuple[str, Callable[[int], str], int]] = [
    ("ops", elementwise_chain, 2000),
    ("transformer layers", transformer, 2),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_command_flag(parser)
    args = parser.parse_args()
    print("| Program | CPU s | MiB | Transposes left | Repeatable |")
    print("| --- | ---: | ---: | ---: | --- |")
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "program.mlir"
        for unit, make, smaller in FAMILIES:
            costs = []
            for size in (smaller, 10 * smaller):
                path.write_text(make(size))
                runs = [measure([args.isoform, "opt", path]) for _ in range(2)]
                seconds, mib = min(run.cpu_seconds for run in runs), runs[0].peak_mib
                left = runs[0].output.count("stablehlo.transpose")
                same = runs[0].output == runs[1].output
                print(
                    f"| {size} {unit} | {seconds:.2f} | {mib:.0f} | {left} | {same} |", flush=True
                )
                costs.append((seconds, mib))
                passed &= same and left == 0
            time, memory = (large / small for small, large in zip(*costs, strict=True))
            print(f"| growth | {time:.1f}x | {memory:.1f}x | | |")
            passed &= max(time, memory) <= MOST_GROWTH
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
