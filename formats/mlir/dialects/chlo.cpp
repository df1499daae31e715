// The elementwise functions of chlo, as formulas over the ops that isoform has.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/mlir/dialects/dialects.h"
#include "formats/mlir/dialects/stablehlo.h"
#include "formats/mlir/syntax/literal.h"

namespace isoform::formats::mlir {
namespace {

using ir::ScalarOp;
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
Term other_leg(Term x) { return sqrt((1 - x) * (1 + x)); }

Term arc_sine(Term x) { return x.apply(ScalarOp::Atan2, other_leg(x)); }
Term arc_cosine(Term x) { return other_leg(x).apply(ScalarOp::Atan2, x); }
Term arc_tangent(Term x) { return x.apply(ScalarOp::Atan2, 1); }

/// exp(x) / 2, which is finite a little further than exp(x).
Term half_exp(Term x) { return (0.5 * exp(0.5 * x)) * exp(0.5 * x); }

Term hyperbolic_sine(Term x) {
  const Term e = abs(x).apply(ScalarOp::ExponentialMinusOne);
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

/// Giles's polynomials ("Approximating the erfinv function", 2010) are exact to f32. Halley's
/// method takes them to f64.
Term inverse_erf(Term x) {
  const Term a = abs(x), w = -log1p(-(a * a));
  const Term centre =
      polynomial(w - 2.5, {1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087,
                           -4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08});
  const Term tail =
      polynomial(sqrt(w) - 3, {2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773,
                               -0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257});
  Term y = select(w < 5, centre, tail) * a;
  if (x.element() == ElementType::F64) {
    y = select(w < 16, y, sqrt(w + ln2 - 0.5 * log(pi * w)));
    for (int step = 0; step < 3; ++step) {
      const Term excess =
          select(a < 0.5, y.apply(ScalarOp::Erf) - a, (1 - a) - y.apply(ScalarOp::Erfc));
      const Term newton = excess * exp(y * y) * (0.5 / std::numbers::inv_sqrtpi);
      y = y - newton / (1 + y * newton);
    }
  }
  return with_sign_of(x, select(a == 1, INFINITY, y));
}

/// The sum of B2k / divisor(2k) / x^(2k - 2), from k = 1.
Term bernoulli_series(Term x, double (*divisor)(double)) {
  std::vector<double> coefficients;
  for (const double b : kBernoulli)
    coefficients.push_back(b / divisor(2.0 * coefficients.size() + 2));
  return polynomial(1 / (x * x), coefficients);
}

Term from_nearest_integer(Term x) { return x - x.apply(ScalarOp::RoundNearestEven); }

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
  for (int k = kShift - 1; k >= 0; --k) right = right - 1 / (z + k);
  const Term offset = from_nearest_integer(x);
  const Term left = right - pi / (pi * offset).apply(ScalarOp::Tan);
  return select(x < 0.5, select(offset == 0, NAN, left), right);
}

/// Hurwitz's zeta function, by the Euler-Maclaurin formula.
Term zeta(Term s, Term q) {
  const Term t = q + kShift, power = t.apply(ScalarOp::Power, -s);
  Term sum = power * (t / (s - 1) + 0.5);
  Term factor = power * s / (2 * t);
  double n = 2;
  for (const double b : kBernoulli) {
    sum = sum + b * factor;
    factor = factor * ((s + (n - 1)) / t) * ((s + n) / t) / ((n + 1) * (n + 2));
    n += 2;
  }
  for (int k = kShift - 1; k >= 0; --k) sum = sum + (q + k).apply(ScalarOp::Power, -s);
  const Term is_pole = (q <= 0) & (from_nearest_integer(q) == 0);
  const Term at_pole = select(s % 2 == 0, INFINITY, s.like(NAN));
  const Term is_undefined = (s < 1) | ((q <= 0) & (from_nearest_integer(s) != 0));
  return select(s == 1, INFINITY, select(is_undefined, NAN, select(is_pole, at_pole, sum)));
}

Term polygamma(Term n, Term x) {
  const Term sign = 2 * (n % 2) - 1;
  const Term value = select(n == 0, digamma(x), sign * exp(log_gamma(n + 1)) * zeta(n + 1, x));
  return select((n < 0) | (from_nearest_integer(n) != 0), NAN, value);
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

struct SpecialFunction {
  std::string_view name;
  Term (*compute)(Term);
  /// The narrowest type in which the formula is accurate enough.
  ElementType working_type = ElementType::F32;
};

constexpr SpecialFunction kSpecialFunctions[] = {
    {"acos", arc_cosine},
    {"acosh", area_cosine},
    {"asin", arc_sine},
    {"asinh", area_sine},
    {"atan", arc_tangent},
    {"atanh", area_tangent},
    {"bessel_i1e", scaled_bessel_i1, ElementType::F64},
    {"cosh", hyperbolic_cosine},
    {"digamma", digamma, ElementType::F64},
    {"erf_inv", inverse_erf},
    {"lgamma", log_gamma, ElementType::F64},
    {"sinh", hyperbolic_sine},
};

Term require_float(Term x) {
  if (!ir::is_float(x.element())) fail("expected floats, but found {}", ir::name(x.element()));
  return x;
}

std::pair<Term, Term> operands_alike(Site& s) {
  const auto [x, y] = s.operands<2>();
  if (s.b.type(x) != s.b.type(y)) fail("the operands of {} need one type", s.op.name);
  return {{s.b, x}, {s.b, y}};
}

Results read_special(Site& s) {
  return special_function(kSpecialFunctions[s.reader.variant].name, s.only_operand());
}

template <Term (*Function)(Term, Term)>
Results read_special_of_two(Site& s) {
  const auto [x, y] = operands_alike(s);
  return Function(require_float(x).to(ElementType::F64), y.to(ElementType::F64)).to(x.element());
}

Results read_square(Site& s) { return s.only_operand() * s.only_operand(); }

/// The variant is the sign that is asked for, or 0 for either.
Results read_is_infinite(Site& s) {
  const Term x = require_float(s.only_operand());
  return s.reader.variant == 0 ? abs(x) == INFINITY : x == s.reader.variant * INFINITY;
}

Results read_next_after(Site& s) {
  const auto [x, y] = operands_alike(s);
  const Term bits = signed_bits(require_float(x));
  const Term least = (signed_bits(y) & bits.like(ir::Scalar::lowest(bits.element()))) | 1;
  const Term stepped = select(x == 0, least, select((x < y) == (x > 0), bits + 1, bits - 1));
  return select((x != x) | (y != y), NAN, select(x == y, y, stepped.as(x.element())));
}

Results read_mulhi(Site& s) {
  const auto [x, y] = operands_alike(s);
  return multiply_high(x, y);
}

Results read_constant_like(Site& s) {
  const Term x = s.only_operand();
  const Attr& value = s.attr({"value"});
  return x.like(parse_scalar(value.text, value.type ? value.type->type.element : x.element()));
}

/// The operands with NumPy's broadcasting, or with the lower rank placed by broadcast_dimensions.
std::vector<Term> broadcast_operands(Site& s, size_t count) {
  s.require_operands(count);
  const Values operands = s.operands();
  const Ints shape = s.result_type().shape;
  const Attr* dims = s.find({"broadcast_dimensions"});
  std::vector<Term> terms;
  for (const Value x : operands) {
    const bool is_placed = dims && s.b.rank(x) < std::ssize(shape);
    terms.emplace_back(
        s.b, is_placed ? s.b.broadcast(x, shape, s.ints(*dims)) : s.b.broadcast_to(x, shape));
  }
  return terms;
}

Results read_broadcasting(Site& s) {
  const auto op = static_cast<ScalarOp>(s.reader.variant);
  const std::vector<Term> x = broadcast_operands(s, ir::info(op).arity);
  if (op == ScalarOp::Select) return select(x[0], x[1], x[2]);
  return op == ScalarOp::Eq ? compare(s, x[0], x[1]) : x[0].apply(op, x[1]);
}

}  // namespace

Term special_function(std::string_view name, Term x) {
  const SpecialFunction& function =
      *std::ranges::find(kSpecialFunctions, name, &SpecialFunction::name);
  const ElementType working = std::max(require_float(x).element(), function.working_type);
  return function.compute(x.to(working)).to(x.element());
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

void add_chlo_readers(OpReaders& readers) {
  for (int i = 0; i < std::ssize(kSpecialFunctions); ++i) {
    readers.push_back({fmt::format("chlo.{}", kSpecialFunctions[i].name), read_special, i});
  }
  for (const ir::ScalarOpInfo& info : ir::scalar_ops()) {
    if (info.op > ScalarOp::ShiftRightLogical && info.op != ScalarOp::Select) continue;
    readers.push_back({fmt::format("chlo.broadcast_{}", info.name), read_broadcasting,
                       static_cast<int>(info.op)});
  }
  readers.insert(readers.end(),
                 {
                     {"chlo.broadcast_compare", read_broadcasting, static_cast<int>(ScalarOp::Eq)},
                     {"chlo.constant_like", read_constant_like},
                     {"chlo.is_inf", read_is_infinite, 0},
                     {"chlo.is_neg_inf", read_is_infinite, -1},
                     {"chlo.is_pos_inf", read_is_infinite, 1},
                     {"chlo.mulhi", read_mulhi},
                     {"chlo.next_after", read_next_after},
                     {"chlo.polygamma", read_special_of_two<polygamma>},
                     {"chlo.square", read_square},
                     {"chlo.zeta", read_special_of_two<zeta>},
                 });
}

}  // namespace isoform::formats::mlir
