"""Verdicts on rules and on pairs of programs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _isoform
from ._arrays import Array
from ._options import Numerics, PathLike, make_options, rule_file
from ._source import Source

Verdict = Literal["proved", "refuted", "unknown"]


@dataclass(frozen=True)
class RuleProof:
    name: str
    verdict: Verdict
    numerics: Numerics
    scope: str
    trusted: list[str]
    detail: str
    """A counterexample, or why the verdict is unknown."""
    accuracy: str
    """Of a relaxed rule: "passed", "failed" or "untested"."""
    backward_accuracy: str
    loses_digits: str
    """The inputs on which it failed the test of accuracy."""


def prove(rules: PathLike, *, cache: bool = True) -> list[RuleProof]:
    """A verdict for each rule of a file, given as its path or text. A wrong rule is no error."""
    return [RuleProof(*fields) for fields in _isoform.prove(rule_file(rules), bool(cache))]


@dataclass(frozen=True)
class Equivalence:
    """True only if the verdict is "proved"."""

    verdict: Verdict
    numerics: Numerics
    """A proof is strict if it can be, even where relaxed numerics were allowed."""
    premises: list[str]
    trusted: list[str]
    loses_digits: str
    """Which program loses digits that the other keeps, if one does."""
    detail: str
    """Where they differ, or why the verdict is unknown."""
    inputs: list[Array] = field(repr=False, compare=False)
    """Arguments on which the interpreter shows the difference, or the lost digits."""
    summary: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def __str__(self) -> str:
        return self.summary


def equal(
    first: Any,
    second: Any,
    *,
    numerics: Numerics = "relaxed",
    constants: Mapping[Any, Any] | None = None,
    shapes: Mapping[Any, Any] | None = None,
    rules: Iterable[PathLike] = (),
    disabled_rules: Iterable[str] = (),
    limits: dict[str, float] | None = None,
) -> Equivalence:
    """Proves that two programs are equal, or finds inputs on which they differ.

    Each is any source of `compile`, and their arguments are paired by position. `constants` and
    `shapes` apply to both.
    """
    options = make_options(
        numerics=numerics, rules=rules, disabled_rules=disabled_rules, limits=limits
    )
    a, b = (Source(source, constants, shapes).program() for source in (first, second))
    return Equivalence(*_isoform.equal(a, b, options))
