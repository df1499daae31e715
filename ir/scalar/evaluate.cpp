#include "ir/scalar/evaluate.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "ir/scalar/math.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

using Bits = uint64_t;

Bits low_bits(int count) { return count == 64 ? ~Bits{0} : (Bits{1} << count) - 1; }

int64_t sign_extend(Bits x, int width) {
  return static_cast<int64_t>(x << (64 - width)) >> (64 - width);
}

template <class T>
T as(Bits x) {
  return std::bit_cast<T>(static_cast<std::conditional_t<sizeof(T) == 4, uint32_t, Bits>>(x));
}
Bits raw(float x) { return std::bit_cast<uint32_t>(x); }
Bits raw(double x) { return std::bit_cast<Bits>(x); }
Bits raw(bool x) { return x ? 1 : 0; }

/// The layout of f16 or bf16.
struct HalfFormat {
  explicit HalfFormat(ElementType type)
      : fraction_bits(info(type).digits() - 1),
        lowest_exponent(info(type).lowest_exponent()),
        infinity(0x7FFF & ~low_bits(fraction_bits)) {}

  double widen(Bits x) const {
    const Bits magnitude = x & 0x7FFF;
    const int above_lowest = std::max(static_cast<int>(magnitude >> fraction_bits) - 1, 0);
    const Bits significand = magnitude - (Bits{1} << fraction_bits) * above_lowest;
    double value = std::ldexp(significand, lowest_exponent + above_lowest - fraction_bits);
    if (magnitude >= infinity) value = magnitude == infinity ? INFINITY : NAN;
    return std::copysign(value, (x & 0x8000) != 0 ? -1 : 1);
  }

  Bits narrow(double x) const {
    const Bits sign = std::signbit(x) ? 0x8000 : 0;
    if (std::isnan(x)) return sign | infinity | Bits{1} << (fraction_bits - 1);
    if (std::isinf(x)) return sign | infinity;
    // A significand that rounds up to the next power of two carries into the exponent.
    const int exponent = std::max(std::ilogb(x), lowest_exponent);
    const auto significand =
        static_cast<Bits>(std::nearbyint(std::ldexp(std::abs(x), fraction_bits - exponent)));
    const Bits magnitude = (Bits{1} << fraction_bits) * (exponent - lowest_exponent) + significand;
    return sign | std::min(magnitude, infinity);
  }

  int fraction_bits;
  int lowest_exponent;
  Bits infinity;
};

Bits convert_float(double x, ElementType to) {
  if (to == ElementType::F64) return raw(x);
  if (to == ElementType::F32) return raw(static_cast<float>(x));
  if (is_float(to)) return HalfFormat(to).narrow(x);
  if (to == ElementType::I1) return raw(x != 0);
  if (std::isnan(x)) return 0;
  const int width = bit_width(to);
  const int value_bits = is_signed(to) ? width - 1 : width;
  const double end = std::ldexp(1.0, value_bits);
  if (x >= end) return low_bits(value_bits);
  if (is_unsigned(to)) return x <= 0 ? 0 : static_cast<Bits>(x);
  return static_cast<int64_t>(std::max(x, -end)) & low_bits(width);
}

Bits convert_lane(Bits x, ElementType from, ElementType to) {
  if (from == to) return x;
  if (from == ElementType::F64) return convert_float(as<double>(x), to);
  if (from == ElementType::F32) return convert_float(as<float>(x), to);
  if (is_float(from)) return convert_float(HalfFormat(from).widen(x), to);
  if (to == ElementType::I1) return raw(x != 0);
  const Bits extended = is_signed(from) ? sign_extend(x, bit_width(from)) : x;
  if (!is_float(to)) return extended & low_bits(bit_width(to));

  const bool negative = is_signed(from) && static_cast<int64_t>(extended) < 0;
  Bits magnitude = negative ? -extended : extended;
  if (to != ElementType::F64 && magnitude >> 53 != 0) {
    // Gathers the bits that a double cannot hold into one that it can, so as to round only once.
    magnitude = (magnitude | ((magnitude & 0x7FF) + 0x7FF)) & ~Bits{0x7FF};
  }
  return convert_float((negative ? -1 : 1) * static_cast<double>(magnitude), to);
}

