#!/usr/bin/env python3
"""Time each workload with and without rewriting. Exits with 1 if rewriting slows one by over 5%.

The two kernels take turns of 2 ms. Longer turns let the machine's drift hide so small a difference.
"""

import argparse
import os
import statistics
import sys
import time

import entrants
import jax_workloads  # noqa: F401 - registers its workloads.
import onnx_workloads  # noqa: F401
import search_workloads  # noqa: F401
from workload import select

TURN_SECONDS = 0.002
LEAST_TURNS = 12
LEAST_GAIN = 0.95


def turn(call: entrants.Call) -> float:
    call()  # Brings its data back into the caches.
    calls, start = 0, time.perf_counter()
    while calls == 0 or time.perf_counter() - start < TURN_SECONDS:
        call()
        calls += 1
    return (time.perf_counter() - start) / calls


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads or groups (default: all)")
    parser.add_argument("--seconds", type=float, default=1.5, help="for each workload")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

    gains = []
    for name, (_, build) in select(parser, args.names).items():
        program = build()
        plain, rewritten = (entrants.ours(program, 1, optimize).call for optimize in (False, True))
        ratios: list[float] = []
        deadline = time.perf_counter() + args.seconds
        while len(ratios) < LEAST_TURNS or time.perf_counter() < deadline:
            ratios.append(turn(plain) / turn(rewritten))
        gains.append(statistics.median(ratios))
        print(f"{name:24}{gains[-1]:7.2f}x", flush=True)
    print(f"rewriting gives {statistics.geometric_mean(gains):.2f}x, the least {min(gains):.2f}x")
    return int(min(gains) < LEAST_GAIN)


if __name__ == "__main__":
    sys.exit(main())
