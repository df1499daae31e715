#!/usr/bin/env python3
"""Set each workload's predicted time under saturation beside the same rules applied greedily.

Both go through `isoform compile`, with the weights as constants. Exits with 1 if saturation is
worse on any workload, or, when all are run, clearly better on fewer than three.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax_workloads  # noqa: F401 - registers its workloads.
import numpy as np
import onnx_workloads  # noqa: F401
from measure import add_command_flag, measure
from workload import JaxProgram, OnnxProgram, select

CLEARLY_BETTER = 1.1
ROUNDING = 1e-9  # The kernels of two equal plans may be summed in two orders.


def write_workload(program: JaxProgram | OnnxProgram, folder: Path) -> list[str]:
    """The arguments that name the program and bind its weights or shapes."""
    if isinstance(program, OnnxProgram):
        shapes = (f"{name}={'x'.join(map(str, x.shape))}" for name, x in program.inputs.items())
        return [str(program.path), *(f"--shape={shape}" for shape in shapes)]
    import jax

    lowered = jax.jit(program.function).lower(*program.inputs, *program.weights)
    (folder / "program.mlir").write_text(lowered.as_text())
    arguments = [str(folder / "program.mlir")]
    for position, weight in enumerate(program.weights, start=len(program.inputs)):
        np.save(folder / f"{position}.npy", weight)
        arguments.append(f"--constant={position}={folder / f'{position}.npy'}")
    return arguments


def compile_report(isoform: str, arguments: list[str], folder: Path) -> dict[str, Any]:
    report = folder / "report.json"
    outputs = ["-o", str(folder / "kernel.o"), "--report", str(report)]
    measure([isoform, "compile", *arguments, *outputs, "--threads=1", "--quiet"])
    return dict(json.loads(report.read_text()))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads or groups (default: all)")
    parser.add_argument("--time-limit", type=float, default=600, help="for each greedy search")
    add_command_flag(parser)
    args = parser.parse_args()
    chosen = select(parser, args.names)

    print("| Workload | Input µs | Greedy µs | Saturation µs | Greedy / saturation |")
    print("| --- | ---: | ---: | ---: | ---: |")
    gains = []
    for name, (_, build) in chosen.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            arguments = write_workload(build(), folder)
            saturated = compile_report(args.isoform, arguments, folder)
            arguments += ["--greedy", f"--time-limit={args.time_limit}"]
            greedy = compile_report(args.isoform, arguments, folder)
        costs = [greedy["cost"]["before"], greedy["cost"]["after"], saturated["cost"]["after"]]
        gains.append(costs[1] / costs[2])
        note = " (greedy ran out of time)" * (greedy["saturation"]["stop_reason"] == "time_limit")
        columns = " | ".join(f"{cost * 1e6:.2f}" for cost in costs)
        print(f"| {name} | {columns} | {gains[-1]:.3f}{note} |", flush=True)

    better = sum(gain >= CLEARLY_BETTER for gain in gains)
    worse = sum(gain < 1 - ROUNDING for gain in gains)
    print(
        f"\nGeometric mean {statistics.geometric_mean(gains):.2f}x. Of {len(gains)} workloads, "
        f"saturation is at least {CLEARLY_BETTER}x better on {better}, and worse on {worse}."
    )
    return int(worse > 0 or (not args.names and better < 3))


if __name__ == "__main__":
    sys.exit(main())
