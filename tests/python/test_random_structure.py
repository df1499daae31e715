"""Whatever the search makes of a structured formula, it is as accurate as the written form."""

import os

import isoform
import jax
import numpy as np
import pytest
from structured import RandomFormula

SEEDS = range(*map(int, os.environ.get("ISOFORM_FORMULAS", "0,24").split(",")))


def in_f64(formula, arguments):
    wide = [a.astype(np.float64) if a.dtype == np.float32 else a for a in arguments]
    with jax.enable_x64():
        lowered = jax.jit(formula.function, keep_unused=True).lower(*wide)
    return isoform.compile(lowered, optimize=False, threads=1, cache=False)(*wide)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_formula_keeps_its_digits_and_its_special_values(seed):
    formula = RandomFormula(seed)
    arguments = formula.arguments
    lowered = jax.jit(formula.function, keep_unused=True).lower(*arguments)
    written, rewritten = (
        isoform.compile(lowered, optimize=optimize, threads=1, cache=False)
        for optimize in (False, True)
    )
    before, after, truth = written(*arguments), rewritten(*arguments), in_f64(formula, arguments)
    if np.isfinite(before).all():
        errors = [np.abs(got - truth).max() for got in (before, after)]
        assert errors[1] <= 16 * errors[0] + 4 * 2.0**-23 * np.abs(truth).max(), formula.text

    for k, argument in enumerate(arguments):
        for special in (np.nan, np.inf) if argument.dtype == np.float32 else ():
            spoiled = argument.copy()
            spoiled.flat[argument.size // 3] = special
            given = [*arguments[:k], spoiled, *arguments[k + 1 :]]
            finite = [np.isfinite(kernel(*given)) for kernel in (written, rewritten)]
            assert np.array_equal(*finite), (formula.text, k, special)
