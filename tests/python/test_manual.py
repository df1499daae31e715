"""Every snippet of the manual works. docs/testing.md tells how to write one."""

import contextlib
import io
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import isoform
import numpy as np
import pytest
from programs import ROOT, counting, lowered

PAGES = ["README.md", *sorted(str(p.relative_to(ROOT)) for p in ROOT.glob("docs/**/*.md"))]
GENERATED = "docs/rule-list.md"  # test_prove.py runs its one command.

FILE = "FILE"  # Stands for any name with a dot.
NOT_RUN = {"setup", "slow"}
MOST_NOT_RUN = 12
# The words that may follow each kind on its opening fence.
WORDS = {
    "python": {FILE, "torch"},
    "sh": NOT_RUN,
    "console": set(),
    "c": {FILE},
    "cpp": set(),
    "rules": {FILE, "refuted"},
    "mlir": {FILE},
    "json": {FILE},
    "text": {"output"},
}


@dataclass(frozen=True)
class Snippet:
    line: int
    kind: str
    file: str | None
    marks: frozenset[str]
    text: str


def snippets(page):
    """The fenced blocks of a page's text. Code in any other form is an error."""
    found, previous = [], ""
    lines = enumerate(page.splitlines(), 1)
    for number, line in lines:
        assert previous or not re.match(r"( {4}|\t)\s*\S", line), f"line {number}: indented code"
        previous = line.strip()
        if not re.match(r"[\s>]*(```|~~~)", line):
            continue
        kind, *words = line.removeprefix("```").split(" ")
        assert kind in WORDS, f"line {number}: unknown kind {line!r}"
        for word in words:
            assert (FILE if "." in word else word) in WORDS[kind], f"line {number}: unknown {word}"
        text, fence = "", None
        for _, inside in lines:
            if inside.startswith("```"):
                fence = inside
                break
            text += inside + "\n"
        assert fence == "```", f"line {number}: not closed"
        file = next((word for word in words if "." in word), None)
        found.append(Snippet(number, kind, file, frozenset(words) - {file}, text))
        previous = ""
    return found


def snippets_of(page):
    return [] if page == GENERATED else snippets((ROOT / page).read_text())


def assert_shown(printed, shown):
    pattern = ".*".join(map(re.escape, shown.strip().split("...")))
    assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"shown:\n{shown}\ngot:\n{printed}"


def shell(script, *flags, statuses=(0,)):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", *flags, "-c", script],
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=120,
    )
    assert done.returncode in statuses, f"{script}\nexits with {done.returncode}:\n{done.stdout}"
    return done.stdout