Bits wrapping_power(Bits base, Bits exponent) {
  Bits power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if ((exponent & 1) != 0) power *= base;
  }
  return power;
}

/// The result still has to be cut to the type's width.
Bits integer_lane(ScalarOp op, ElementType type, Bits a, Bits b) {
  using enum ScalarOp;
  const int width = bit_width(type);
  const bool has_sign = is_signed(type);
  const int64_t signed_a = sign_extend(a, width);
  const int64_t signed_b = sign_extend(b, width);
  const bool negative = has_sign && signed_a < 0;
  const bool less = has_sign ? signed_a < signed_b : a < b;
  switch (op) {
      // clang-format off
    case Add: return type == ElementType::I1 ? a | b : a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide:
      if (b == 0) return ~Bits{0};
      return !has_sign ? a / b : signed_b == -1 ? -a : signed_a / signed_b;
    case Remainder:
      if (b == 0) return a;
      return !has_sign ? a % b : signed_b == -1 ? 0 : signed_a % signed_b;
    case Power:
      return has_sign && signed_b < 0 && signed_a != 1 && signed_a != -1 ? 0 : wrapping_power(a, b);
    case Maximum: return less ? b : a;
    case Minimum: return less ? a : b;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return b < width ? a << b : 0;
    case ShiftRightArithmetic: return signed_a >> std::min<Bits>(b, width - 1);
    case ShiftRightLogical: return b < width ? a >> b : 0;
    case Negate: return -a;
    case Abs: return negative ? -a : a;
    case Sign: return negative ? ~Bits{0} : raw(a != 0);
    case Not: return ~a;
    case Popcnt: return std::popcount(a);
    case CountLeadingZeros: return std::countl_zero(a) - (64 - width);
    case Eq: return raw(a == b);
    case Ne: return raw(a != b);
    case Lt: return raw(less);
    case Le: return raw(less || a == b);
    case Gt: return raw(!less && a != b);
    case Ge: return raw(!less);
    default: bug("a scalar op is not defined on integers");
      // clang-format on
  }
}

template <class T>
Bits library_lane(ScalarOp op, T a, T b) {
  const LibraryFunction* function = library_function(op);
  expect(function != nullptr, "a scalar op is not defined on floats");
  return raw(
      static_cast<T>(function->unary != nullptr ? function->unary(a) : function->binary(a, b)));
}

template <class T>
Bits float_lane(ScalarOp op, T a, T b, T c) {
  using enum ScalarOp;
  const auto ordered = [&] { return a < b || (a == b && std::signbit(a)); };
  switch (op) {
      // clang-format off
    case Add: return raw(a + b);
    case Subtract: return raw(a - b);
    case Multiply: return raw(a * b);
    case Divide: return raw(a / b);
    case Fma: return raw(std::fma(a, b, c));
    case Maximum: return raw(std::isunordered(a, b) ? a + b : ordered() ? b : a);
    case Minimum: return raw(std::isunordered(a, b) ? a + b : ordered() ? a : b);
    case Negate: return raw(-a);
    case Abs: return raw(std::abs(a));
    case Sign: return raw(a > 0 ? T{1} : a < 0 ? T{-1} : a);
    case Floor: return raw(std::floor(a));
    case Ceil: return raw(std::ceil(a));
    case RoundNearestEven: return raw(std::nearbyint(a));
    case RoundNearestAfz: return raw(std::round(a));
    case Sqrt: return raw(std::sqrt(a));
    case IsFinite: return raw(std::isfinite(a));
    case Eq: return raw(a == b);
    case Ne: return raw(a != b);
    case Lt: return raw(a < b);
    case Le: return raw(a <= b);
    case Gt: return raw(a > b);
    case Ge: return raw(a >= b);
    default: return library_lane(op, a, b);
      // clang-format on
  }
}

