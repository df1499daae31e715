#!/usr/bin/env python3
"""Run the engine and egglog side by side on a folder of .egg files.

Each run is a process of its own on one thread. Times are CPU seconds, without egglog's start-up;
memory is the peak of the whole process. Exits with 1 if the engines disagree on a count, or differ
from the folder's expected.json.
"""

import argparse
import json
import os
import statistics
import sys
import time
from pathlib import Path

from measure import Measured, add_command_flag, measure


def run_egglog(path: Path) -> dict[str, float]:
    os.environ["RAYON_NUM_THREADS"] = "1"
    from egglog import bindings

    graph = bindings.EGraph()
    start = time.process_time()
    commands = graph.parse_program(path.read_text(encoding="utf-8-sig"))
    graph.run_program(*commands)
    seconds = time.process_time() - start
    datatype = next(c for c in commands if isinstance(c, bindings.Datatype))
    sizes = graph.parse_program("".join(f"(print-size {v.name})" for v in datatype.variants))
    return {"nodes": sum(table.size for table in graph.run_program(*sizes)), "seconds": seconds}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent / "egg")
    parser.add_argument("--repeats", type=int, default=3, help="the best of them counts")
    parser.add_argument("--egglog", type=Path, help=argparse.SUPPRESS)
    add_command_flag(parser)
    args = parser.parse_args()
    if args.egglog:
        print(json.dumps(run_egglog(args.egglog)))
        return 0
    files = sorted(args.folder.glob("*.egg"))
    if not files:
        parser.error(f"there is no .egg file in {args.folder}")
    answers = args.folder / "expected.json"
    expected = json.loads(answers.read_text()) if answers.exists() else {}

    print("| File | Nodes | Classes | isoform s | egglog s | Speedup | isoform MiB | egglog MiB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    speedups, wrong = [], []
    for path in files:
        ours: list[Measured] = []
        theirs: list[Measured] = []
        for _ in range(args.repeats):
            ours.append(measure([args.isoform, "saturate", path, "--json"]))
            theirs.append(measure([sys.executable, __file__, "--egglog", path]))
        counts, peer = json.loads(ours[0].output), json.loads(theirs[0].output)
        wanted = expected.get(path.name, counts)
        if counts["nodes"] != peer["nodes"] or any(
            counts[key] != wanted[key] for key in ("nodes", "classes")
        ):
            wrong.append(path.name)
        # Ours includes start-up, so as not to rest on the engine's own clock.
        our_seconds = min(run.cpu_seconds for run in ours)
        their_seconds = min(json.loads(run.output)["seconds"] for run in theirs)
        speedups.append(their_seconds / our_seconds)
        print(
            f"| {path.stem} | {counts['nodes']} | {counts['classes']} | {our_seconds:.2f} "
            f"| {their_seconds:.2f} | {speedups[-1]:.1f}x "
            f"| {ours[0].peak_mib:.0f} | {theirs[0].peak_mib:.0f} |",
            flush=True,
        )
    print(f"\nGeometric mean: {statistics.geometric_mean(speedups):.1f}x")
    if wrong:
        print(f"Wrong counts: {', '.join(wrong)}", file=sys.stderr)
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
