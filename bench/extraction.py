#!/usr/bin/env python3
"""Run `isoform extract` on a folder of serialized e-graphs, and compare with the best known costs.

The folder holds the graphs and best_known.json, which maps each graph's path to {"best": cost}.
Each choice is checked and priced here, apart from the extractor.
"""

import argparse
import graphlib
import gzip
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from measure import add_command_flag


def dag_cost(graph: dict[str, Any], choices: dict[str, str]) -> float:
    """Raises if a needed class has no node of its own, or needs itself."""
    nodes = graph["nodes"]
    needs: dict[str, list[str]] = {}
    pending = list(graph["root_eclasses"])
    while pending:
        name = pending.pop()
        if name not in needs:
            node = nodes[choices[name]]
            if node["eclass"] != name:
                raise ValueError(f"{choices[name]} is not in class {name}")
            needs[name] = [nodes[child]["eclass"] for child in node.get("children", [])]
            pending += needs[name]
    order = graphlib.TopologicalSorter(needs).static_order()
    return math.fsum(nodes[choices[name]].get("cost", 1) for name in order)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--method", choices=["fast", "exact"], default="fast")
    parser.add_argument("--time-limit", default="10")
    add_command_flag(parser)
    args = parser.parse_args()

    ratios, times, proved = [], [], 0
    print(f"{'graph':48} {'cost':>12} {'/ best':>7} {'seconds':>8}")
    for name, known in json.loads((args.folder / "best_known.json").read_text()).items():
        path = args.folder / name
        flags = ["--method", args.method, "--time-limit", args.time_limit]
        start = time.perf_counter()
        answer = json.loads(subprocess.check_output([args.isoform, "extract", path, *flags]))
        times.append(time.perf_counter() - start)

        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            cost = dag_cost(json.load(file), answer["choices"])
        if not math.isclose(cost, answer["cost"]):
            sys.exit(f"{name}: the choice costs {cost}, not {answer['cost']}")
        if answer["optimal"] and cost > known["best"] + 1e-6:
            sys.exit(f"{name}: {cost} is called optimal, but {known['best']} is known")
        ratios.append(cost / known["best"])
        proved += answer["optimal"]
        note = "optimal" if answer["optimal"] else ""
        print(
            f"{name[:48]:48} {cost:12.6g} {ratios[-1]:7.4f} {times[-1]:8.2f} {note}",
            flush=True,
        )

    print(
        f"cost over best known: {statistics.geometric_mean(ratios):.4f} (geometric mean), "
        f"{max(ratios):.4f} at worst; longest run {max(times):.2f} s; "
        f"{proved} of {len(ratios)} proved optimal"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
