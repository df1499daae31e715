#include "formats/complex.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/formulas.h"

namespace isoform::formats {
namespace complex {
namespace {

std::pair<Term, Term> parts(const Complex& z) { return {z.real, z.imaginary_or_zero()}; }
Complex scaled(const Complex& z, Term factor) {
  return z.map([&](Term part) { return part * factor; });
}
Term larger_part(const Complex& z) { return maximum(abs(z.real), abs(z.imaginary_or_zero())); }
Term is_infinite(const Complex& z) {
  return (abs(z.real) == INFINITY) | (abs(z.imaginary_or_zero()) == INFINITY);
}

Term sine(Term x) { return x.apply(ScalarOp::Sine); }
Term cosine(Term x) { return x.apply(ScalarOp::Cosine); }
Term angle(Term y, Term x) { return y.apply(ScalarOp::Atan2, x); }

/// An even power of two that brings z to where its squares stay in range, or that to some power.
Term scale_for(const Complex& z, double power = 1) {
  const bool is_wide = z.real.element() == ElementType::F64;
  const double limit = is_wide ? 0x1p450 : 0x1p40,
               step = std::pow(is_wide ? 0x1p600 : 0x1p90, power);
  const Term size = larger_part(z);
  return select(size > limit, 1 / step, select(size < 1 / limit, step, size.like(1.0)));
}

Term plain_abs(const Complex& z) { return sqrt(square(z.real) + square(z.imaginary_or_zero())); }

Complex negate(const Complex& z) {
  return z.map([](Term part) { return -part; });
}
Complex squared(const Complex& z) {
  const auto [a, b] = parts(z);
  return {select(abs(a) == abs(b), a - a, (a - b) * (a + b)), 2 * (a * b)};
}

Complex sign(const Complex& z) {
  const Complex moderate = scaled(z, scale_for(z));
  const Term size = plain_abs(moderate);
  return moderate.map([&](Term part) { return select(size == 0, part, part / size); });
}

Complex root(const Complex& z) {
  const Complex moderate = scaled(z, scale_for(z));
  const auto [a, b] = parts(z);
  const Term major =
      select(is_infinite(z), INFINITY,
             sqrt((abs(moderate.real) + plain_abs(moderate)) * 0.5) * scale_for(z, -0.5));
  const Term minor =
      select(abs(b) == INFINITY, INFINITY, select(major == 0, 0.0, abs(b) / (2 * major)));
  return {select(a < 0, minor, major), copy_sign(select(a < 0, major, minor), b)};
}

Complex inverse_root(const Complex& z) { return Complex{z.real.like(1.0)} / root(z); }

Complex exponential(const Complex& z) {
  const auto [a, b] = parts(z);
  // e^a alone may overflow where its product with a cosine does not.
  const Term is_large = a > 80, first = exp(select(is_large, a * 0.5, a)),
             second = select(is_large, first, 1.0);
  return {first * cosine(b) * second, select(b == 0, b, first * sine(b) * second)};
}

Complex exponential_minus_one(const Complex& z) {
  const auto [a, b] = parts(z);
  const Complex whole = exponential(z);
  return {select(a > 1, whole.real - 1, expm1(a) * cosine(b) - 2 * square(sine(b * 0.5))),
          whole.imaginary};
}

Complex logarithm(const Complex& z) {
  const auto [a, b] = parts(z);
  const Term large = larger_part(z), small = minimum(abs(a), abs(b)), scale = scale_for(z);
  const Term size =
      select((large > 0.5) & (large < 2), 0.5 * log1p((large - 1) * (large + 1) + square(small)),
             log(plain_abs(scaled(z, scale))) - log(scale));
  return {select(is_infinite(z), INFINITY, size), angle(b, a)};
}

Complex logarithm_plus_one(const Complex& z) {
  const auto [a, b] = parts(z);
  const Complex far = logarithm({a + 1, b});
  return {select(larger_part(z) < 0.5, 0.5 * log1p(a * (a + 2) + square(b)), far.real),
          far.imaginary};
}

Complex logistic(const Complex& z) {
  const Term is_left = z.real < 0;
  const Complex one{z.real.like(1.0)}, small = exponential(select(is_left, z, negate(z)));
  return select(is_left, small, one) / (one + small);
}

/// Where sinh and cosh of `a` overflow, their product with `wave` may not.
Term times(std::string_view hyperbolic, Term a, Term wave) {
  const Term is_large = abs(a) > 80, root = exp(abs(a) * 0.5),
             near = special_function(hyperbolic)(a), sign = near.apply(ScalarOp::Sign);
  return select(wave == 0, wave * sign,
                select(is_large, root * 0.5 * wave * root * sign, near * wave));
}

Complex sinh(const Complex& z) {
  const auto [a, b] = parts(z);
  return {times("sinh", a, cosine(b)), times("cosh", a, sine(b))};
}

Complex cosh(const Complex& z) {
  const auto [a, b] = parts(z);
  return {times("cosh", a, cosine(b)), times("sinh", a, sine(b))};
}

Complex tanh(const Complex& z) {
  const auto [a, b] = parts(z);
  const Term s = special_function("sinh")(a), divisor = square(s) + square(cosine(b));
  const Term is_far = abs(a) > 20, wave = sine(b) * cosine(b);
  return {select(is_far, a.apply(ScalarOp::Sign), s * sqrt(square(s) + 1) / divisor),
          select(is_far, 4 * wave * exp(-2 * abs(a)), wave / divisor)};
}

Complex sin(const Complex& z) { return exchanged(sinh(exchanged(z))); }
Complex cos(const Complex& z) { return conjugate(cosh(exchanged(z))); }
Complex tan(const Complex& z) { return exchanged(tanh(exchanged(z))); }

// The inverse functions are Kahan's, from "Branch cuts for complex elementary functions" (1987).

/// Beyond this, 1 is nothing beside z, and the products of roots might overflow.
Term is_far(const Complex& z) { return larger_part(z) > 0x1p30; }
Term log_of_twice(const Complex& z) { return logarithm(z).real + std::numbers::ln2; }

Complex asin(const Complex& z) {
  const auto [a, b] = parts(z);
  const Complex left = root({1 - a, -b}), right = root({1 + a, b});
  return select(is_far(z), Complex{angle(a, abs(b)), copy_sign(log_of_twice(z), b)},
                Complex{angle(a, (left * right).real),
                        special_function("asinh")((conjugate(left) * right).imaginary_or_zero())});
}

Complex acos(const Complex& z) {
  const auto [a, b] = parts(z);
  const Complex left = root({1 - a, -b}), right = root({1 + a, b});
  return select(is_far(z), Complex{angle(abs(b), a), copy_sign(log_of_twice(z), -b)},
                Complex{2 * angle(left.real, right.real),
                        special_function("asinh")((conjugate(right) * left).imaginary_or_zero())});
}

Complex acosh(const Complex& z) {
  const auto [a, b] = parts(z);
  const Complex left = root({a - 1, b}), right = root({a + 1, b});
  return select(is_far(z), Complex{log_of_twice(z), angle(b, a)},
                Complex{special_function("asinh")((conjugate(left) * right).real),
                        2 * angle(left.imaginary_or_zero(), right.real)});
}

Complex atanh(const Complex& z) {
  const auto [a, b] = parts(z);
  const Term x = abs(a), size = abs(z), distance = abs(Complex{1 - x, b});
  const Term near = select(distance < 0.25, 0.5 * (log(abs(Complex{1 + x, b})) - log(distance)),
                           0.25 * log1p(4 * x / square(distance)));
  const Complex inverse =
      z.map([&](Term part) { return select(size == INFINITY, 0.0, part / size / size); });
  return {
      copy_sign(select(is_far(z), inverse.real, near), a),
      select(is_far(z), copy_sign(b.like(std::numbers::pi / 2), b) - inverse.imaginary_or_zero(),
             0.5 * angle(2 * b, (1 - x) * (1 + x) - square(b)))};
}

Complex asinh(const Complex& z) { return exchanged(asin(exchanged(z))); }
Complex atan(const Complex& z) { return exchanged(atanh(exchanged(z))); }

Complex power(const Complex& z, const Complex& w) {
  const Complex general =
      exponential(w.to(ElementType::F64) * logarithm(z.to(ElementType::F64))).to(z.real.element());
  const Term is_one = (larger_part(w) == 0) | ((z.real == 1) & (z.imaginary_or_zero() == 0));
  return select(is_one, Complex{z.real.like(1.0)},
                select((larger_part(z) == 0) & (w.real > 0), Complex{z.real.like(0.0)}, general));
}

Complex atan2(const Complex& y, const Complex& x) {
  const Complex turn = logarithm((x + exchanged(conjugate(y))) / root(squared(x) + squared(y)));
  return conjugate(exchanged(turn));
}

Complex add(const Complex& x, const Complex& y) { return x + y; }
Complex subtract(const Complex& x, const Complex& y) { return x - y; }
Complex multiply(const Complex& x, const Complex& y) { return x * y; }
Complex divide(const Complex& x, const Complex& y) { return x / y; }
Complex greater(const Complex& x, const Complex& y) {
  return select(compare(ScalarOp::Gt, x, y), x, y);
}
Complex lesser(const Complex& x, const Complex& y) {
  return select(compare(ScalarOp::Lt, x, y), x, y);
}

constexpr std::pair<std::string_view, Complex (*)(const Complex&)> kUnary[] = {
    {"acos", acos},
    {"acosh", acosh},
    {"asin", asin},
    {"asinh", asinh},
    {"atan", atan},
    {"atanh", atanh},
    {"conj", conjugate},
    {"cosh", cosh},
    {"cosine", cos},
    {"exponential", exponential},
    {"exponential_minus_one", exponential_minus_one},
    {"log", logarithm},
    {"log_plus_one", logarithm_plus_one},
    {"logistic", logistic},
    {"negate", negate},
    {"rsqrt", inverse_root},
    {"sign", sign},
    {"sine", sin},
    {"sinh", sinh},
    {"sqrt", root},
    {"square", squared},
    {"tan", tan},
    {"tanh", tanh}};

constexpr std::pair<std::string_view, Complex (*)(const Complex&, const Complex&)> kBinary[] = {
    {"add", add},        {"atan2", atan2},       {"divide", divide}, {"maximum", greater},
    {"minimum", lesser}, {"multiply", multiply}, {"power", power},   {"subtract", subtract}};

auto function_in(const auto& table, std::string_view name) {
  const auto* found = std::ranges::find(table, name, [](const auto& entry) { return entry.first; });
  return found == std::end(table) ? nullptr : found->second;
}

}  // namespace
}  // namespace complex

Complex conjugate(const Complex& z) {
  return {z.real, z.imaginary ? std::optional(-*z.imaginary) : std::nullopt};
}

Complex exchanged(const Complex& z) { return {z.imaginary_or_zero(), z.real}; }

Complex operator+(const Complex& x, const Complex& y) {
  return {x.real + y.real, x.imaginary_or_zero() + y.imaginary_or_zero()};
}

Complex operator-(const Complex& x, const Complex& y) {
  return {x.real - y.real, x.imaginary_or_zero() - y.imaginary_or_zero()};
}

Complex operator*(const Complex& x, const Complex& y) {
  return product(x, y, [](Term a, Term b) { return a * b; });
}

// Smith's method, which divides by the larger part first. Halves keep its sums in range.
Complex operator/(const Complex& x, const Complex& y) {
  const Term half = select(maximum(complex::larger_part(x), complex::larger_part(y)) > 0x1p126, 0.5,
                           x.real.like(1.0));
  const auto [a, b] = complex::parts(complex::scaled(x, half));
  const auto [c, d] = complex::parts(complex::scaled(y, half));
  const Term is_flat = abs(c) >= abs(d), large = select(is_flat, c, d),
             small = select(is_flat, d, c);
  const Term ratio = select(abs(small) == INFINITY, 0.0, small / large),
             divisor = large + small * select(abs(small) == INFINITY, large * small, ratio);
  const auto part = [&](Term x_part) { return select(ratio == 0, 0.0, x_part * ratio); };
  const Complex quotient{select(is_flat, a + part(b), part(a) + b) / divisor,
                         select(is_flat, b - part(a), part(b) - a) / divisor};
  return select(large == 0, Complex{a / c, b / c}, quotient);
}

Complex select(Term predicate, const Complex& x, const Complex& y) {
  return {select(predicate, x.real, y.real),
          select(predicate, x.imaginary_or_zero(), y.imaginary_or_zero())};
}

Term abs(const Complex& z) {
  const Term size =
      complex::plain_abs(complex::scaled(z, complex::scale_for(z))) * complex::scale_for(z, -1);
  return select(complex::is_infinite(z), INFINITY, size);
}

Term compare(ScalarOp direction, const Complex& x, const Complex& y) {
  return select(x.real == y.real, x.imaginary_or_zero().apply(direction, y.imaginary_or_zero()),
                x.real.apply(direction, y.real));
}

Complex (*unary_complex_function(std::string_view name))(const Complex&) {
  return complex::function_in(complex::kUnary, name);
}

Complex (*binary_complex_function(std::string_view name))(const Complex&, const Complex&) {
  return complex::function_in(complex::kBinary, name);
}

}  // namespace isoform::formats
