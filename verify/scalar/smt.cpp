// Integers are bit-vectors. A float is NaN, infinite or a real number, with a sign bit. Each
// operation gives its exact result, which in strict arithmetic is then rounded by a function of
// which Z3 knows only that it is monotone, odd, and the identity on values of the type. That holds
// at every precision, and takes milliseconds where Z3's own floats take seconds or never answer.

#include "verify/smt.h"

#include <array>
#include <cmath>
#include <tuple>
#include <unordered_map>

#include "support/task.h"
#include "verify/scalar/fold.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Expr;
using ir::ScalarOp;

namespace {

/// `value` is a bit-vector or a real. For an infinity it is 1 or -1; for NaN it and the rest mean
/// nothing.
struct Encoded {
  z3::expr value, nan, infinite, negative;

  z3::expr finite() const { return !nan && !infinite; }
  z3::expr zero() const { return !nan && value == 0; }
  z3::expr magnitude() const { return z3::ite(negative, -value, value); }
  Encoded with_sign(const z3::expr& minus) const {
    return {z3::ite(minus == negative, value, -value), nan, infinite, minus};
  }
  Encoded negated() const { return {-value, nan, infinite, !negative}; }
};

Encoded either(const z3::expr& first, const Encoded& a, const Encoded& b) {
  return {z3::ite(first, a.value, b.value), z3::ite(first, a.nan, b.nan),
          z3::ite(first, a.infinite, b.infinite), z3::ite(first, a.negative, b.negative)};
}

z3::expr identical(const Encoded& a, const Encoded& b) {
  return a.nan == b.nan &&
         (a.nan || (a.value == b.value && a.infinite == b.infinite && a.negative == b.negative));
}

/// Of floats that are not NaN.
z3::expr float_less(const Encoded& a, const Encoded& b) {
  return z3::ite(a.infinite == b.infinite, a.value < b.value,
                 z3::ite(a.infinite, a.negative, !b.negative));
}

bool is_only_bits(const Lemma& lemma) {
  bool has_float = false;
  for (const Expr& root : lemma.roots()) {
    ir::for_each(root, [&](const Expr& e) { has_float |= ir::is_float(e->type); });
  }
  return !has_float;
}

class ScalarEncoder {
 public:
  /// Circuits and the laws of exp and log are slow, and are left out unless `is_thorough`.
  ScalarEncoder(const Lemma& lemma, bool is_thorough)
      : lemma_(lemma),
        is_thorough_(is_thorough),
        query_(kSteps, is_only_bits(lemma)),
        c_(query_.context) {
    for (const ElementType type : lemma.variables) variables_.push_back(fresh(type));
  }

  bool has_hard_part() const { return has_hard_part_; }

  LemmaResult solve() {
    for (const Expr& fact : lemma_.facts) require(is_set(encode(fact)));
    if (lemma_.numerics == Numerics::Relaxed) {
      done_.clear();
      is_relaxed_ = true;
    }
    const Encoded left = encode(lemma_.left), right = encode(lemma_.right);
    require(!identical(left, right));
    order_roundings();

    stop_if_interrupted();
    const z3::check_result result = query_.solver.check();
    if (result == z3::unsat) return {ir::Verdict::Proved, trusted_};
    LemmaResult open;
    if (result == z3::sat) {
      const z3::model model = query_.solver.get_model();
      for (size_t k = 0; k < variables_.size(); ++k) {
        open.values.push_back(value_in(model, variables_[k], lemma_.variables[k]));
      }
    }
    return open;
  }

 private:
  static constexpr unsigned kSteps = 5'000'000;

  /// A magnitude before and after rounding to `type`.
  struct Rounding {
    ElementType type;
    z3::expr exact, rounded, overflows;
  };
  struct Call {
    ScalarOp op;
    int number;
    ElementType type;
    std::vector<ElementType> arg_types;
    std::vector<Encoded> args;
    Encoded result;
  };

  void require(const z3::expr& fact) { query_.solver.add(fact); }
  z3::expr yes() { return c_.bool_val(true); }
  z3::expr no() { return c_.bool_val(false); }
  z3::expr named(const z3::sort& sort) { return c_.constant(c_.int_symbol(names_++), sort); }
  Encoded word(const z3::expr& bits) { return {bits, no(), no(), no()}; }
  Encoded flag(const z3::expr& truth) {
    return word(z3::ite(truth, c_.bv_val(1, 1), c_.bv_val(0, 1)));
  }
  static z3::expr is_set(const Encoded& bit) { return bit.value == 1; }

