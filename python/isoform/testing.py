"""Property-based tests of your own passes: random programs, hard data, and shrinking."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _isoform
from ._arrays import Array, dense
from ._isoform import Error
from ._options import Emit, Numerics, as_list, positive_integer, require_choice
from ._source import Source

__all__ = ["Case", "Falsified", "assert_same", "check", "hard_data", "random_case", "shrink"]


class Case:
    """A program with arguments for it."""

    def __init__(self, program: _isoform.Program, arguments: list[Array]) -> None:
        self._program = program
        self.arguments = tuple(arguments)
        for array in arguments:
            array.flags.writeable = False

    def text(self, emit: Emit = "stablehlo") -> str:
        require_choice("emit", emit, "stablehlo", "linalg")
        return self._program.text(emit)

    @property
    def expected(self) -> tuple[Array, ...]:
        """The interpreter's results."""
        return tuple(self._program.interpret(self.arguments))

    def __repr__(self) -> str:
        return _isoform.case_text(self._program, self.arguments)


class Falsified(AssertionError):
    """A property failed. No case that is simpler than `case` fails in the same way."""

    def __init__(self, seed: int, case: Case, error: Exception) -> None:
        super().__init__(f"the case of seed {seed} fails, and shrinks to\n{case}{error}")
        self.seed, self.case = seed, case


def checked_seed(seed: int) -> int:
    if not hasattr(seed, "__index__") or not 0 <= seed < 2**32:
        raise Error(f"a seed is an integer from 0 to 2**32 - 1, not {seed!r}")
    return int(seed)


def random_case(
    seed: int,
    *,
    ops: Iterable[str] = (),
    dtypes: Iterable[Any] = (),
    numerics: Numerics = "strict",
    steps: int = 8,
    elements: int = 2000,
) -> Case:
    """A well-typed program of up to `steps` steps, with tensors of up to about `elements`.

    `ops` and `dtypes` narrow what it may hold. It gives the same results in every form that
    `numerics` allows, so `assert_same` needs no tolerance.
    """
    import ml_dtypes  # noqa: F401 - it teaches NumPy the name "bfloat16".

    require_choice("numerics", numerics, "strict", "relaxed")
    return Case(
        *_isoform.random_case(
            checked_seed(seed),
            [str(name) for name in as_list(ops)],
            [np.dtype(dtype) for dtype in as_list(dtypes)],
            numerics,
            positive_integer("steps", steps, most=2**30) or 0,
            positive_integer("elements", elements) or 0,
        )
    )


def hard_data(source: Any, seed: int) -> list[Array]:
    """Arguments for any source of `compile`: special values, or ones that cancel and overflow."""
    return _isoform.hard_data(Source(source, None, None).program(), checked_seed(seed))


def assert_same(got: Any, expected: Any, *, numerics: Numerics = "strict") -> None:
    """Takes arrays or tuples of them. All NaNs are the same, and if relaxed so are both zeros."""
    __tracebackhide__ = True
    require_choice("numerics", numerics, "strict", "relaxed")
    sides = (side if isinstance(side, tuple | list) else [side] for side in (got, expected))
    first, second = (tuple(dense(value, "a result") for value in side) for side in sides)
    if difference := _isoform.mismatch(first, second, numerics):
        raise AssertionError(difference)


Property = Callable[[Case], object]


def failure(property: Property, case: Case) -> Exception | None:
    try:
        result = property(case)
    except Exception as error:
        return error
    return None if result is None or result else AssertionError(f"the property gave {result}")


def shrink(property: Property, case: Case) -> tuple[Case, Exception]:
    """The simplest case found that fails with the same type of exception, and its exception."""
    if (error := failure(property, case)) is None:
        raise Error("the case does not fail")
    while True:
        for parts in _isoform.simpler_cases(case._program, case.arguments):
            again = failure(property, simpler := Case(*parts))
            if again is not None and type(again) is type(error):
                case, error = simpler, again
                break
        else:
            return case, error


def check(property: Property, *, cases: int = 100, seed: int = 0, **domain: Any) -> None:
    """Tries the random cases of the seeds from `seed` on, and raises Falsified if one fails.

    A property fails by raising, or by returning something false other than None. The other
    keywords are those of `random_case`.
    """
    __tracebackhide__ = True
    for own_seed in range(checked_seed(seed), seed + (positive_integer("cases", cases) or 0)):
        case = random_case(own_seed % 2**32, **domain)
        if failure(property, case) is not None:
            case, error = shrink(property, case)
            raise Falsified(own_seed, case, error) from error
