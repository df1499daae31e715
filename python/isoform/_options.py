"""The options of a compile, checked, in the form that the native module reads."""

import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ._cost import Cost, NativeCost
from ._isoform import Error

PathLike = str | os.PathLike[str]
Numerics = Literal["strict", "relaxed"]
Extract = Literal["fast", "exact"]
Emit = Literal["stablehlo", "linalg"]


def require_choice(name: str, value: object, *choices: str) -> None:
    if value not in choices:
        raise Error(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def positive_integer(name: str, value: Any, most: int = 2**62) -> int | None:
    if value is None:
        return None
    if not hasattr(value, "__index__") or value < 1:
        raise Error(f"{name} must be a positive integer, not {value!r}")
    return min(operator.index(value), most)


def thread_count(threads: int | None) -> int:
    return positive_integer("threads", threads, most=2**30) or 0


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read '{os.fspath(path)}': {error.strerror}") from None


class RuleFile(NamedTuple):
    name: str
    text: bytes


def is_text(source: str, sign: str) -> bool:
    """Whether a string is the thing itself, by a `sign` of it, and not the path of a file."""
    return "\n" in source or (sign in source and not os.path.exists(source))


def rule_file(rules: PathLike | RuleFile) -> RuleFile:
    if isinstance(rules, RuleFile):
        return rules
    if isinstance(rules, str) and is_text(rules, "=>"):
        return RuleFile("<rules>", rules.encode(errors="replace"))
    if not isinstance(rules, str | os.PathLike):
        raise Error(f"rules are paths or text, not {type(rules).__name__}")
    return RuleFile(os.fsencode(rules).decode(errors="replace"), read_bytes(rules))


def as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike) else list(values or ())


@dataclass(frozen=True)
class Options:
    numerics: Numerics
    rules: list[tuple[str, bytes]]
    allow_unproved_rules: bool
    disabled_rules: list[str]
    optimize: bool
    extract: Extract
    node_limit: int | None
    match_limit: int | None
    iteration_limit: int | None
    time_limit: float | None
    threads: int
    cache: bool
    # Stored options may be without these.
    assume_in_range: bool = False
    emit: Emit = "stablehlo"
    cost: NativeCost | None = None
    why: tuple[str, ...] = ()
    require_proved_kernels: bool = False


def make_options(
    *,
    numerics: Numerics = "relaxed",
    rules: Iterable[PathLike] = (),
    disabled_rules: Iterable[str] = (),
    limits: dict[str, float] | None = None,
    allow_unproved_rules: bool = False,
    optimize: bool = True,
    extract: Extract = "fast",
    assume_in_range: bool = False,
    threads: int | None = None,
    cache: bool = True,
    emit: Emit = "stablehlo",
    cost: Cost | None = None,
    why: Iterable[str] = (),
    require_proved_kernels: bool = False,
) -> Options:
    require_choice("emit", emit, "stablehlo", "linalg")
    if cost is not None and not callable(cost):
        raise Error(f"cost must be a function of one op, not {type(cost).__name__}")
    require_choice("numerics", numerics, "strict", "relaxed")
    require_choice("extract", extract, "fast", "exact")
    limits = limits or {}
    for name in limits:
        require_choice("a limit", name, "nodes", "matches", "iterations", "seconds")
    seconds = limits.get("seconds")
    if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
        raise Error(f"seconds must be a positive number, not {seconds!r}")
    return Options(
        numerics=numerics,
        rules=[rule_file(file) for file in as_list(rules)],
        allow_unproved_rules=bool(allow_unproved_rules),
        disabled_rules=[str(name) for name in as_list(disabled_rules)],
        optimize=bool(optimize),
        extract=extract,
        node_limit=positive_integer("nodes", limits.get("nodes")),
        match_limit=positive_integer("matches", limits.get("matches")),
        iteration_limit=positive_integer("iterations", limits.get("iterations")),
        time_limit=seconds,
        threads=thread_count(threads),
        cache=bool(cache),
        assume_in_range=bool(assume_in_range),
        emit=emit,
        cost=None if cost is None else NativeCost(cost),
        why=tuple(str(name) for name in as_list(why)),
        require_proved_kernels=bool(require_proved_kernels),
    )
