#!/usr/bin/env python3
"""Writes docs/rule-list.md: isoform prove --json | scripts/list_rules.py > docs/rule-list.md"""

import itertools
import json
import sys
from pathlib import Path
from typing import Any

HEADER = """\
# The built-in rules

{count} identities, from the files in `rules/library/`. [proofs.md](proofs.md) explains the scopes
and the trusted facts; every proof covers all sizes. This page is generated:

    isoform prove --json | scripts/list_rules.py > docs/rule-list.md
"""


def row(entry: dict[str, Any]) -> str:
    cells = [
        f"`{entry['rule']}`",
        entry["comment"].replace("|", "\\|"),
        entry["numerics"],
        entry["verdict"],
        entry.get("scope", "").removeprefix("all sizes; "),
        ", ".join(entry.get("trusted", [])),
    ]
    return "| " + " | ".join(cells) + " |"


def page(entries: list[dict[str, Any]]) -> str:
    lines = [HEADER.format(count=len({entry["rule"].partition(".")[0] for entry in entries}))]
    for file, group in itertools.groupby(entries, key=lambda entry: Path(entry["file"]).name):
        lines += [f"## {file}", "", "| Rule | Why | Mode | Verdict | Scope | Trusts |"]
        lines += ["| --- " * 6 + "|", *map(row, group), ""]
    return "\n".join(lines)


if __name__ == "__main__":
    sys.stdout.write(page(json.load(sys.stdin)))
