#include "formats/formulas.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ir/scalar/wide_coefficients.h"
#include "support/error.h"

namespace isoform::formats {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

/// Past this, 1 is lost beside x * x in every type.
constexpr double kHuge = 0x1p28;
/// B2, B4, ...
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
/// The asymptotic series below are exact to f64 once their argument is moved up by this much.
constexpr int kShift = 10;

/// The constant term comes first.
Term polynomial(Term x, const std::vector<double>& coefficients) {
  Term sum = x.like(coefficients.back());
  for (size_t k = coefficients.size() - 1; k-- > 0;) sum = sum * x + coefficients[k];
  return sum;
}

Term with_sign_of(Term x, Term magnitude) { return x.apply(ScalarOp::Sign) * magnitude; }

/// exp(x) / 2, which is finite a little further than exp(x).
Term half_exp(Term x) { return (0.5 * exp(0.5 * x)) * exp(0.5 * x); }

Term hyperbolic_sine(Term x) {
  const Term e = expm1(abs(x));
  return with_sign_of(x, select(abs(x) < 20, 0.5 * (e + e / (e + 1)), half_exp(abs(x))));
}

Term hyperbolic_cosine(Term x) { return half_exp(abs(x)) + 0.25 / half_exp(abs(x)); }

Term area_sine(Term x) {
  const Term a = abs(x);
  return with_sign_of(x, select(a > kHuge, log(a) + ln2, log1p(a + a * a / (1 + sqrt(1 + a * a)))));
}

Term area_cosine(Term x) {
  return select(x < 1, NAN,
                select(x > kHuge, log(x) + ln2, log1p(x - 1 + sqrt((x - 1) * (x + 1)))));
}

Term area_tangent(Term x) { return 0.5 * (log1p(x) - log1p(-x)); }

/// The erfinv of `a` over `a`, to f64, in three ranges of w = -log(1 - a^2).
Term wide_inverse_erf_ratio(Term w) {
  using ir::math::kErfinvCentre, ir::math::kErfinvNear, ir::math::kErfinvFar;
  const Term is_central = w < 6.25, is_near = w < 16;
  const Term t = select(is_central, w - 3.125, sqrt(w) - select(is_near, 3.25, w.like(5.0)));
  const auto coefficient = [](std::span<const double> list, size_t k) {
    return k < list.size() ? list[k] : 0.0;
  };
  Term sum = w.like(0.0);
  for (size_t k = std::size(kErfinvCentre); k-- > 0;) {
    const Term outer =
        select(is_near, coefficient(kErfinvNear, k), w.like(coefficient(kErfinvFar, k)));
    sum = sum * t + select(is_central, kErfinvCentre[k], outer);
  }
  return sum;
}

/// The ranges, and the polynomials for f32, are Giles's ("Approximating the erfinv function",
/// 2010).
Term inverse_erf(Term x) {
  const Term a = abs(x), w = -log((1 - a) * (1 + a));
  const Term centre =
      polynomial(w - 2.5, {1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
                           -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08});
  const Term tail =
      polynomial(sqrt(w) - 3, {2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
                               -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257});
  const Term ratio =
      x.element() == ElementType::F64 ? wide_inverse_erf_ratio(w) : select(w < 5, centre, tail);
  return select(a == 1, INFINITY, ratio) * x;
}

/// The sum of B2k / divisor(2k) / x^(2k - 2), from k = 1.
Term bernoulli_series(Term x, double (*divisor)(double)) {
  std::vector<double> coefficients;
  for (const double b : kBernoulli) {
    coefficients.push_back(b / divisor(2.0 * coefficients.size() + 2));
  }
  return polynomial(1 / (x * x), coefficients);
}

Term from_nearest_integer(Term x) { return x - x.apply(ScalarOp::RoundNearestEven); }

Term is_whole(Term x) { return from_nearest_integer(x) == 0; }

/// Stirling's series, with the reflection formula below one half.
Term log_gamma(Term x) {
  const Term z = select(x < 0.5, 1 - x, x);
  Term rising = z;
  for (int k = 1; k < kShift; ++k) rising = rising * (z + k);
  const Term t = select(z < kShift, z + kShift, z);
  const Term stirling = (t - 0.5) * log(t) - t + 0.5 * std::log(2 * pi) +
                        bernoulli_series(t, [](double n) { return n * (n - 1); }) / t;
  const Term right =
      select((z == 1) | (z == 2), 0.0, select(z < kShift, stirling - log(rising), stirling));
  const Term sine = (pi * abs(from_nearest_integer(x))).apply(ScalarOp::Sine);
  return select(abs(x) == INFINITY, INFINITY,
                select(x < 0.5, std::log(pi) - log(sine) - right, right));
}

Term digamma(Term x) {
  const Term z = select(x < 0.5, 1 - x, x), t = z + kShift;
  Term right = log(t) - 0.5 / t - bernoulli_series(t, [](double n) { return n; }) / (t * t);
  // Neighbouring reciprocals share a division.
  for (int k = kShift - 2; k >= 0; k -= 2)
    right =
        right - select(z > kHuge * kHuge, 0.0, (2 * z + (2 * k + 1)) / ((z + k) * (z + (k + 1))));
  const Term offset = from_nearest_integer(x);
  const Term left = right - pi / (pi * offset).apply(ScalarOp::Tan);
  return select(x < 0.5, select(offset == 0, NAN, left), right);
}

/// The Euler-Maclaurin formula, for positive `q`.
Term zeta_series(Term s, Term q, ElementType wanted) {
  // The quicker form loses a few digits, which only f64 would miss.
  const auto inverse_power = [&](Term x) {
    return wanted == ElementType::F64 ? x.apply(ScalarOp::Power, -s) : exp(-s * log(x));
  };
  const Term t = q + kShift, power = inverse_power(t);
  Term sum = power * (t / (s - 1) + 0.5);
  Term factor = power * s / (2 * t);
  double n = 2;
  for (const double b : kBernoulli) {
    sum = sum + b * factor;
    factor = factor * ((s + (n - 1)) / t) * ((s + n) / t) / ((n + 1) * (n + 2));
    n += 2;
  }
  for (int k = kShift - 1; k >= 0; --k) sum = sum + inverse_power(q + k);
  return select(q == INFINITY, 0.0, sum);
}

/// For negative `q`, `s` must be whole. The negative terms are then, but for their sign, those of
/// the series from ceil(q) - q that come before 1 - q.
Term hurwitz_zeta(Term s, Term q, ElementType wanted) {
  const Term is_even = s % 2 == 0, sign = select(is_even, 1.0, s.like(-1.0));
  const Term positive = zeta_series(s, select(q < 0, q - q.apply(ScalarOp::Floor), q), wanted);
  const Term mirrored = zeta_series(s, q.apply(ScalarOp::Ceil) - q, wanted);
  const Term sum =
      select(q < 0, (positive + sign * mirrored) - sign * zeta_series(s, 1 - q, wanted), positive);
  const Term is_pole = (q <= 0) & is_whole(q), at_pole = select(is_even, INFINITY, s.like(NAN));
  const Term is_undefined = (s < 1) | ((q <= 0) & ~is_whole(s));
  return select(s == 1, INFINITY, select(is_undefined, NAN, select(is_pole, at_pole, sum)));
}

/// exp(-|x|) I1(x), from the power series up to 20 and the asymptotic one beyond.
Term scaled_bessel_i1(Term x) {
  std::vector<double> power{0.5}, asymptotic{1 / std::sqrt(2 * pi)};
  for (int k = 1; k < 36; ++k) power.push_back(power.back() / (4.0 * k * (k + 1)));
  for (int k = 1; k < 22; ++k) {
    asymptotic.push_back(asymptotic.back() * ((2 * k - 1) * (2 * k - 1) - 4) / (8.0 * k));
  }
  const Term a = abs(x);
  return with_sign_of(x, select(a <= 20, a * polynomial(a * a, power) * exp(-a),
                                polynomial(1 / a, asymptotic) / sqrt(a)));
}

constexpr SpecialFunction kSpecialFunctions[] = {
    {"acos", acos},
    {"acosh", area_cosine},
    {"asin", asin},
    {"asinh", area_sine},
    {"atan", atan},
    {"atanh", area_tangent},
    {"bessel_i1e", scaled_bessel_i1, ElementType::F64},
    {"cosh", hyperbolic_cosine},
    {"digamma", digamma, ElementType::F64},
    {"erf_inv", inverse_erf},
    {"lgamma", log_gamma, ElementType::F64},
    {"sinh", hyperbolic_sine},
};

Term in_double(Term x) { return require_float(x).to(ElementType::F64); }

}  // namespace