  Encoded real(const z3::expr& value, const z3::expr& nan, const z3::expr& infinite,
               const z3::expr& negative) {
    const z3::expr unit = z3::ite(negative, c_.real_val(-1), c_.real_val(1));
    return {z3::ite(infinite, unit, value), nan, infinite, negative};
  }

  void note_representable(ElementType type, const Encoded& x) {
    const z3::expr size = z3::ite(x.finite(), x.magnitude(), c_.real_val(0));
    fixed_points_.push_back({type, size, size, no()});
  }

  Encoded fresh(ElementType type) {
    if (!ir::is_float(type)) return word(named(c_.bv_sort(ir::bit_width(type))));
    const Encoded x{named(c_.real_sort()), named(c_.bool_sort()), named(c_.bool_sort()),
                    named(c_.bool_sort())};
    require(x.magnitude() >= 0 && z3::implies(x.infinite, x.magnitude() == 1));
    if (!is_relaxed_) note_representable(type, x);
    return x;
  }

  Encoded constant(ir::Scalar scalar) {
    if (!ir::is_float(scalar.type)) return word(c_.bv_val(scalar.bits, ir::bit_width(scalar.type)));
    const double value = scalar.to_float();
    const z3::expr number = c_.fpa_val(std::isfinite(value) ? value : 0.0);
    const Encoded x =
        real(z3::expr(c_, Z3_mk_fpa_to_real(c_, number)).simplify(), c_.bool_val(std::isnan(value)),
             c_.bool_val(std::isinf(value)), c_.bool_val(std::signbit(value)));
    note_representable(scalar.type, x);
    return x;
  }
  Encoded number(ElementType type, double value) {
    return constant(ir::Scalar::of_float(type, value));
  }

  ir::Scalar value_in(const z3::model& model, const Encoded& x, ElementType type) {
    const z3::expr value = model.eval(x.value, true);
    if (!ir::is_float(type)) return {type, value.get_numeral_uint64()};
    const auto is = [&](const z3::expr& truth) { return model.eval(truth, true).is_true(); };
    if (is(x.nan)) return ir::Scalar::of_float(type, std::nan(""));
    const double size = is(x.infinite)       ? HUGE_VAL
                        : value.is_numeral() ? Z3_get_numeral_double(c_, value)
                                             : 1.0;
    return ir::Scalar::of_float(type, std::copysign(size, is(x.negative) ? -1.0 : 1.0));
  }

  Encoded round(ElementType type, const Encoded& exact) {
    trusted_ |= kRounding;
    const Rounding step{type, z3::ite(exact.finite(), exact.magnitude(), c_.real_val(0)),
                        named(c_.real_sort()), named(c_.bool_sort())};
    require(step.rounded >= 0 &&
            z3::implies(step.exact == 0, step.rounded == 0 && !step.overflows));
    roundings_.push_back(step);
    const Encoded result = real(z3::ite(exact.negative, -step.rounded, step.rounded), exact.nan,
                                exact.infinite || step.overflows, exact.negative);
    note_representable(type, result);
    return result;
  }
  Encoded round_if_strict(ElementType type, const Encoded& exact) {
    return is_relaxed_ ? exact : round(type, exact);
  }

  void order_roundings() {
    const auto keep_order = [&](const Rounding& a, const Rounding& b) {
      require(
          z3::implies(a.exact <= b.exact, b.overflows || (!a.overflows && a.rounded <= b.rounded)));
    };
    for (const Rounding& a : roundings_) {
      for (const Rounding& b : roundings_) {
        if (&a != &b && a.type == b.type) keep_order(a, b);
      }
      for (const Rounding& fixed : fixed_points_) {
        if (!holds_every(a.type, fixed.type)) continue;
        keep_order(a, fixed);
        keep_order(fixed, a);
      }
    }
  }

