"""The tutorial's commands give the output that it shows."""

import os
import re
import subprocess
from pathlib import Path

import isoform
from programs import ROOT


def test_every_command_of_the_tutorial(tmp_path):
    built = Path(isoform.__file__).parents[2] / "bin"
    environment = os.environ | {"PATH": f"{built}:{os.environ['PATH']}"}
    blocks = re.findall(
        r"```(\w+) ?(\S*)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )
    commands = 0
    for language, file, text in blocks:
        if language != "console":
            (tmp_path / file).write_text(text)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
            printed = subprocess.run(
                command,
                shell=True,
                cwd=tmp_path,
                env=environment,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            ).stdout
            pattern = ".*".join(map(re.escape, shown.strip().split("...")))
            assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"{command}\n{printed}"
            commands += 1
    assert commands >= 10