Term require_float(Term x) {
  if (!ir::is_float(x.element())) fail("expected floats, but found {}", ir::name(x.element()));
  return x;
}

Term SpecialFunction::operator()(Term x) const {
  return formula(require_float(x).element() == ElementType::F64 ? x : x.to(working_type))
      .to(x.element());
}

std::span<const SpecialFunction> special_functions() { return kSpecialFunctions; }

const SpecialFunction& special_function(std::string_view name) {
  return *std::ranges::find(kSpecialFunctions, name, &SpecialFunction::name);
}

Term zeta(Term s, Term q) {
  return hurwitz_zeta(in_double(s), in_double(q), s.element()).to(s.element());
}

Term polygamma(Term n, Term x) {
  const Term order = in_double(n), at = in_double(x);
  const Term sign = 2 * (order % 2) - 1, factorial = exp(log_gamma(order + 1));
  const Term value =
      select(order == 0, digamma(at), sign * factorial * hurwitz_zeta(order + 1, at, n.element()));
  return select((order < 0) | ~is_whole(order), NAN, value).to(n.element());
}

Term copy_sign(Term magnitude, Term sign) {
  return select(signed_bits(sign) < 0, -abs(magnitude), abs(magnitude));
}

Term next_after(Term x, Term toward) {
  const Term bits = signed_bits(require_float(x));
  const Term least = (signed_bits(toward) & bits.like(ir::Scalar::lowest(bits.element()))) | 1;
  const Term stepped = select(x == 0, least, select((x < toward) == (x > 0), bits + 1, bits - 1));
  return select(is_nan(x) | is_nan(toward), NAN,
                select(x == toward, toward, stepped.as(x.element())));
}

