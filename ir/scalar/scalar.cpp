#include "ir/scalar/scalar.h"

#include <bit>
#include <limits>

#include <cmath>
#include "ir/scalar/evaluate.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

Scalar converted(Scalar value, ElementType to) {
  return value.type == to ? value : evaluate(ScalarOp::Convert, to, {&value, 1});
}

uint64_t all_ones(ElementType type) { return ~uint64_t{0} >> (64 - bit_width(type)); }

}  // namespace

Scalar Scalar::of_float(ElementType type, double value) {
  return converted({ElementType::F64, std::bit_cast<uint64_t>(value)}, type);
}

Scalar Scalar::of_int(ElementType type, int64_t value) {
  return converted({ElementType::I64, static_cast<uint64_t>(value)}, type);
}

Scalar Scalar::lowest(ElementType type) {
  if (is_float(type)) return of_float(type, -std::numeric_limits<double>::infinity());
  return {type, is_signed(type) ? all_ones(type) / 2 + 1 : 0};
}

Scalar Scalar::highest(ElementType type) {
  if (is_float(type)) return of_float(type, std::numeric_limits<double>::infinity());
  return {type, is_signed(type) ? all_ones(type) / 2 : all_ones(type)};
}

double Scalar::to_float() const {
  return std::bit_cast<double>(converted(*this, ElementType::F64).bits);
}

int64_t Scalar::to_int() const {
  return static_cast<int64_t>(converted(*this, ElementType::I64).bits);
}

std::string Scalar::str() const {
  if (type == ElementType::I1) return bits ? "true" : "false";
  if (type == ElementType::F64) return fmt::format("{}", to_float());
  if (is_float(type)) return fmt::format("{}", static_cast<float>(to_float()));
  return is_signed(type) ? std::to_string(to_int()) : std::to_string(bits);
}

std::span<const ScalarOpInfo> scalar_ops() {
  using enum ScalarOp;
  constexpr uint8_t kBits = kIntegers | kBooleans;
  static constexpr ScalarOpInfo kOps[] = {
      {Add, "add", 2, kAnyType, true},
      {Subtract, "subtract", 2, kNumbers},
      {Multiply, "multiply", 2, kAnyType, true},
      {Divide, "divide", 2, kNumbers},
      {Remainder, "remainder", 2, kNumbers},
      {Power, "power", 2, kNumbers},
      {Maximum, "maximum", 2, kAnyType, true},
      {Minimum, "minimum", 2, kAnyType, true},
      {Atan2, "atan2", 2, kFloats},
      {And, "and", 2, kBits, true},
      {Or, "or", 2, kBits, true},
      {Xor, "xor", 2, kBits, true},
      {ShiftLeft, "shift_left", 2, kIntegers},
      {ShiftRightArithmetic, "shift_right_arithmetic", 2, kIntegers},
      {ShiftRightLogical, "shift_right_logical", 2, kIntegers},
      {Negate, "negate", 1, kNumbers},
      {Abs, "abs", 1, kSigned | kFloats},
      {Sign, "sign", 1, kSigned | kFloats},
      {Not, "not", 1, kBits},
      {Popcnt, "popcnt", 1, kIntegers},
      {CountLeadingZeros, "count_leading_zeros", 1, kIntegers},
      {Floor, "floor", 1, kFloats},
      {Ceil, "ceil", 1, kFloats},
      {RoundNearestEven, "round_nearest_even", 1, kFloats},
      {RoundNearestAfz, "round_nearest_afz", 1, kFloats},
      {Sqrt, "sqrt", 1, kFloats},
      {Rsqrt, "rsqrt", 1, kFloats},
      {Cbrt, "cbrt", 1, kFloats},
      {Exponential, "exponential", 1, kFloats},
      {ExponentialMinusOne, "exponential_minus_one", 1, kFloats},
      {Log, "log", 1, kFloats},
      {LogPlusOne, "log_plus_one", 1, kFloats},
      {Logistic, "logistic", 1, kFloats},
      {Tanh, "tanh", 1, kFloats},
      {Sine, "sine", 1, kFloats},
      {Cosine, "cosine", 1, kFloats},
      {Tan, "tan", 1, kFloats},
      {Erf, "erf", 1, kFloats},
      {Erfc, "erfc", 1, kFloats},
      {IsFinite, "is_finite", 1, kFloats},
      {Eq, "EQ", 2, kAnyType, true},
      {Ne, "NE", 2, kAnyType, true},
      {Lt, "LT", 2, kAnyType},
      {Le, "LE", 2, kAnyType},
      {Gt, "GT", 2, kAnyType},
      {Ge, "GE", 2, kAnyType},
      {Select, "select", 3, kAnyType},
      {Convert, "convert", 1, kAnyType},
      {Bitcast, "bitcast_convert", 1, kAnyType},
      {Fma, "fma", 3, kFloats},
  };
  static_assert(std::size(kOps) == static_cast<size_t>(Fma) + 1);
  return kOps;
}

bool is_power_of_two(Scalar x) {
  int exponent = 0;
  return is_float(x.type) && std::abs(std::frexp(x.to_float(), &exponent)) == 0.5;
}

bool is_combiner(ScalarOp op) {
  using enum ScalarOp;
  return op == Add || op == Multiply || op == Maximum || op == Minimum || op == And || op == Or ||
         op == Xor;
}

Scalar identity(ScalarOp combiner, ElementType type) {
  switch (combiner) {
    case ScalarOp::Add:
      return Scalar::of_float(type, -0.0);
    case ScalarOp::Multiply:
      return Scalar::of_int(type, 1);
    case ScalarOp::Maximum:
      return Scalar::lowest(type);
    case ScalarOp::Minimum:
      return Scalar::highest(type);
    case ScalarOp::And:
      return {type, all_ones(type)};
    case ScalarOp::Or:
    case ScalarOp::Xor:
      return {type, 0};
    default:
      bug("not a combiner");
  }
}

}  // namespace isoform::ir