  /// Some function of the arguments: the same result whenever they are the same.
  Encoded opaque(const Expr& e, const std::vector<Encoded>& args) {
    Call call{e->op, e->source, e->type, {}, args, fresh(e->type)};
    for (const Expr& arg : e->args) call.arg_types.push_back(arg->type);
    for (const Call& other : calls_) {
      if (std::tie(other.op, other.number, other.type, other.arg_types) !=
          std::tie(call.op, call.number, call.type, call.arg_types)) {
        continue;
      }
      // The model has one NaN, but a bitcast tells its many bit patterns apart.
      z3::expr alike = applies(e, ScalarOp::Bitcast) ? !args[0].nan : yes();
      for (size_t k = 0; k < args.size(); ++k) alike = alike && identical(args[k], other.args[k]);
      require(z3::implies(alike, identical(call.result, other.result)));
    }
    return calls_.emplace_back(std::move(call)).result;
  }

  Encoded sum(ElementType type, const Encoded& a, const Encoded& b) {
    const z3::expr total = a.value + b.value;
    const z3::expr negative = z3::ite(
        a.infinite, a.negative,
        z3::ite(b.infinite, b.negative, total < 0 || (total == 0 && a.negative && b.negative)));
    const z3::expr nan = a.nan || b.nan || (a.infinite && b.infinite && a.negative != b.negative);
    const Encoded exact = real(total, nan, a.infinite || b.infinite, negative);
    const Encoded result = round_if_strict(type, exact);
    require(z3::implies(result.zero(), exact.zero()));  // Subnormals: a sum never underflows.
    return result;
  }

  Encoded product(ElementType type, const Encoded& a, const Encoded& b) {
    const z3::expr nan = a.nan || b.nan || (a.infinite && b.zero()) || (b.infinite && a.zero());
    return round_if_strict(type, scaled(a, b, false, nan, a.infinite || b.infinite));
  }

  Encoded quotient(ElementType type, const Encoded& a, const Encoded& b) {
    const z3::expr nan = a.nan || b.nan || (a.infinite && b.infinite) || (a.zero() && b.zero());
    return round_if_strict(type, scaled(a, b, true, nan, a.infinite || b.zero()));
  }

  /// Works on magnitudes, so that a change of sign leaves the nonlinear term as it is.
  Encoded scaled(const Encoded& a, const Encoded& b, bool divide, const z3::expr& nan,
                 const z3::expr& infinite) {
    const z3::expr x = a.magnitude().simplify(), y = b.magnitude().simplify();
    const z3::expr size = named(c_.real_sort());
    require(size >= 0);
    require(z3::implies(!nan && !infinite,
                        divide ? z3::ite(b.infinite, size == 0, size * y == x) : size == x * y));
    if (!divide) {
      for (const auto& [u, v, known] : products_) {
        const z3::expr alike = (x == u && y == v) || (x == v && y == u);
        require(z3::implies(alike, x * y == known));
      }
      products_.push_back({x, y, x * y});
    }
    const z3::expr negative = a.negative != b.negative;
    return real(z3::ite(negative, -size, size), nan, infinite, negative);
  }

  Encoded root(ElementType type, const Encoded& a) {
    const z3::expr size = named(c_.real_sort());
    require(size >= 0 && z3::implies(!a.nan && a.value >= 0, size * size == a.value));
    return round_if_strict(type, real(size, a.nan || a.value < 0, a.infinite, a.negative));
  }

  /// x to the power of `halves` / 2, over the reals. As in C, -inf has the roots of inf.
  Encoded power_in_halves(ElementType type, const Encoded& x, int halves) {
    trusted_ |= kLawsOfPowers;
    const bool has_root = halves % 2 != 0;
    const Encoded base = has_root ? either(x.infinite, x.with_sign(no()), x) : x;
    Encoded result = has_root ? root(type, base) : number(type, 1);
    for (int k = 0; k < std::abs(halves) / 2; ++k) result = product(type, result, base);
    return halves < 0 ? quotient(type, number(type, 1), result) : result;
  }

