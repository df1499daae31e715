#!/usr/bin/env python3
"""Runs clang-tidy on every translation unit of a build, and checks that none of ours is missed.

A unit that passed is remembered by its preprocessed text, and is not checked again.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "isoform-tidy")


def sources_in(unit: Path) -> set[Path]:
    """A unity build's unit includes its sources."""
    return {unit, *map(Path, re.findall(r'^#include "(/.*\.cpp)"', unit.read_text(), re.M))}


def fingerprint(entry: dict[str, str], settings: bytes) -> str:
    flags = shlex.split(re.sub(r" -o \S+ -c ", " -E -C -dD -P ", entry["command"]))
    text = subprocess.check_output(flags, cwd=entry["directory"]) + entry["command"].encode()
    return hashlib.sha256(settings + text.replace(bytes(ROOT), b"")).hexdigest()


def main(build: str) -> int:
    listed = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True)
    ours = {ROOT / name for name in listed.splitlines()}
    entries = json.loads((Path(build) / "compile_commands.json").read_text())
    units = {unit: sources_in(unit) & ours for unit in (Path(e["file"]) for e in entries)}
    # Those that this build leaves out borrow the flags of a neighbour.
    units |= {source: {source} for source in ours.difference(*units.values())}

    commands = {Path(entry["file"]): entry for entry in entries}
    configurations = subprocess.check_output(
        ["git", "ls-files", "*.clang-tidy"], cwd=ROOT, text=True
    )
    settings = subprocess.check_output(["clang-tidy-19", "--version"]).split(b"Host CPU")[0]
    for name in [__file__, *configurations.splitlines()]:
        settings += (ROOT / name).read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)

    def check(unit: Path) -> bool:
        mark = PASSED / fingerprint(commands[unit], settings) if unit in commands else None
        if mark and mark.exists():
            return True
        command = ["clang-tidy-19", "--quiet", "-p", build]
        command += [f"--header-filter=^{re.escape(str(ROOT))}/"]
        command += [f"--exclude-header-filter=^{re.escape(str(ROOT))}/build/"]
        command += [f"--extra-arg={flag}" for flag in ("-w", f"-I{ROOT}", f"-I{ROOT}/include")]
        done = subprocess.run([*command, unit], capture_output=True, text=True)
        if done.returncode != 0:
            print(done.stdout, done.stderr, flush=True)
        elif mark:
            mark.touch()
        return done.returncode == 0

    largest_first = sorted((u for u in units if units[u]), key=lambda u: -len(units[u]))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failed = list(pool.map(check, largest_first)).count(False)
    print(f"clang-tidy: {len(ours)} files in {len(largest_first)} units, {failed} with findings")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
