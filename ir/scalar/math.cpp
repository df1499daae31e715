// The f32 functions. The polynomials are minimax fits, for relative error in the function's result,
// with each coefficient rounded to f32 before the later ones were fitted.

#include "ir/scalar/math.h"

#include <math.h>

#include <bit>
#include <map>

#include "ir/scalar/formula.h"

namespace isoform::ir {
namespace math {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLog2E = 0x1.715476p0f;
constexpr float kLn2 = 0x1.62e43p-1f;
constexpr float kLn2Rest = -0x1.05c61p-29f;
/// Adding this rounds a small number to an integer, and leaves that integer in the low bits.
constexpr float kRounder = 0x1.8p23f;

/// x = n ln 2 + rest, where |rest| <= ln 2 / 2.
struct Ln2Split {
  Term biased;  ///< Its low bits are n + bias.
  Term n;
  Term rest;  ///< Short of n * kLn2Rest.
};

Ln2Split split_by_ln2(const Term& x, float bias) {
  const Term biased = fused(x, kLog2E, kRounder + bias);
  const Term n = biased - (kRounder + bias);
  return {bits(biased), n, fused(n, -kLn2, x)};
}

/// (exp(r) - 1 - r) / r^2, for |r| <= ln 2 / 2.
Term exp_tail(const Term& r) {
  return polynomial(r, {0.49999997f, 0.16666546f, 0.041667435f, 0.008366265f, 0.0013870675f});
}

/// scale * exp(r) - one, without cancellation where `scale` equals `one`.
Term scaled_expm1(const Term& r, const Term& scale, float one) {
  return fused(scale, fused(r * r, exp_tail(r), r), scale - one);
}

Term exp_of(const Term& x) {
  // 2^n is applied as two factors, to reach subnormals and infinity. At the low end both factors
  // are zero, so exp(-inf) does not underflow, which is slow on some CPUs.
  const auto [biased, n, rest] = split_by_ln2(no_more(no_less(x, -176.0f), 89.0f), 254);
  const Term r = fused(n, -kLn2Rest, rest);
  const Term first = (biased >> 1) << 23;
  const Term second = (biased << 23) - first;
  return fused(fused(exp_tail(r), r, 1.0f), r, 1.0f) * from_bits(first) * from_bits(second);
}

Term expm1_of(const Term& x) {
  // Half of the result is computed, since 2^128 is not a float.
  const auto [biased, n, rest] = split_by_ln2(no_more(no_less(x, -20.0f), 89.0f), 126);
  const Term half = scaled_expm1(fused(n, -kLn2Rest, rest), from_bits(biased << 23), 0.5f);
  return choose(magnitude(x) < 0x1p-25f, x, half + half);
}

/// exp(x) - 1 for x from -20 to 0.
Term negative_expm1(const Term& x) {
  const Ln2Split split = split_by_ln2(x, 127);
  return scaled_expm1(split.rest, from_bits(split.biased << 23), 1.0f);
}

Term tanh_of(const Term& x) {
  const Term e = negative_expm1(no_more(magnitude(x), 10.0f) * -2.0f);
  return with_sign_of(x, e / (e + 2.0f));
}

Term erf_of(const Term& x) {
  const Term a = no_more(magnitude(x), 4.0f);
  const Term q = polynomial(a, {-0.12837921f, -0.6366164f, -0.10281498f, 0.019323274f,
                                -0.0002078208f, -0.0012502805f, 0.0003804986f, -4.0641396e-05f});
  return with_sign_of(x, negative_expm1(fused(a, q, -a)));  // The argument is log(erfc(a)).
}

Term erfc_of(const Term& x) {
  // erfc(a) = exp(-a^2) (1 + p) / (1 + 2 a), where p is small and smooth in (a - 2) / (a + 2).
  const Term a = no_more(magnitude(x), 10.1f);
  const Term p =
      polynomial((a - 2.0f) / (a + 2.0f),
                 {0.2769784f, -0.09276385f, -0.16603144f, 0.16405381f, -0.05420521f, -0.008054834f,
                  0.008636287f, 0.0013090462f, -0.001235872f, -0.00040198496f});
  const Term square = a * a;
  const Term lost = fused(-a, a, square);  // What rounding added to the square.
  const Term tail = (fused(p, lost, lost) + p + 1.0f) / fused(a, 2.0f, 1.0f) * exp_of(-square);
  return choose(x < 0.0f, 2.0f - tail, tail);
}

Term log_of(const Term& x) {
  // x = 2^k m, with m from 2/3 to 4/3.
  const Term subnormal = x < std::numeric_limits<float>::min();
  const Term normal = bits(choose(subnormal, x * 0x1p23f, x));
  const Term exponent = (normal - std::bit_cast<int>(2.0f / 3)) >> 23;
  const Term k = Term(Expr::convert(F32, exponent.expr)) - choose(subnormal, 23.0f, 0.0f);
  const Term r = from_bits(normal - (exponent << 23)) - 1.0f;
  const Term tail = polynomial(r, {-0.49999937f, 0.333332f, -0.2500775f, 0.20011072f, -0.1641703f,
                                   0.1399717f, -0.15383598f, 0.14020379f});
  const Term y = fused(k, kLn2, fused(r * r, tail, r));
  const Term nan = std::numeric_limits<float>::quiet_NaN();
  return choose(0.0f < x, choose(x < kInfinity, y, x),
                choose(call(Eq, {x, 0.0f}), -kInfinity, nan));
}

Term log1p_of(const Term& x) {
  const Term u = x + 1.0f;
  const Term correction = (x - (u - 1.0f)) / u;  // For the rounding of u. NaN at 0 and infinity.
  const Term y = log_of(u) + choose(magnitude(correction) < 1.0f, correction, 0.0f);
  return choose(call(Eq, {u, 1.0f}), x, y);
}

/// The largest magnitude that three parts of pi reduce accurately.
constexpr double kTrigonometricLimit = 0x1p17;
constexpr float kInversePi = 0x1.45f306p-2f;

/// sin(a - n pi), with its sign bit flipped by `sign`.
Term reduced_sine(const Term& a, const Term& n, const Term& sign) {
  Term r = a;
  for (const float part : {0x1.921fb6p1f, -0x1.777a5cp-24f, -0x1.ee59dap-49f}) {
    r = fused(n, -part, r);
  }
  const Term square = r * r;
  const Term tail = polynomial(square, {-0.16666658f, 0.00833303f, -0.00019806842f, 2.5994664e-6f});
  return from_bits(bits(fused(square * tail, r, r)) ^ sign);
}

Term sin_of(const Term& x) {
  const Term turns = fused(magnitude(x), kInversePi, kRounder);
  return reduced_sine(magnitude(x), turns - kRounder, (bits(turns) << 31) ^ sign_bit(x));
}

Term cos_of(const Term& x) {
  const Term turns = fused(magnitude(x), kInversePi, 0.5f) + kRounder;
  return reduced_sine(magnitude(x), turns - kRounder - 0.5f, bits(turns) << 31);
}

/// The logarithm of a positive f32 in f64, to 12 digits.
Term wide_log(const Term& x) {
  const auto number = [](uint64_t value) { return Term(Expr::constant({I64, value})); };
  const Term all = Expr::bitcast(I64, Expr::convert(F64, x.expr));
  // x = 2^k m, with m from 1 / sqrt 2 to sqrt 2, and log m = 2 atanh s.
  const Term biased =
      call(ShiftRightLogical,
           {all + number(std::bit_cast<uint64_t>(1.0) - std::bit_cast<uint64_t>(M_SQRT1_2)),
            number(52)});
  const Term k = Term(Expr::bitcast(F64, (biased ^ number(std::bit_cast<uint64_t>(0x1p52))).expr)) -
                 (0x1p52 + 1023);
  const Term m = Expr::bitcast(F64, (all - ((biased - number(1023)) << number(52))).expr);
  const Term s = (m - 1.0) / (m + 1.0);
  return fused(
      k, M_LN2,
      s * polynomial(s * s, {2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13}));
}

/// The exponential of an f64, rounded to f32.
Term narrow_exp(const Term& wide) {
  constexpr double kBiasedRounder = 0x1.8p52 + 1023;
  const Term x = no_more(no_less(wide, -110.0), 110.0);
  const Term biased = fused(x, M_LOG2E, kBiasedRounder);
  const Term scale = Term(Expr::bitcast(I64, biased.expr)) << Expr::constant({I64, 52});
  const Term series = polynomial(fused(biased - kBiasedRounder, -M_LN2, x),
                                 {1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720,
                                  1.0 / 5040, 1.0 / 40320, 1.0 / 362880});
  return Expr::convert(F32, (series * Expr::bitcast(F64, scale.expr)).expr);
}

Term power_of(const Term& x, const Term& y) {
  const auto equals = [](const Term& a, const Term& b) { return call(Eq, {a, b}); };
  const auto is_whole = [&](const Term& a) { return equals(call(Floor, {a}), a); };
  const auto wide = [](const Term& a) { return Term(Expr::convert(F64, a.expr)); };
  const Term a = magnitude(x);
  const Term is_ordinary = (0.0f < a) & (a < kInfinity);
  const Term logarithm =
      choose(is_ordinary, wide_log(a), wide(choose(equals(a, 0.0f), -kInfinity, a)));
  const Term is_one = call(Or, {equals(y, 0.0f), equals(a, 1.0f)});
  const Term size = choose(is_one, 1.0f, narrow_exp(wide(y) * logarithm));
  const Term for_whole = choose(is_whole(y * 0.5f), size, with_sign_of(x, size));
  const Term for_fraction =
      choose(is_ordinary & (x < 0.0f), std::numeric_limits<float>::quiet_NaN(), size);
  // A square can lie halfway between two floats, and must round as a product does.
  return choose(equals(y, 2.0f), x * x, choose(is_whole(y), for_whole, for_fraction));
}

Term logistic_of(const Term& x, const Term& zero, const Term& one) {
  const Term e = call(Exponential, {-magnitude(x)});
  return choose(x < zero, e, one) / (one + e);
}

auto define_functions() {
  const Term x = Expr::read(0, F32, {});
  const Term wide = Expr::read(0, F64, {});
  MathFunctions all{
      {{Power, F32}, {power_of(x, Expr::read(1, F32, {})).expr}},
      {{Exponential, F32}, {exp_of(x).expr}},
      {{ExponentialMinusOne, F32}, {expm1_of(x).expr}},
      {{Log, F32}, {log_of(x).expr}},
      {{LogPlusOne, F32}, {log1p_of(x).expr}},
      {{Tanh, F32}, {tanh_of(x).expr}},
      {{Erf, F32}, {erf_of(x).expr}},
      {{Erfc, F32}, {erfc_of(x).expr}},
      {{Sine, F32}, {sin_of(x).expr, kTrigonometricLimit}},
      {{Cosine, F32}, {cos_of(x).expr, kTrigonometricLimit}},
      {{Logistic, F32}, {logistic_of(x, 0.0f, 1.0f).expr}},
      {{Logistic, F64}, {logistic_of(wide, 0.0, 1.0).expr}},
      {{Rsqrt, F32}, {(1.0f / call(Sqrt, {x})).expr}},
      {{Rsqrt, F64}, {(1.0 / call(Sqrt, {wide})).expr}},
  };
  all.merge(wide_functions());
  return all;
}

}  // namespace
}  // namespace math