  /// Relates a call of exponential or log to the earlier ones, over the reals.
  void relate(const Expr& e, const Encoded& x, const Encoded& y) {
    trusted_ |= kLawsOfPowers;
    const bool is_log = e->op == ScalarOp::Log;
    const z3::expr at_an_end = is_log ? x.infinite || x.zero() : x.infinite && !x.negative;
    require(y.nan == (x.nan || (is_log ? x.value < 0 : no())));
    require(y.nan ||
            (y.infinite == at_an_end && (is_log ? !at_an_end || y.negative == x.zero()
                                                : y.zero() == (x.infinite && x.negative))));
    for (const Call& other : calls_) {
      if (other.op != e->op || other.type != e->type) continue;
      // In terms of powers and their logarithms.
      const z3::expr &p = (is_log ? x : y).value,
                     &q = (is_log ? other.args[0] : other.result).value;
      const z3::expr &u = (is_log ? y : x).value,
                     &v = (is_log ? other.result : other.args[0]).value;
      const z3::expr finite =
          x.finite() && y.finite() && other.args[0].finite() && other.result.finite();
      require(z3::implies(finite, (p * q == 1) == (u == -v) && (p == q * q) == (u == 2 * v) &&
                                      (q == p * p) == (v == 2 * u)));
    }
  }

  Encoded power(const Expr& e, const std::vector<Encoded>& args) {
    constexpr double kMostHalves = 8;
    const double halves =
        e->args[1]->kind == Expr::Kind::Constant ? 2 * e->args[1]->value.to_float() : 0;
    if (is_relaxed_ && halves != 0 && halves == std::round(halves) &&
        std::abs(halves) <= kMostHalves) {
      return power_in_halves(e->type, args[0], static_cast<int>(halves));
    }
    trusted_ |= kMathFunctions;
    const auto exponent_is = [&](int n) { return args[1].finite() && args[1].value == n; };
    Encoded result = opaque(e, args);
    if (is_relaxed_) {
      const Encoded square = product(e->type, args[0], args[0]);
      result = either(exponent_is(2), square,
                      either(exponent_is(3), product(e->type, square, args[0]), result));
      result = either(exponent_is(-1), quotient(e->type, number(e->type, 1), args[0]), result);
    }
    return either(exponent_is(0), number(e->type, 1), either(exponent_is(1), args[0], result));
  }

  /// Of a math function nothing is known but its symmetry or its sign.
  Encoded math_function(const Expr& e, const Encoded& a) {
    trusted_ |= kMathFunctions;
    const bool is_positive = e->op == ScalarOp::Exponential || e->op == ScalarOp::Logistic;
    const Encoded y = opaque(e, {is_positive ? a : a.with_sign(no())});
    require(is_positive ? y.nan == a.nan && !y.negative : z3::implies(a.nan, y.nan));
    return is_positive || e->op == ScalarOp::Cosine ? y : y.with_sign(y.negative != a.negative);
  }

  Encoded compare(ScalarOp op, const z3::expr& ordered, const z3::expr& less,
                  const z3::expr& greater) {
    if (op == ScalarOp::Ne) return flag(!ordered || less || greater);
    if (op == ScalarOp::Eq) return flag(ordered && !less && !greater);
    if (op == ScalarOp::Lt || op == ScalarOp::Gt) {
      return flag(ordered && (op == ScalarOp::Lt ? less : greater));
    }
    return flag(ordered && !(op == ScalarOp::Le ? greater : less));
  }

