// The f64 functions.

#include <numbers>

#include "ir/scalar/formula.h"
#include "ir/scalar/wide_coefficients.h"

namespace isoform::ir::math {
namespace wide {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLn2 = std::numbers::ln2, kLn2Rest = 0x1.abc9e3b39803fp-56;
/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
constexpr double kRounder = 0x1.8p52;
constexpr int64_t kFractionBits = 52, kSignBit = 63;

/// x = n ln 2 + rest, where |rest| <= ln 2 / 2.
struct Ln2Split {
  Term biased;  ///< Its low bits are n + bias.
  Term rest;
};

Ln2Split split_by_ln2(const Term& x, double bias) {
  const Term biased = fused(x, std::numbers::log2e, kRounder + bias);
  const Term n = biased - (kRounder + bias);
  return {bits(biased), fused(n, -kLn2Rest, fused(n, -kLn2, x))};
}

Term small_expm1(const Term& r) { return fused(r * r, long_polynomial(r, kExpTail), r); }

Term exp_of(const Term& x) {
  // 2^n is applied as two factors, to reach subnormals and infinity. At the low end both are zero.
  const auto [biased, r] = split_by_ln2(no_more(no_less(x, -1418.0), 710.0), 2046);
  const Term first = (biased >> int64_t{1}) << kFractionBits;
  const Term second = (biased << kFractionBits) - first;
  return (small_expm1(r) + 1.0) * from_bits(first) * from_bits(second);
}

Term expm1_of(const Term& x) {
  // Half of the result is computed, since 2^1024 is not a double.
  const auto [biased, r] = split_by_ln2(no_more(no_less(x, -40.0), 710.0), 1022);
  const Term scale = from_bits(biased << kFractionBits);
  const Term half = fused(scale, small_expm1(r), scale - 0.5);
  return choose(magnitude(x) < 0x1p-54, x, half + half);
}

Term tanh_of(const Term& x) {
  const auto [biased, r] = split_by_ln2(no_more(magnitude(x), 20.0) * -2.0, 1023);
  const Term scale = from_bits(biased << kFractionBits);
  const Term e = fused(scale, small_expm1(r), scale - 1.0);
  return with_sign_of(x, e / (e + 2.0));
}

/// For a that is not negative.
Term positive_erfc(const Term& a) {
  const Term p = polynomial((a - 4.0) / (a + 4.0), kErfcTail);
  const Term square = a * a;
  const Term lost = fused(-a, a, square);  // What rounding added to the square.
  return (fused(p, lost, lost) + p + 1.0) / fused(a, 2.0, 1.0) * exp_of(-square);
}

Term erfc_of(const Term& x) {
  const Term tail = positive_erfc(no_more(magnitude(x), 27.5));
  return choose(x < 0.0, 2.0 - tail, tail);
}

Term erf_of(const Term& x) {
  const Term a = no_more(magnitude(x), 6.0);
  return with_sign_of(
      x, choose(a < 1.0, fused(a, polynomial(a * a, kErfTail), a), 1.0 - positive_erfc(a)));
}

/// log(x) + extra, where that is small.
Term log_plus(const Term& x, const Term& extra) {
  // x = 2^k (1 + f), within a factor of sqrt 2 of 2^k, and log(1 + f) = 2 atanh s.
  const Term subnormal = x < std::numeric_limits<double>::min();
  const Term normal = bits(choose(subnormal, x * 0x1p52, x));
  const Term exponent = (normal - std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)) >> kFractionBits;
  const Term k = from_bits(exponent + std::bit_cast<int64_t>(kRounder)) -
                 choose(subnormal, kRounder + kFractionBits, kRounder);
  const Term f = from_bits(normal - (exponent << kFractionBits)) - 1.0;
  const Term s = f / (f + 2.0), z = s * s, half_square = 0.5 * f * f;
  const Term small =
      fused(s, fused(z, polynomial(z, kLogTail), half_square), fused(k, kLn2Rest, extra));
  const Term y = fused(k, kLn2, f - (half_square - small));
  const Term nan = std::numeric_limits<double>::quiet_NaN();
  return choose(0.0 < x, choose(x < kInfinity, y, x), choose(call(Eq, {x, 0.0}), -kInfinity, nan));
}

Term log1p_of(const Term& x) {
  const Term u = x + 1.0;
  return choose(call(Eq, {u, 1.0}), x, log_plus(u, (x - (u - 1.0)) / u));
}

/// The largest magnitude that three parts of pi reduce accurately.
constexpr double kTrigonometricLimit = 0x1p30;

/// sin(a - n pi), with its sign bit flipped by `sign`.
Term reduced_sine(const Term& a, const Term& n, const Term& sign) {
  Term r = a;
  for (const double part : {std::numbers::pi, 0x1.1a62633145c07p-53, -0x1.f1976b7ed8fbcp-109})
    r = fused(n, -part, r);
  const Term square = r * r;
  return from_bits(bits(fused(square * polynomial(square, kSineTail), r, r)) ^ sign);
}

Term sin_of(const Term& x) {
  const Term turns = fused(magnitude(x), std::numbers::inv_pi, kRounder);
  return reduced_sine(magnitude(x), turns - kRounder, (bits(turns) << kSignBit) ^ sign_bit(x));
}

Term cos_of(const Term& x) {
  const Term turns = fused(magnitude(x), std::numbers::inv_pi, 0.5) + kRounder;
  const Term y = reduced_sine(magnitude(x), turns - kRounder - 0.5, bits(turns) << kSignBit);
  return choose(magnitude(x) < 0x1p-27, 1.0, y);
}

Term atan2_of(const Term& y, const Term& x) {
  constexpr double kQuarter = std::numbers::pi / 4, kQuarterRest = 0x1.1a62633145c07p-55;
  const Term is_steep = magnitude(x) < magnitude(y), is_left = bits(x) < int64_t{0};
  Term small = choose(is_steep, magnitude(x), magnitude(y)),
       large = choose(is_steep, magnitude(y), magnitude(x));
  // Two infinities are like two ones, and two zeros like a zero and a one.
  const Term is_corner = call(Eq, {small, kInfinity}) & call(Eq, {large, kInfinity});
  const Term scale = choose(0x1p1022 < small, 0.5, 1.0);
  small = choose(is_corner, 1.0, small * scale);
  large = choose(call(Or, {is_corner, call(Eq, {large, 0.0})}), 1.0, large * scale);
  // Above one half, the angle is taken from the diagonal.
  const Term is_high = large < small + small;
  const Term t = choose(is_high, small - large, small) / choose(is_high, small + large, large);
  const Term rest = fused(t * t * long_polynomial(t * t, kAtanTail), t, t);
  Term quarters = choose(is_high, 1.0, 0.0);
  quarters = choose(is_steep, 2.0 - quarters, quarters);
  quarters = choose(is_left, 4.0 - quarters, quarters);
  return with_sign_of(
      y, fused(quarters, kQuarter,
               fused(quarters, kQuarterRest, choose(is_steep ^ is_left, -rest, rest))));
}

/// Rounding must not take a sine or a cosine past one.
Term within_one(const Term& y) { return no_more(no_less(y, -1.0), 1.0); }

}  // namespace
}  // namespace wide

MathFunctions wide_functions() {
  const Term x = Expr::read(0, F64, {});
  const auto narrow = [](int k) { return Term(Expr::convert(F64, Expr::read(k, F32, {}))); };
  return {
      {{Atan2, F64}, {wide::atan2_of(x, Expr::read(1, F64, {})).expr}},
      {{Atan2, F32}, {Expr::convert(F32, wide::atan2_of(narrow(0), narrow(1)).expr)}},
      {{Exponential, F64}, {wide::exp_of(x).expr}},
      {{ExponentialMinusOne, F64}, {wide::expm1_of(x).expr}},
      {{Log, F64}, {wide::log_plus(x, 0.0).expr}},
      {{LogPlusOne, F64}, {wide::log1p_of(x).expr}},
      {{Tanh, F64}, {wide::tanh_of(x).expr}},
      {{Erf, F64}, {wide::erf_of(x).expr}},
      {{Erfc, F64}, {wide::erfc_of(x).expr}},
      {{Sine, F64}, {wide::within_one(wide::sin_of(x)).expr, wide::kTrigonometricLimit}},
      {{Cosine, F64}, {wide::within_one(wide::cos_of(x)).expr, wide::kTrigonometricLimit}},
  };
}

}  // namespace isoform::ir::math
