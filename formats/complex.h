#pragma once

// Complex numbers as two real terms. The formulas neither overflow nor cancel where the result does
// not, and follow C on the branch cuts.

#include <string_view>

#include "formats/term.h"

namespace isoform::formats {

struct Complex {
  Term real;
  std::optional<Term> imaginary;  ///< Nothing if it is zero.

  /// From a last axis of 2, and back.
  static Complex of_pairs(Term x) { return {x.at(-1, 0), x.at(-1, 1)}; }
  Term pairs() const { return stack({real, imaginary_or_zero()}, -1); }

  Term imaginary_or_zero() const { return imaginary ? *imaginary : real.like(0.0); }
  /// The same linear function of both parts.
  Complex map(const auto& function) const {
    return {function(real), imaginary ? std::optional(function(*imaginary)) : std::nullopt};
  }
  Complex to(ElementType type) const {
    return map([&](Term part) { return part.to(type); });
  }
};

/// `times` is any product of two real parts.
Complex product(const Complex& x, const Complex& y, const auto& times) {
  if (!y.imaginary) return x.map([&](Term part) { return times(part, y.real); });
  const Term real = times(x.real, y.real), imaginary = times(x.real, *y.imaginary);
  if (!x.imaginary) return {real, imaginary};
  return {real - times(*x.imaginary, *y.imaginary), imaginary + times(*x.imaginary, y.real)};
}

Complex conjugate(const Complex& z);
/// i times its conjugate.
Complex exchanged(const Complex& z);
Complex operator+(const Complex& x, const Complex& y);
Complex operator-(const Complex& x, const Complex& y);
Complex operator*(const Complex& x, const Complex& y);
Complex operator/(const Complex& x, const Complex& y);
Complex select(Term predicate, const Complex& x, const Complex& y);
Term abs(const Complex& z);
/// By the real parts, and where those are equal by the imaginary ones.
Term compare(ScalarOp direction, const Complex& x, const Complex& y);

/// By the name that StableHLO or chlo has for it. Null if there is none.
Complex (*unary_complex_function(std::string_view name))(const Complex&);
Complex (*binary_complex_function(std::string_view name))(const Complex&, const Complex&);

}  // namespace isoform::formats