  Encoded apply_to_floats(const Expr& e, const std::vector<Encoded>& args) {
    const Encoded &a = args.front(), &b = args.back();
    const ElementType type = e->type;
    if (ir::is_comparison(e->op)) {
      return compare(e->op, !a.nan && !b.nan, float_less(a, b), float_less(b, a));
    }
    switch (e->op) {
      case ScalarOp::Add:
        return sum(type, a, b);
      case ScalarOp::Subtract:
        return sum(type, a, b.negated());
      case ScalarOp::Multiply:
        return product(type, a, b);
      case ScalarOp::Divide:
        return quotient(type, a, b);
      case ScalarOp::Power:
        return power(e, args);
      case ScalarOp::Exponential:
      case ScalarOp::Log: {
        const Encoded y = e->op == ScalarOp::Log ? opaque(e, args) : math_function(e, a);
        has_hard_part_ |= is_relaxed_;
        if (is_relaxed_ && is_thorough_) relate(e, a, y);
        return y;
      }
      case ScalarOp::Logistic:
      case ScalarOp::Sine:
      case ScalarOp::Cosine:
      case ScalarOp::Tan:
      case ScalarOp::Tanh:
      case ScalarOp::Erf:
      case ScalarOp::Cbrt:
        return math_function(e, a);
      case ScalarOp::Negate:
        return a.negated();
      case ScalarOp::Abs:
        return a.with_sign(no());
      case ScalarOp::IsFinite:
        return flag(a.finite());
      case ScalarOp::Sqrt:
        return root(type, a);
      case ScalarOp::Rsqrt:
        return is_relaxed_ ? quotient(type, number(type, 1), root(type, a)) : opaque(e, args);
      case ScalarOp::Sign:
        return either(a.nan || a.zero(), a, number(type, 1).with_sign(a.negative));
      case ScalarOp::Maximum:
      case ScalarOp::Minimum: {
        const z3::expr ascending = float_less(a, b) || (a.negative && !b.negative);
        Encoded picked = either(e->op == ScalarOp::Minimum ? ascending : !ascending, a, b);
        picked.nan = a.nan || b.nan;
        return picked;
      }
      case ScalarOp::Floor:
      case ScalarOp::Ceil:
      case ScalarOp::RoundNearestEven:
      case ScalarOp::RoundNearestAfz:
        return whole(e, a);
      case ScalarOp::Bitcast:
        return ir::is_float(type) ? opaque(e, args) : bits_of(e, a);
      case ScalarOp::Convert:
        if (type == ElementType::I1) return flag(!a.zero());
        if (!ir::is_float(type)) return opaque(e, args);
        return holds_every(type, e->args[0]->type) ? a : round(type, a);
      default:
        return opaque(e, args);
    }
  }

  /// Only the sign bit is modelled, and that different numbers have different bits.
  Encoded bits_of(const Expr& e, const Encoded& a) {
    const Encoded bits = opaque(e, {a});
    require(a.nan || (bits.value < 0) == a.negative);
    for (const Call& other : calls_) {
      if (other.op != e->op || other.type != e->type || other.arg_types[0] != e->args[0]->type) {
        continue;
      }
      require(z3::implies(bits.value == other.result.value, identical(a, other.args[0])));
    }
    return bits;
  }

  /// Of whole numbers Z3 is told only that two are equal or at least 1 apart.
  Encoded whole(const Expr& e, const Encoded& a) {
    const z3::expr lower = named(c_.real_sort()), is_odd = named(c_.bool_sort());
    const z3::expr rest = a.magnitude() - lower;
    require(a.nan || (0 <= rest && rest < 1));
    if (wholes_.empty()) wholes_.emplace_back(c_.real_val(0), no());
    for (const auto& [other, is_other_odd] : wholes_) {
      // Not z3::abs, which in Z3 4.8 frees a part of the term before it uses it.
      const z3::expr gap = z3::ite(lower >= other, lower - other, other - lower);
      require((gap == 0 && is_odd == is_other_odd) || (gap == 1 && is_odd != is_other_odd) ||
              gap >= 2);
    }
    wholes_.emplace_back(lower, is_odd);
    z3::expr away = 2 * rest > 1 || (2 * rest == 1 && is_odd);
    if (e->op == ScalarOp::RoundNearestAfz) away = 2 * rest >= 1;
    if (e->op == ScalarOp::Floor) away = rest > 0 && a.negative;
    if (e->op == ScalarOp::Ceil) away = rest > 0 && !a.negative;
    const z3::expr rounded = z3::ite(away, lower + 1, lower);
    return real(z3::ite(a.negative, -rounded, rounded), a.nan, a.infinite, a.negative);
  }

  Encoded convert_word(const Expr& e, const Encoded& a) {
    const ElementType from = e->args[0]->type, to = e->type;
    if (to == ElementType::I1) return flag(a.value != 0);
    if (ir::is_float(to)) {
      if (from == ElementType::I1) return either(is_set(a), number(to, 1), number(to, 0));
      // One function for integers of every type, which so need only be equal.
      const bool is_widened = ir::bit_width(from) < 64;
      const Expr wide = is_widened ? Expr::convert(ElementType::I64, e->args[0]) : e->args[0];
      const Encoded x = opaque(Expr::convert(to, wide), {encode(wide)});
      require(!x.nan && x.zero() == (a.value == 0));
      require(x.negative == (ir::is_signed(from) ? a.value < 0 : no()));
      if (to != ElementType::F16 || ir::bit_width(from) == 8) require(!x.infinite);
      return x;
    }
    const int extra = ir::bit_width(to) - ir::bit_width(from);
    if (extra <= 0) return word(a.value.extract(ir::bit_width(to) - 1, 0));
    return word(ir::is_signed(from) ? z3::sext(a.value, extra) : z3::zext(a.value, extra));
  }

