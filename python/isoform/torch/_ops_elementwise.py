"""Elementwise ops, with PyTorch's promotion of types."""

import math
from collections.abc import Callable
from typing import Any

from .._isoform import Element, Term
from ._site import Site, Value, is_float, translates


def unary(names: str, function: Callable[[Term], Term]) -> None:
    translates(names)(lambda at, x: function(at.operand(x)))


def binary(names: str, function: Callable[[Term, Term], Term]) -> None:
    translates(names)(lambda at, x, y: function(at.operand(x), at.operand(y)))


def applying(op: str) -> Callable[..., Term]:
    return lambda x, *others: x.apply(op, *others)


def special(name: str) -> Callable[[Term], Term]:
    return lambda x: x.special(name)


def rounding(op: str) -> Callable[[Term], Term]:
    return lambda x: x.apply(op) if is_float(x.element) else x


def truncated(x: Term) -> Term:
    return (x < 0).select(x.apply("ceil"), x.apply("floor")) if is_float(x.element) else x


def logarithm(base: float) -> Callable[[Term], Term]:
    return lambda x: x.logarithm(base)


def is_negative(x: Term) -> Term:
    return x.like(1).copy_sign(x) < 0 if is_float(x.element) else x < 0


def shift_right(x: Term, y: Term) -> Term:
    is_unsigned = x.element.name.startswith("u")
    return x.apply("shift_right_logical" if is_unsigned else "shift_right_arithmetic", y)


for name in "erf", "erfc", "log", "rsqrt", "sqrt", "tan", "tanh":
    unary(name, applying(name))
for name in "acos", "acosh", "asin", "asinh", "atan", "atanh", "cosh", "lgamma", "sinh":
    unary(name, special(name))
unary("abs", lambda x: x if x.element == Element.i1 else abs(x))
unary("bitwise_not", applying("not"))
unary("ceil", rounding("ceil"))
unary("cos", applying("cosine"))
unary("digamma", lambda x: (x == 0).select(-1 / x, x.special("digamma")))
unary("erfinv", special("erf_inv"))
unary("exp", applying("exponential"))
unary("exp2", lambda x: x.like(2).apply("power", x))
unary("expm1", applying("exponential_minus_one"))
unary("floor", rounding("floor"))
unary("log10", logarithm(10))
unary("log1p", applying("log_plus_one"))
unary("log2", logarithm(2))
unary("neg", lambda x: 0 - x if x.element.name.startswith("u") else -x)
unary("reciprocal", lambda x: 1 / x)
unary("relu", lambda x: x.apply("maximum", 0))
unary("round.default", rounding("round_nearest_even"))
unary("sigmoid", applying("logistic"))
unary("sign", lambda x: (x < 0).select(-1, (x > 0).to(x.element)))
unary("sin", applying("sine"))
unary("trunc", truncated)

binary("atan2", applying("atan2"))
binary("bitwise_and", applying("and"))
binary("bitwise_left_shift __lshift__", applying("shift_left"))
binary("bitwise_or", applying("or"))
binary("bitwise_right_shift __rshift__", shift_right)
binary("bitwise_xor", applying("xor"))
binary("copysign", Term.copy_sign)
binary("fmax", lambda x, y: ((x > y) | (y != y)).select(x, y))
binary("fmin", lambda x, y: ((x < y) | (y != y)).select(x, y))
binary("hypot", Term.hypot)
binary("maximum", applying("maximum"))
binary("minimum", applying("minimum"))
binary("mul.Tensor mul.Scalar", applying("multiply"))
translates("nextafter")(lambda at, x, y: at.term(x).next_after(at.term(y)))


def comparing(op: str) -> Callable[[Site, Value, Value], Term]:
    def compare(at: Site, x: Value, y: Value) -> Term:
        first, second = at.promoted(x, y)
        return first.apply(op, second)

    return compare


for name in "eq", "ge", "gt", "le", "lt", "ne":
    translates(f"{name}.Tensor {name}.Scalar")(comparing(name.upper()))
