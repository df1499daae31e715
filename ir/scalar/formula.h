#pragma once

// What the definitions of the math functions are written in.

#include <bit>
#include <initializer_list>
#include <map>

#include "ir/scalar/math.h"

namespace isoform::ir::math {

using enum ScalarOp;
using enum ElementType;

/// An Expr with operators. A float stands for an f32 constant, an int for an i32, and so on.
struct Term {
  Term(Expr e) : expr(std::move(e)) {}
  Term(float value) : expr(Expr::constant({F32, std::bit_cast<uint32_t>(value)})) {}
  Term(double value) : expr(Expr::constant({F64, std::bit_cast<uint64_t>(value)})) {}
  Term(int value) : expr(Expr::constant({I32, static_cast<uint32_t>(value)})) {}
  Term(int64_t value) : expr(Expr::constant({I64, static_cast<uint64_t>(value)})) {}

  bool is_wide() const { return bit_width(expr->type) == 64; }

  Expr expr;
};

inline Term call(ScalarOp op, std::initializer_list<Term> arguments) {
  std::vector<Expr> args;
  for (const Term& argument : arguments) args.push_back(argument.expr);
  return Expr::apply(op, std::move(args));
}

inline Term operator+(const Term& a, const Term& b) { return call(Add, {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return call(Subtract, {a, b}); }
inline Term operator-(const Term& a) { return call(Negate, {a}); }
inline Term operator*(const Term& a, const Term& b) { return call(Multiply, {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return call(Divide, {a, b}); }
inline Term operator<(const Term& a, const Term& b) { return call(Lt, {a, b}); }
inline Term operator&(const Term& a, const Term& b) { return call(And, {a, b}); }
inline Term operator^(const Term& a, const Term& b) { return call(Xor, {a, b}); }
inline Term operator<<(const Term& a, const Term& b) { return call(ShiftLeft, {a, b}); }
inline Term operator>>(const Term& a, const Term& b) { return call(ShiftRightArithmetic, {a, b}); }
inline Term fused(const Term& a, const Term& b, const Term& c) { return call(Fma, {a, b, c}); }
inline Term choose(const Term& p, const Term& a, const Term& b) { return call(Select, {p, a, b}); }
inline Term magnitude(const Term& x) { return call(Abs, {x}); }
inline Term bits(const Term& x) { return Expr::bitcast(x.is_wide() ? I64 : I32, x.expr); }
inline Term from_bits(const Term& x) { return Expr::bitcast(x.is_wide() ? F64 : F32, x.expr); }

// These two keep a NaN, and are one instruction each.
inline Term no_less(const Term& x, const Term& low) { return choose(x < low, low, x); }
inline Term no_more(const Term& x, const Term& high) { return choose(high < x, high, x); }

inline Term sign_bit(const Term& x) {
  return bits(x) & (x.is_wide() ? Term(INT64_MIN) : Term(INT32_MIN));
}
inline Term with_sign_of(const Term& x, const Term& y) {
  return from_bits(bits(magnitude(y)) ^ sign_bit(x));
}

/// c[0] + c[1] x + ...
template <class Float, size_t kTerms>
Term polynomial(const Term& x, const Float (&c)[kTerms]) {
  Term sum = *std::rbegin(c);
  for (auto it = std::rbegin(c) + 1; it != std::rend(c); ++it) sum = fused(sum, x, *it);
  return sum;
}

/// The same with the higher terms in pairs, which halves the chain of steps that wait for each
/// other.
template <size_t kTerms>
Term long_polynomial(const Term& x, const double (&c)[kTerms]) {
  const Term square = x * x;
  size_t k = kTerms % 2 == 0 ? kTerms - 1 : kTerms - 2;
  Term sum = kTerms % 2 == 0 ? Term(c[k]) : fused(x, c[k + 1], c[k]);
  for (; k > 1; k -= 2) sum = fused(sum, square, fused(x, c[k - 1], c[k - 2]));
  return fused(sum, x, c[0]);
}

using MathFunctions = std::map<std::pair<ScalarOp, ElementType>, MathFunction>;

/// Those that have a polynomial in f64.
MathFunctions wide_functions();

}  // namespace isoform::ir::math