  /// XLA's results: x / 0 has every bit set, and x % 0 is x. A wide divider is a large circuit
  /// that hides the easy cases, so those are spelled out, and at first they are all that is known.
  Encoded divide_words(const Expr& e, const std::vector<Encoded>& args) {
    const z3::expr &a = args[0].value, &b = args[1].value;
    const int width = ir::bit_width(e->type);
    const bool is_signed = ir::is_signed(e->type), is_quotient = e->op == ScalarOp::Divide;
    const auto size = [&](const z3::expr& x) { return is_signed ? z3::ite(x < 0, -x, x) : x; };
    has_hard_part_ = true;
    const z3::expr zero = c_.bv_val(0, width), result = opaque(e, args).value;
    if (is_thorough_ && is_quotient) {
      require(b == 0 || result == (is_signed ? a / b : z3::udiv(a, b)));
    }
    if (is_thorough_ && !is_quotient) {
      require(b == 0 || result == (is_signed ? z3::srem(a, b) : z3::urem(a, b)));
    }
    require(z3::implies(b == 0, result == (is_quotient ? ~zero : a)));
    require(z3::implies(b == 1, result == (is_quotient ? a : zero)));
    require(z3::implies(z3::ult(size(a), size(b)), result == (is_quotient ? zero : a)));
    if (!is_quotient) {
      require(b == 0 || z3::ult(size(result), size(b)));
      if (is_signed) require(result == 0 || (result < 0) == (a < 0));
    }
    if (!is_quotient && !is_thorough_) {
      const Expr quotient = Expr::apply(ScalarOp::Divide, e->args);
      require(result == a - encode(Expr::apply(ScalarOp::Multiply, {quotient, e->args[1]})).value);
    }
    for (int shift = 1; shift < width - (is_signed ? 1 : 0); ++shift) {
      const z3::expr power = c_.bv_val(uint64_t{1} << shift, width);
      require(z3::implies(b == power && (is_signed ? a >= 0 : yes()),
                          result == (is_quotient ? z3::lshr(a, shift) : a & (power - 1))));
    }
    return word(result);
  }

  /// Likewise for a multiplier.
  Encoded multiply_words(const Expr& e, const std::vector<Encoded>& args) {
    const z3::expr &a = args[0].value, &b = args[1].value;
    has_hard_part_ = true;
    if (is_thorough_) return word(a * b);
    const z3::expr result = opaque(e, args).value;
    for (const auto& [x, y] : {std::pair(a, b), std::pair(b, a)}) {
      require(z3::implies(x == 0, result == 0) && z3::implies(x == 1, result == y) &&
              z3::implies(x == -1, result == -y));
      for (const Call& other : calls_) {
        if (other.op != e->op || other.type != e->type) continue;
        const z3::expr &u = other.args[0].value, &v = other.args[1].value,
                       &known = other.result.value;
        require(z3::implies((x == u && y == v) || (x == -u && y == -v), result == known));
        require(z3::implies((x == u && y == -v) || (x == -u && y == v), result == -known));
      }
    }
    return word(result);
  }

  static z3::expr count_ones(const z3::expr& bits) {
    const unsigned width = bits.get_sort().bv_size();
    if (width == 1) return bits;
    return z3::zext(count_ones(bits.extract(width - 1, width / 2)), 1) +
           z3::zext(count_ones(bits.extract(width / 2 - 1, 0)), 1);
  }