// In f64 the product is exact. The sum is rounded to its odd neighbour, which keeps it on the right
// side of every tie of the narrower type.
Term fused_multiply_add(Term x, Term y, Term z) {
  // The op would round a 16-bit float twice.
  return ir::bit_width(x.element()) < 32 ? fma_in_double(x, y, z)
                                         : elementwise(ScalarOp::Fma, {x, y, z});
}

Term fma_in_double(Term x, Term y, Term z) {
  const Term product = in_double(x) * in_double(y), addend = in_double(z);
  const Term sum = product + addend, added = sum - product;
  const Term lost = (product - (sum - added)) + (addend - added);
  const Term bits = signed_bits(sum);
  const Term neighbour = select((lost > 0) == (sum > 0), bits + 1, bits - 1);
  const Term odd = select((abs(lost) > 0) & ((bits & 1) == 0), neighbour, bits);
  return odd.as(ElementType::F64).to(x.element());
}

Term logarithm(Term x, double base) {
  const Term quotient = log(in_double(x)) / std::log(base);
  if (x.element() != ElementType::F64) return quotient.to(x.element());
  // A subnormal may be the nearest value to a power, and still be far from it.
  constexpr double kRoundingError = 1e-12;
  const Term whole = quotient.apply(ScalarOp::RoundNearestEven);
  const Term is_power =
      (x.like(base).apply(ScalarOp::Power, whole) == x) & (abs(quotient - whole) < kRoundingError);
  return select(is_power, whole, quotient);
}

Term reduce_precision(Term x, int64_t exponent_bits, int64_t mantissa_bits) {
  if (exponent_bits < 1 || mantissa_bits < 0) fail("the format needs at least one bit of exponent");
  // The bits of infinity are the exponent's mask.
  const uint64_t exponent_mask = ir::Scalar::highest(require_float(x).element()).bits;
  const int own_mantissa = std::countr_zero(exponent_mask);
  const int own_exponent = std::popcount(exponent_mask);
  Term bits = unsigned_bits(x);
  const auto constant = [&](uint64_t value) {
    return bits.like_integer(static_cast<int64_t>(value));
  };
  if (mantissa_bits < own_mantissa) {
    const int dropped = own_mantissa - static_cast<int>(mantissa_bits);
    const uint64_t unit = uint64_t{1} << dropped;
    const Term to_even = (bits >> dropped) & 1;
    bits = (bits + to_even + constant(unit / 2 - 1)) & constant(~(unit - 1));
  }
  if (exponent_bits < own_exponent) {
    const uint64_t own_bias = (uint64_t{1} << (own_exponent - 1)) - 1;
    const uint64_t bias = (uint64_t{1} << (exponent_bits - 1)) - 1;
    const Term field = bits & constant(exponent_mask);
    const Term zero = bits & constant(uint64_t{1} << (own_mantissa + own_exponent));
    bits =
        select(field > constant((own_bias + bias) << own_mantissa), zero | constant(exponent_mask),
               select(field <= constant((own_bias - bias) << own_mantissa), zero, bits));
  }
  return select(is_nan(x), x, bits.as(x.element()));
}

Term total_order_key(Term x) {
  const Term bits = signed_bits(x);
  return select(bits < 0, bits ^ bits.like(ir::Scalar::highest(bits.element())), bits);
}

Term multiply_high(Term x, Term y) {
  const ElementType element = x.element();
  if (!ir::is_integer(element)) fail("expected integers, but found {}", ir::name(element));
  const int bits = ir::bit_width(element);
  if (bits < 64) {
    const ElementType wide = ir::integer_type(2 * bits, ir::is_signed(element));
    return ((x.to(wide) * y.to(wide)) >> bits).to(element);
  }
  const auto low = [](Term t) { return t & 0xFFFFFFFF; };
  const Term middle = (x >> 32) * low(y) + ((low(x) * low(y)) >> 32);
  const Term high =
      (x >> 32) * (y >> 32) + (middle >> 32) + ((low(x) * (y >> 32) + low(middle)) >> 32);
  return ir::is_signed(element) ? high - select(x < 0, y, 0.0) - select(y < 0, x, 0.0) : high;
}

}  // namespace isoform::formats
