#!/usr/bin/env python3
"""Times isoform beside XLA, ONNX Runtime, IREE and OpenVINO in one process, and draws the chart.

Results are checked first. A speedup is the peer's time over ours.
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from workload import REGISTRY, select

if TYPE_CHECKING:
    from entrants import Call, Entrant

TOLERANCE = 2e-4  # The largest error, as a share of the largest expected magnitude.
COLOURS = {"XLA": "#2563eb", "ONNX Runtime": "#0d9488", "IREE": "#d97706", "OpenVINO": "#9333ea"}


@dataclass
class Row:
    workload: str
    group: str
    peer: str
    seconds: dict[str, float]
    compile_seconds: dict[str, float]

    def speedup(self, over: str) -> float:
        return self.seconds[over] / self.seconds["isoform"]


def check(entrant: "Entrant", expected: Any) -> None:
    def arrays(result: Any) -> list[np.ndarray]:
        return [np.asarray(a) for a in (result if isinstance(result, list | tuple) else [result])]

    for got, want in zip(arrays(entrant.call()), arrays(expected), strict=True):
        error = np.abs(got.astype(float) - want).max() / np.abs(want).max()
        if got.shape != want.shape or not error <= TOLERANCE:
            raise ValueError(f"{entrant.name} is wrong: relative error {error:.2g}")


def median_seconds(call: "Call", budget: float) -> float:
    samples: list[float] = []
    deadline = time.perf_counter() + budget
    while len(samples) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples)


def race(name: str, options: argparse.Namespace) -> Row:
    import entrants

    group, make = REGISTRY[name]
    program = make()
    peers = entrants.main_peers(program, options.threads)
    field = [entrants.ours(program, options.threads), *peers]
    if options.ablate:
        field.append(entrants.ours(program, options.threads, optimize=False))
    expected = peers[0].call()
    for entrant in field:
        check(entrant, expected)
    try:
        if not options.main_peers and (other := entrants.other_peer(program, options.threads)):
            check(other, expected)
            field.append(other)
    except Exception as error:  # A third party's failure must not hide the row.
        print(f"{name}: left out a peer: {str(error).splitlines()[0][:160]}", file=sys.stderr)

    # In turns, so that drift hits all alike; warmed until the last one's workers stop spinning.
    times: list[list[float]] = [[] for _ in field]
    for _ in range(options.rounds):
        for entrant, kept in zip(field, times, strict=True):
            median_seconds(entrant.call, 0.15 if options.threads > 1 else 0.03)
            kept.append(median_seconds(entrant.call, 0.1))
    row = Row(name, group, peers[0].name, {}, {})
    for seconds, k in sorted((statistics.median(kept), k) for k, kept in enumerate(times)):
        row.seconds.setdefault(field[k].name, seconds)
        row.compile_seconds.setdefault(field[k].name, field[k].compile_seconds)
    return row


def print_row(row: Row) -> None:
    others = sorted(set(row.seconds) - {"isoform", row.peer})
    cells = [f"{name} {row.speedup(name):6.2f}x" for name in [row.peer, *others]]
    built = (
        f"built in {row.compile_seconds['isoform']:.2f} s / {row.compile_seconds[row.peer]:.2f} s"
    )
    ours = f"{row.seconds['isoform'] * 1e3:8.3f} ms"
    print(f"{row.group:10}{row.workload:24}{ours} | {built} | {' | '.join(cells)}", flush=True)


def print_summary(rows: list[Row]) -> None:
    print("\n| Group | Peer | Workloads | Geometric mean | Median | Worst |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for group in dict.fromkeys(row.group for row in rows):
        members = [row for row in rows if row.group == group]
        for peer in COLOURS:
            if speedups := [row.speedup(peer) for row in members if peer in row.seconds]:
                averages = statistics.geometric_mean, statistics.median, min
                cells = " | ".join(f"{average(speedups):.2f}" for average in averages)
                print(f"| {group} | {peer} | {len(speedups)} | {cells} |")
    times = [row.compile_seconds for row in rows if row.peer == "XLA"]
    if times:
        ratio = statistics.geometric_mean(t["isoform"] / t["XLA"] for t in times)
        print(f"compile time: {ratio:.2f} times XLA's")


def draw(rows: list[Row], threads: int, path: Path) -> None:
    from matplotlib import pyplot, ticker

    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "isoform", "font.size": 9})
    figure, axes = pyplot.subplots(figsize=(8, 1 + 0.3 * len(rows)), layout="constrained")
    for peer, colour in COLOURS.items():
        found = [(k, row) for k, row in enumerate(rows) if peer in row.seconds]
        if not found:
            continue
        places = [k + (-0.19 if peer == row.peer else 0.19) for k, row in found]
        speedups = [row.speedup(peer) for _, row in found]
        bars = axes.barh(places, [s - 1 for s in speedups], 0.38, 1, color=colour, label=peer)
        axes.bar_label(bars, [f"{s:.2f}" for s in speedups], padding=2, fontsize=7)
    axes.set_yticks(range(len(rows)), [f"{row.workload} ({row.group})" for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xscale("log")
    axes.set_xlim(min(0.5, axes.get_xlim()[0] / 1.4), axes.get_xlim()[1] * 1.4)
    axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%gx"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"The peer's time over isoform's on {threads} thread(s); left of 1x is a loss")
    axes.legend(loc="upper right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads or groups (default: all)")
    parser.add_argument("--threads", type=int, default=1, help="cores for every entrant")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ablate", action="store_true", help="also time isoform with no rewrites")
    parser.add_argument("--main-peers", action="store_true", help="leave out IREE and OpenVINO")
    parser.add_argument("--chart", type=Path, default=Path("build/speedups.svg"))
    parser.add_argument("--json", type=Path, help="write every time here")
    options = parser.parse_args()

    # Before any library sizes its thread pool.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    for module in ("jax_workloads", "search_workloads", "onnx_workloads"):
        importlib.import_module(module)

    rows, failed = [], 0
    for name in select(parser, options.names):
        try:
            rows.append(race(name, options))
            print_row(rows[-1])
        except Exception as error:  # One failure must not hide the other rows.
            print(f"{name} FAILED: {error}", flush=True)
            failed += 1
    print_summary(rows)
    if options.json:
        options.json.write_text(json.dumps([asdict(row) for row in rows], indent=1))
    if rows:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        draw(rows, options.threads, options.chart)
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
