#!/usr/bin/env python3
"""Time each textbook formula beside its hand-optimized twin. isoform compiles both."""

import argparse
import os
import statistics
import time

import entrants
from ablation import LEAST_TURNS, turn
from compare import check
from formulas import FORMULAS

NEAR = 2.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="formulas (default: all)")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each formula")
    args = parser.parse_args()
    if unknown := set(args.names) - set(FORMULAS):
        parser.error(f"no such formula: {', '.join(sorted(unknown))}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

    print(f"{'formula':28}{'as written':>12}{'optimized':>12}   (times the twin's time)")
    near = []
    for name in args.names or FORMULAS:
        written, twin = FORMULAS[name]().programs()
        field = [entrants.ours(written, 1, optimize=False), entrants.ours(written, 1)]
        expert = entrants.ours(twin, 1)
        for entrant in (field[1], expert):
            check(entrant, field[0].call())
        turns: list[list[float]] = []
        deadline = time.perf_counter() + args.seconds
        while len(turns) < LEAST_TURNS or time.perf_counter() < deadline:
            turns.append([turn(entrant.call) / turn(expert.call) for entrant in field])
        before, after = map(statistics.median, zip(*turns, strict=True))
        near.append(after <= NEAR)
        print(f"{name:28}{before:12.2f}{after:12.2f}", flush=True)
    print(f"{sum(near)} of {len(near)} come within {NEAR:g} times their twin")


if __name__ == "__main__":
    main()