  Encoded apply_to_words(const Expr& e, const std::vector<Encoded>& args) {
    const z3::expr &a = args.front().value, &b = args.back().value;
    const ElementType type = e->args[0]->type;
    const bool is_bit = type == ElementType::I1, is_signed = ir::is_signed(type);
    const auto less = [&](const z3::expr& x, const z3::expr& y) {
      return is_signed ? x < y : z3::ult(x, y);
    };
    const auto literal = [&](int value) { return constant(ir::Scalar::of_int(type, value)); };
    if (ir::is_comparison(e->op)) return compare(e->op, yes(), less(a, b), less(b, a));
    switch (e->op) {
      case ScalarOp::Add:
        return word(is_bit ? a | b : a + b);
      case ScalarOp::Subtract:
        return word(a - b);
      case ScalarOp::Multiply:
        return is_bit || a.is_numeral() || b.is_numeral() ? word(a * b) : multiply_words(e, args);
      case ScalarOp::Divide:
      case ScalarOp::Remainder:
        return divide_words(e, args);
      case ScalarOp::Popcnt: {
        const z3::expr ones = count_ones(a);
        require((ones == 1) == (a != 0 && (a & (a - 1)) == 0));
        return word(z3::zext(ones, ir::bit_width(type) - ones.get_sort().bv_size()));
      }
      case ScalarOp::Maximum:
        return word(z3::ite(less(a, b), b, a));
      case ScalarOp::Minimum:
        return word(z3::ite(less(a, b), a, b));
      case ScalarOp::And:
        return word(a & b);
      case ScalarOp::Or:
        return word(a | b);
      case ScalarOp::Xor:
        return word(a ^ b);
      case ScalarOp::Not:
        return word(~a);
      case ScalarOp::Negate:
        return word(-a);
      case ScalarOp::ShiftLeft:
        return word(z3::shl(a, b));
      case ScalarOp::ShiftRightArithmetic:
        return word(z3::ashr(a, b));
      case ScalarOp::ShiftRightLogical:
        return word(z3::lshr(a, b));
      case ScalarOp::Abs:
        return word(is_signed ? z3::ite(a < 0, -a, a) : a);
      case ScalarOp::Sign:
        return either(a == 0, args[0], either(is_signed ? a < 0 : no(), literal(-1), literal(1)));
      case ScalarOp::Power:
        return either(b == 0, literal(1),
                      either(b == 1, args[0], either(b == 2, word(a * a), opaque(e, args))));
      case ScalarOp::Convert:
        return convert_word(e, args[0]);
      case ScalarOp::Bitcast:
        return ir::is_float(e->type) ? opaque(e, args) : args[0];
      default:
        return opaque(e, args);
    }
  }

  Encoded compute(const Expr& e) {
    if (e->kind == Expr::Kind::Read) return variables_[e->source];
    if (e->kind == Expr::Kind::Constant) return constant(e->value);
    std::vector<Encoded> args;
    for (const Expr& arg : e->args) args.push_back(encode(arg));
    if (is_unknown_function(e)) return opaque(e, args);
    if (e->op == ScalarOp::Select) return either(is_set(args[0]), args[1], args[2]);
    return ir::is_float(e->args[0]->type) ? apply_to_floats(e, args) : apply_to_words(e, args);
  }

  Encoded encode(const Expr& e) {
    if (const auto it = done_.find(e); it != done_.end()) return it->second;
    Encoded x = compute(e);
    if (is_relaxed_ && ir::is_float(e->type)) x.negative = x.value < 0;
    done_.emplace(e, x);
    return x;
  }

  const Lemma& lemma_;
  bool is_thorough_;
  bool has_hard_part_ = false;
  Query query_;
  z3::context& c_;
  bool is_relaxed_ = false;
  int names_ = 0;
  Trusted trusted_ = 0;
  std::vector<Encoded> variables_;
  std::vector<Rounding> roundings_, fixed_points_;
  std::vector<std::array<z3::expr, 3>> products_;
  std::vector<std::pair<z3::expr, z3::expr>> wholes_;
  std::vector<Call> calls_;
  std::unordered_map<Expr, Encoded> done_;
};

}  // namespace

LemmaResult solve(const Lemma& lemma) {
  ScalarEncoder quick(lemma, false);
  LemmaResult result = quick.solve();
  if (result.verdict == ir::Verdict::Proved || !quick.has_hard_part()) return result;
  return ScalarEncoder(lemma, true).solve();
}

}  // namespace isoform::verify
