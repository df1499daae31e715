#!/usr/bin/env python3
"""Run the cost model's benchmark, say how good the predictions are, and draw them.

Build it with `cmake --build build/release --target bench_cost_model`, and run `isoform calibrate`.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

CLEAR_DIFFERENCE = 1.1  # Pairs that are closer than this have no right order.


@dataclass(frozen=True)
class Timing:
    predicted: float
    measured: float

    @property
    def error(self) -> float:
        return abs(self.predicted / self.measured - 1)


Pair = tuple[Timing, Timing]


def run(program: Path, pattern: str) -> dict[tuple[str, ...], Timing]:
    """Seconds, by the parts of each benchmark's name."""
    command = [str(program), "--benchmark_format=json", f"--benchmark_filter={pattern}"]
    return {
        tuple(part for part in row["run_name"].split("/") if ":" not in part): Timing(
            row["predicted"], row["cpu_time"] * 1e-9
        )
        for row in json.loads(subprocess.check_output(command))["benchmarks"]
        if row["aggregate_name"] == "least"
    }


def is_clear(pair: Pair) -> bool:
    fast, slow = sorted(timing.measured for timing in pair)
    return slow > CLEAR_DIFFERENCE * fast


def is_ordered_rightly(pair: Pair) -> bool:
    a, b = pair
    return (a.predicted - b.predicted) * (a.measured - b.measured) > 0


def summarize(kernels: dict[str, list[Timing]], pairs: dict[str, list[Pair]]) -> None:
    every_kernel = [timing for timings in kernels.values() for timing in timings]
    print(f"{'kernels':24} {'count':>6} {'median error':>13} {'predicted / measured':>21}")
    for kind, timings in (kernels | {"all": every_kernel}).items():
        if timings:
            error = statistics.median(t.error for t in timings)
            bias = statistics.median(t.predicted / t.measured for t in timings)
            print(f"{kind:24} {len(timings):6} {error:13.0%} {bias:21.2f}")

    every_pair = [pair for some in pairs.values() for pair in some]
    print(f"\n{'pairs':24} {'count':>6} {'differ by 10%':>14} {'ordered rightly':>16}")
    for kind, some in (pairs | {"all": every_pair}).items():
        clear = [pair for pair in some if is_clear(pair)]
        print(f"{kind:24} {len(some):6} {len(clear):14} {sum(map(is_ordered_rightly, clear)):16}")


def draw(kernels: dict[str, list[Timing]], pairs: dict[str, list[Pair]], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 5.5), layout="constrained")
    for number, (kind, timings) in enumerate(kernels.items()):
        points = [t.measured for t in timings], [t.predicted for t in timings]
        left.scatter(*points, s=14, marker="os^"[number % 3], label=kind)
    left.set(title="Kernels", xlabel="measured seconds", ylabel="predicted seconds")
    for number, (kind, some) in enumerate(pairs.items()):
        measured = [a.measured / b.measured for a, b in some]
        predicted = [a.predicted / b.predicted for a, b in some]
        right.scatter(measured, predicted, s=14, marker="os^"[number % 3], label=kind)
    right.set(title="Equivalent programs", xlabel="measured ratio", ylabel="predicted ratio")
    right.axhline(1, color="gray", linewidth=0.5)
    right.axvline(1, color="gray", linewidth=0.5)
    for axes in (left, right):
        axes.set(xscale="log", yscale="log")
        ends = axes.get_xlim()
        axes.plot(ends, ends, color="gray", linewidth=0.8)
        axes.legend(fontsize=8)
    figure.savefig(path)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).parents[1] / "build/release/bin/bench_cost_model"
    parser.add_argument("--program", type=Path, default=default)
    parser.add_argument("--filter", default=".", help="a regular expression for the names")
    parser.add_argument("--chart", type=Path, help="an .svg or .png file")
    args = parser.parse_args()

    timings = run(args.program, args.filter)
    kernels: dict[str, list[Timing]] = defaultdict(list)
    pairs: dict[str, list[Pair]] = defaultdict(list)
    for name, timing in timings.items():
        if name[0] == "kernel":
            kernels[name[1]].append(timing)
        elif name[-1] == "0" and (other := timings.get((*name[:-1], "1"))):
            pairs[name[1]].append((timing, other))
    summarize(kernels, pairs)
    if args.chart:
        draw(kernels, pairs, args.chart)
    return 0


if __name__ == "__main__":
    sys.exit(main())