const MathFunction* math_function(ScalarOp op, ElementType type) {
  if (op != ScalarOp::Power && op != ScalarOp::Atan2 &&
      (op < ScalarOp::Rsqrt || op > ScalarOp::Erfc))
    return nullptr;
  static const auto kFunctions = math::define_functions();
  const auto found = kFunctions.find({op, type});
  return found == kFunctions.end() ? nullptr : &found->second;
}

const LibraryFunction* library_function(ScalarOp op) {
  using enum ScalarOp;
  static constexpr std::pair<ScalarOp, LibraryFunction> kFunctions[] = {
      {Remainder, {"fmod", nullptr, fmod}},
      {Power, {"pow", nullptr, pow}},
      {Cbrt, {"cbrt", cbrt}},
      {Exponential, {"exp", exp}},
      {ExponentialMinusOne, {"expm1", expm1}},
      {Log, {"log", log}},
      {LogPlusOne, {"log1p", log1p}},
      {Tanh, {"tanh", tanh}},
      {Sine, {"sin", sin}},
      {Cosine, {"cos", cos}},
      {Tan, {"tan", tan}},
      {Erf, {"erf", erf}},
      {Erfc, {"erfc", erfc}},
  };
  for (const auto& [candidate, function] : kFunctions) {
    if (candidate == op) return &function;
  }
  return nullptr;
}

}  // namespace isoform::ir