void evaluate_math(ScalarOp op, const MathFunction& function, std::span<const Lanes> inputs,
                   size_t count, Bits* out) {
  const Lanes& x = inputs[0];
  std::unordered_map<Expr, std::vector<Bits>> values;
  for_each(function.definition, [&](const Expr& e) {
    std::vector<Bits> value(count, e->value.bits);
    if (e->kind == Expr::Kind::Read) std::copy_n(inputs[e->source].bits, count, value.begin());
    if (e->kind == Expr::Kind::Apply) {
      std::vector<Lanes> arguments;
      for (const Expr& arg : e->args) arguments.push_back({arg->type, values.at(arg).data()});
      evaluate(e->op, e->type, arguments, count, value.data());
    }
    values.emplace(e, std::move(value));
  });
  const std::vector<Bits>& result = values.at(function.definition);
  for (size_t i = 0; i < count; ++i) {
    const auto within_limit = [&]<class T>(T value) {
      return std::abs(value) > function.limit ? library_lane(op, value, T{}) : result[i];
    };
    out[i] = x.type == ElementType::F32 ? within_limit(as<float>(x.bits[i]))
                                        : within_limit(as<double>(x.bits[i]));
  }
}

void evaluate_through_f32(ScalarOp op, ElementType result, std::span<const Lanes> arguments,
                          size_t count, Bits* out) {
  std::vector<Bits> wide(arguments.size() * count);
  std::vector<Lanes> wide_arguments;
  for (size_t k = 0; k < arguments.size(); ++k) {
    evaluate(ScalarOp::Convert, ElementType::F32, arguments.subspan(k, 1), count, &wide[k * count]);
    wide_arguments.push_back({ElementType::F32, &wide[k * count]});
  }
  const ElementType wide_result = accumulator_type(result);
  evaluate(op, wide_result, wide_arguments, count, out);
  for (size_t i = 0; i < count; ++i) out[i] = convert_lane(out[i], wide_result, result);
}

}  // namespace

void evaluate(ScalarOp op, ElementType result, std::span<const Lanes> arguments, size_t count,
              uint64_t* out) {
  if (count == 0) return;
  const ElementType type = arguments[0].type;
  const Bits* a = arguments[0].bits;
  const Bits* b = arguments[arguments.size() / 2].bits;  // Unary ops ignore b and c.
  const Bits* c = arguments.back().bits;
  const auto fill = [&](auto lane) {
    for (size_t i = 0; i < count; ++i) out[i] = lane(i);
  };
  const auto fill_floats = [&]<class T>(T) {
    // Sums and products are most of the work, and need no dispatch for each lane.
    if (op == ScalarOp::Add) {
      fill([&](size_t i) { return raw(as<T>(a[i]) + as<T>(b[i])); });
    } else if (op == ScalarOp::Multiply) {
      fill([&](size_t i) { return raw(as<T>(a[i]) * as<T>(b[i])); });
    } else {
      fill([&](size_t i) { return float_lane(op, as<T>(a[i]), as<T>(b[i]), as<T>(c[i])); });
    }
  };

  if (op == ScalarOp::Select) {
    fill([&](size_t i) { return a[i] != 0 ? b[i] : c[i]; });
  } else if (op == ScalarOp::Bitcast) {
    fill([&](size_t i) { return a[i]; });
  } else if (op == ScalarOp::Convert) {
    fill([&](size_t i) { return convert_lane(a[i], type, result); });
  } else if (!is_float(type)) {
    const Bits mask = low_bits(bit_width(result));
    fill([&](size_t i) { return integer_lane(op, type, a[i], b[i]) & mask; });
  } else if (const MathFunction* function = math_function(op, type)) {
    evaluate_math(op, *function, arguments, count, out);
  } else if (type == ElementType::F32) {
    fill_floats(float{});
  } else if (type == ElementType::F64) {
    fill_floats(double{});
  } else {
    evaluate_through_f32(op, result, arguments, count, out);
  }
}

Scalar evaluate(ScalarOp op, ElementType result, std::span<const Scalar> arguments) {
  std::array<Lanes, 3> lanes{};
  for (size_t k = 0; k < arguments.size(); ++k) {
    lanes.at(k) = {arguments[k].type, &arguments[k].bits};
  }
  Scalar value{result};
  evaluate(op, result, {lanes.data(), arguments.size()}, 1, &value.bits);
  return value;
}

}  // namespace isoform::ir
