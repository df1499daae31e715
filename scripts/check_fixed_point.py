#!/usr/bin/env python3
"""Checks that printing a program, reading the text back and printing it again changes nothing."""

import argparse
import difflib
import sys
from pathlib import Path
from typing import Literal

import isoform
from isoform._jax_source import without_locations

Dialect = Literal["stablehlo", "linalg"]
DIALECTS: tuple[Dialect, ...] = ("stablehlo", "linalg")


def programs(paths: list[Path]) -> list[Path]:
    files = [file for path in paths for file in (path.rglob("*") if path.is_dir() else [path])]
    return sorted(file for file in files if file.suffix in (".mlir", ".onnx"))


def difference(program: Path, dialect: Dialect, optimize: bool) -> str:
    """How the second printing differs from the first; empty if it does not."""
    first = isoform.optimize(program, emit=dialect, optimize=optimize).text
    try:
        second = isoform.optimize(first, emit=dialect, optimize=optimize).text
    except isoform.Error as error:
        return str(error)
    if not optimize:
        first, second = without_locations(first), without_locations(second)
    changes = difflib.unified_diff(first.splitlines(), second.splitlines(), n=0, lineterm="")
    return "\n".join(line[:160] for line in list(changes)[2:8])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="FOLDER_OR_FILE")
    parser.add_argument("--emit", choices=DIALECTS, help="one dialect; both by default")
    parser.add_argument("--optimize", action="store_true", help="optimize both times")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one program in N")
    options = parser.parse_args()

    stable = changed = refused = 0
    for program in programs(options.paths)[:: options.every]:
        for dialect in [options.emit] if options.emit else DIALECTS:
            try:
                change = difference(program, dialect, options.optimize)
            except isoform.Error as error:
                refused += 1
                print(f"{program}: refused: {str(error).splitlines()[0]}")
                break
            stable += not change
            changed += bool(change)
            if change:
                print(f"{program}: {dialect} changes:\n{change}")
    print(f"{stable} fixed points, {changed} changed, {refused} programs refused")
    return 0 if stable and not changed else 1


if __name__ == "__main__":
    sys.exit(main())