translates("logical_and")(lambda at, x, y: at.term(x) & at.term(y))
translates("logical_or")(lambda at, x, y: at.term(x) | at.term(y))
translates("logical_xor")(lambda at, x, y: at.term(x) ^ at.term(y))
translates("logical_not")(lambda at, x: ~at.term(x))
translates("isnan.default")(lambda at, x: x != x)
translates("isinf.default")(lambda at, x: abs(x) == math.inf if is_float(x.element) else x != x)
translates("signbit")(lambda at, x: is_negative(x))
translates("where.self")(lambda at, p, x, y: p.to(Element.i1).select(at.term(x), at.term(y)))
translates("gelu")(lambda at, x, approximate="none": x.widened().gelu(approximate == "tanh"))


def equals(value: Value, number: int) -> bool:
    return isinstance(value, int | float) and value == number


def scaled(at: Site, x: Value, factor: Value) -> Term:
    return at.operand(x) if equals(factor, 1) else at.operand(x) * at.operand(factor)


@translates("add.Tensor add.Scalar")
def add(at: Site, x: Value, y: Value, alpha: Value = 1) -> Term:
    return at.operand(x) + scaled(at, y, alpha)


translates("prims::fma")(lambda at, a, b, c: at.operand(a) * at.operand(b) + at.operand(c))


@translates("sub.Tensor sub.Scalar")
def subtract(at: Site, x: Value, y: Value, alpha: Value = 1) -> Term:
    return at.operand(x) - scaled(at, y, alpha)


def division_operands(at: Site, x: Value, y: Value) -> tuple[Term, Term]:
    if not is_float(at.element) and not (isinstance(y, int) and y != 0):
        dividend = at.operand(x)
        at.require((at.operand(y) != 0) | (dividend != dividend), "ZeroDivisionError")
    return at.operand(x), at.operand(y)


def has_other_sign(rest: Term, divisor: Term) -> Term:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


@translates("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode prims::div")
def divide(at: Site, x: Value, y: Value, rounding_mode: str | None = None) -> Term:
    a, b = division_operands(at, x, y)
    if rounding_mode != "floor":
        return truncated(a / b) if rounding_mode else a / b
    rest = a % b
    if not is_float(at.element):
        return a / b - has_other_sign(rest, b).to(a.element)
    whole = ((a - rest) / b - has_other_sign(rest, b).to(a.element)).apply("round_nearest_even")
    return (b == 0).select(a / b, (whole == 0).select(whole.copy_sign(a / b), whole))


@translates("fmod.Tensor fmod.Scalar")
def fmod(at: Site, x: Value, y: Value) -> Term:
    a, b = division_operands(at, x, y)
    return a % b


@translates("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")
def remainder(at: Site, x: Value, y: Value) -> Term:
    a, b = division_operands(at, x, y)
    return has_other_sign(a % b, b).select(a % b + b, a % b)


@translates("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar")
def power(at: Site, x: Value, y: Value) -> Term:
    base = at.operand(x)
    # Eager mode has these, and a root differs from the power at minus infinity.
    cases: dict[Any, Callable[[], Term]] = {
        2: lambda: base * base,
        3: lambda: base * base * base,
        0.5: lambda: base.apply("sqrt"),
        -0.5: lambda: base.apply("rsqrt"),
        -1: lambda: 1 / base,
        -2: lambda: 1 / (base * base),
    }
    if isinstance(y, int | float) and y in cases and is_float(at.element):
        return cases[y]()
    return base.apply("power", at.operand(y))


@translates("round.decimals")
def round_to(at: Site, x: Term, decimals: int) -> Term:
    x, step = x.widened(), 10.0 ** abs(decimals)
    if not is_float(x.element):
        return x
    if decimals < 0:
        return (x / step).apply("round_nearest_even") * step
    return (x * step).apply("round_nearest_even") / step


@translates("clamp")
def clamp(at: Site, x: Term, min: Value | None = None, max: Value | None = None) -> Term:
    y = at.term(x)
    y = y if min is None else y.apply("maximum", at.term(min))
    return y if max is None else y.apply("minimum", at.term(max))


translates("hardtanh")(lambda at, x, min_val=-1, max_val=1: clamp(at, x, min_val, max_val))


@translates("leaky_relu")
def leaky_relu(at: Site, x: Term, negative_slope: Value = 0.01) -> Term:
    return (x > 0).select(x.widened(), scaled(at, x, negative_slope))


@translates("elu")
def elu(at: Site, x: Term, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Term:
    below = scaled(at, x, input_scale).apply("exponential_minus_one") * (alpha * scale)
    return (x > 0).select(scaled(at, x, scale), below)