class Reader:
    """Follows one page from top to bottom, in the current folder, with a method for each kind."""

    def __init__(self, page):
        self.page = page
        self.names = {"__name__": "__main__"}
        self.printed = None
        self.unused = set()
        self.cpp_so_far = ""

    def follow(self, found):
        for snippet in found:
            if snippet.file:
                Path(snippet.file).write_text(snippet.text)
            try:
                self.printed = getattr(self, snippet.kind)(snippet)
            except AssertionError as error:
                raise AssertionError(f"{self.page}:{snippet.line}: {error}") from error
        assert not self.unused, f"{self.page}: no command runs {sorted(self.unused)}"

    def run(self, script, **options):
        self.unused = {file for file in self.unused if file not in script}
        return shell(script, **options)

    def python(self, snippet):
        if "torch" in snippet.marks:  # tests/torch runs it.
            return None
        if snippet.file:
            self.unused.add(snippet.file)
            return None
        # The blank lines make a traceback point into the page.
        code = compile("\n" * snippet.line + snippet.text, ROOT / self.page, "exec")
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(code, self.names)
            for test in re.findall(r"^def (test_\w+)", snippet.text, re.M):
                self.names[test]()
        return printed.getvalue()

    def sh(self, snippet):
        if not snippet.marks & NOT_RUN:
            return self.run(snippet.text)
        shell(snippet.text, "-n")
        for path in re.findall(r"(?<![\w/])(?:scripts|bench|examples)/[\w./-]+", snippet.text):
            assert (ROOT / path).exists(), f"there is no {path}"
        return None

    def console(self, snippet):
        assert snippet.text.startswith("$ "), "no command"
        for part in re.split(r"^\$ ", snippet.text, flags=re.M)[1:]:
            command, shown = re.fullmatch(r"(.*?(?<!\\))\n(.*)", part, re.DOTALL).groups()
            # A command may fail only where the page shows what it says.
            statuses = (0, 1, 3) if shown.strip(".\n") else (0,)
            assert_shown(self.run(command, statuses=statuses), shown)

    def c(self, snippet):
        assert snippet.file, "C needs a file name, for a command to compile it"
        self.unused.add(snippet.file)

    def cpp(self, snippet):
        """Linking needs the installed package: .ci/packages does that for docs/cpp.md."""
        self.cpp_so_far += f'#line {snippet.line + 1} "{self.page}"\n{snippet.text}'
        Path("page.cpp").write_text(self.cpp_so_far)
        headers = shlex.quote(str(ROOT / "include"))
        shell(f"c++ -std=c++20 -fsyntax-only -Wall -Werror -I{headers} page.cpp")

    def rules(self, snippet):
        Path("snippet.rules").write_text(snippet.text)
        verdict, status = ("refuted", 3) if "refuted" in snippet.marks else ("proved", 0)
        shell("isoform prove snippet.rules --json > proofs.json", statuses=[status])
        proofs = json.loads(Path("proofs.json").read_text())
        assert {proof["verdict"] for proof in proofs} == {verdict}

    def mlir(self, snippet):
        assert "func.func" in isoform.optimize(snippet.text, optimize=False).text

    def json(self, snippet):
        json.loads(snippet.text)

    def text(self, snippet):
        if "output" in snippet.marks:
            assert self.printed is not None, "no python or sh ran just before"
            assert_shown(self.printed, snippet.text)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    for name in ("examples", "bench", "scripts"):
        (tmp_path / name).symlink_to(ROOT / name)
    built = Path(isoform.__file__).parents[2] / "bin"
    monkeypatch.setenv("PATH", f"{built}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("ISOFORM_CALIBRATION", str(tmp_path / "rates.json"))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_page(page):
    Reader(page).follow(snippets_of(page))


def test_few_snippets_are_not_run():
    marked = [f"{p}:{s.line}" for p in PAGES for s in snippets_of(p) if s.marks & NOT_RUN]
    assert len(marked) <= MOST_NOT_RUN, marked


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```\nls\n```", "unknown kind"),
        ("```bash\nls\n```", "unknown kind"),
        ("~~~sh\nls\n~~~", "unknown kind"),
        ("- Step\n  ```sh\n  ls\n  ```", "unknown kind"),
        ("```python slow\npass\n```", "unknown slow"),
        ("Run\n\n    ls\n", "indented code"),
        ("```sh\nls\n", "not closed"),
        ("```sh\nls\n```sh\nls\n```", "not closed"),
        ("```sh\nfalse | cat\ntrue\n```", "exits with 1"),
        ("```sh slow\nscripts/missing\n```", "there is no scripts/missing"),
        ("```console\n$ echo one\ntwo\n```", "shown"),
        ("```console\n$ false\n...\n```", "exits with 1"),
        ("```python\nprint(1)\n```\n```text output\n2\n```", "shown"),
        ("```python\ndef test_it():\n    assert 0, 'called'\n```", "called"),
        ("```python idle.py\npass\n```", "no command runs"),
        ("```c\nint x;\n```", "needs a file name"),
        ("```cpp\nint x = y;\n```", "exits with 1"),
        ("```rules\nrule wrong strict: negate(x) => x\n```", "exits with 3"),
    ],
)
def test_a_faulty_page_fails(page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        Reader("faulty.md").follow(snippets(page))


def first(page, kind):
    return next(snippet for snippet in snippets_of(page) if snippet.kind == kind)


def test_the_readme_starts_with_a_command_that_works():
    setup = first("README.md", "sh")
    run, test = setup.text.splitlines()
    assert setup.line < 20 and test == "scripts/test"
    assert "agrees with the interpreter" in shell(run.removeprefix("scripts/"))


def test_the_rule_in_the_readme_is_used(cli):
    rule = first("README.md", "rules")
    Path("mine.rules").write_text(rule.text)
    x = counting(4, dtype=np.int32)
    text = lowered(lambda a, b: (a & b) + (a | b), x, x).as_text()
    told = cli("explain", "-", "--rules", "mine.rules", input=text).stdout
    assert re.search(rf"1\. {rule.text.split()[1]} .*\(proved", told), told


def test_the_first_rule_of_the_reference_rewrites_its_program():
    program, rules = first("docs/rules.md", "mlir").text, [first("docs/rules.md", "rules").text]
    assert "floor" in isoform.optimize(program).text
    assert "floor" not in isoform.optimize(program, rules=rules).text
    x = np.linspace(-3, 3, 64, dtype=np.float32)
    np.testing.assert_array_equal(isoform.compile(program, rules=rules)(x), np.ceil(x))


def test_the_tutorial_shows_its_commands_with_their_output():
    shown = "".join(s.text for s in snippets_of("docs/tutorial.md") if s.kind == "console")
    assert len(re.findall(r"^\$ ", shown, re.M)) >= 10
