"""The CPU time and peak memory of a command."""

import argparse
import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    output: str
    cpu_seconds: float
    peak_mib: float


def measure(command: Sequence[str | Path]) -> Measured:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))}: exit status {process.returncode}")
    return Measured(output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def add_command_flag(parser: argparse.ArgumentParser) -> None:
    default = shutil.which("isoform") or Path(__file__).parents[1] / "build/release/bin/isoform"
    parser.add_argument("--isoform", default=default, help="the command (default: %(default)s)")
