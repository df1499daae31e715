#!/usr/bin/env python3
"""Fits the polynomials of the f64 math functions. Needs mpmath.

Usage: fit_math.py | clang-format-19 --assume-filename=x.h > ir/scalar/wide_coefficients.h

Each is a Chebyshev interpolant, which is within a small factor of the best polynomial.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

mp.mp.dps = 80
MARGIN = 1.01  # A reduced argument may lie a little outside its interval.
ERFC_MIDDLE, ERFC_END = 4, 28


def exp_tail(r: Any) -> Any:
    """(exp(r) - 1 - r) / r^2."""
    return mp.hyp1f1(1, 3, r) / 2


def log_tail(z: Any) -> Any:
    """(2 atanh(s) - 2 s) / s^3, at z = s^2."""
    return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def sine_tail(z: Any) -> Any:
    """(sin(r) - r) / r^3, at z = r^2."""
    return (mp.sinc(mp.sqrt(z)) - 1) / z


def atan_tail(z: Any) -> Any:
    """(atan(t) - t) / t^3, at z = t^2."""
    return (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erf_tail(z: Any) -> Any:
    """erf(a) / a - 1, at z = a^2."""
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def erfc_tail(t: Any) -> Any:
    """(1 + 2 a) exp(a^2) erfc(a) - 1, at t = (a - 4) / (a + 4)."""
    a = ERFC_MIDDLE * (1 + t) / (1 - t)
    return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a) - 1


def erfinv_ratio(w: Any) -> Any:
    a = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(a) / a


def erfinv_centre(t: Any) -> Any:
    """erfinv(a) / a, at t = w - 3.125, where w = -log(1 - a^2)."""
    return erfinv_ratio(t + 3.125)


def erfinv_near(t: Any) -> Any:
    """erfinv(a) / a, at t = sqrt(w) - 3.25."""
    return erfinv_ratio((t + 3.25) ** 2)


def erfinv_far(t: Any) -> Any:
    """erfinv(a) / a, at t = sqrt(w) - 5."""
    return erfinv_ratio((t + 5) ** 2)


def print_fit(function: Callable[[Any], Any], low: Any, high: Any, terms: int) -> None:
    coefficients, error = mp.chebyfit(function, [low, high], terms, error=True)
    name = "k" + function.__name__.title().replace("_", "")
    listed = ", ".join(repr(float(c)) for c in reversed(coefficients))
    print(f"\n/// {function.__doc__} Off by {float(error):.1e} before rounding.")
    print(f"inline constexpr double {name}[] = {{{listed}}};")


def main() -> None:
    print("#pragma once\n\n// Written by scripts/fit_math.py.\n\nnamespace isoform::ir::math {")
    print_fit(exp_tail, -MARGIN * mp.ln2 / 2, MARGIN * mp.ln2 / 2, 11)
    print_fit(log_tail, 1e-20, MARGIN * (3 - 2 * mp.sqrt(2)) ** 2, 7)
    print_fit(sine_tail, 1e-20, MARGIN * (mp.pi / 2) ** 2, 8)
    print_fit(atan_tail, 1e-20, MARGIN / 4, 13)
    print_fit(erf_tail, 1e-20, 1, 13)
    print_fit(erfc_tail, -1, mp.mpf(ERFC_END - ERFC_MIDDLE) / (ERFC_END + ERFC_MIDDLE), 24)
    print_fit(erfinv_centre, mp.mpf(1e-20) - 3.125, 3.125, 25)
    print_fit(erfinv_near, -0.75, 0.75, 21)
    print_fit(erfinv_far, -1, 1.01, 19)
    print("\n}  // namespace isoform::ir::math")


if __name__ == "__main__":
    main()
