#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ir/type.h"

namespace isoform::ir {

/// One element. Equality is of bits, so +0 and -0 differ.
struct Scalar {
  ElementType type = ElementType::F32;
  uint64_t bits = 0;  ///< As stored, zero-extended.

  /// As Convert from f64 would give.
  static Scalar of_float(ElementType type, double value);
  /// As Convert from i64 would give.
  static Scalar of_int(ElementType type, int64_t value);
  static Scalar lowest(ElementType type);   ///< -infinity for floats.
  static Scalar highest(ElementType type);  ///< +infinity for floats.

  double to_float() const;  ///< As Convert to f64 would give.
  int64_t to_int() const;   ///< As Convert to i64 would give.
  /// Short, and reads back to the same value.
  std::string str() const;

  friend bool operator==(const Scalar&, const Scalar&) = default;
};

/// Whether `x` is a float that multiplies exactly: plus or minus a power of two.
bool is_power_of_two(Scalar x);

/// The functions of single elements, with the meanings in docs/numerics.md. On i1, Add and Maximum
/// are Or; Multiply and Minimum are And.
enum class ScalarOp : uint8_t {
  // clang-format off
  Add, Subtract, Multiply, Divide, Remainder, Power, Maximum, Minimum, Atan2,
  And, Or, Xor, ShiftLeft, ShiftRightArithmetic, ShiftRightLogical,
  Negate, Abs, Sign, Not, Popcnt, CountLeadingZeros,
  Floor, Ceil, RoundNearestEven, RoundNearestAfz, Sqrt, Rsqrt, Cbrt,
  Exponential, ExponentialMinusOne, Log, LogPlusOne, Logistic, Tanh, Sine, Cosine, Tan, Erf, Erfc,
  IsFinite, Eq, Ne, Lt, Le, Gt, Ge,
  Select,   ///< (predicate, on_true, on_false)
  Convert,  ///< Rounds once to nearest even; float to integer saturates; to i1 is "not zero".
  Bitcast,  ///< Between types of one width.
  Fma,      ///< a * b + c, rounded once.
  // clang-format on
};

/// Sets of element types.
enum TypeClass : uint8_t {
  kBooleans = 1,
  kSigned = 2,
  kUnsigned = 4,
  kFloats = 8,
  kIntegers = kSigned | kUnsigned,
  kNumbers = kIntegers | kFloats,
  kAnyType = kNumbers | kBooleans,
};

constexpr TypeClass type_class(ElementType t) {
  return is_float(t) ? kFloats : is_signed(t) ? kSigned : is_unsigned(t) ? kUnsigned : kBooleans;
}

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;  ///< StableHLO's; comparisons are "EQ", "LT" and so on.
  int arity;
  uint8_t accepts;  ///< TypeClass bits.
  bool commutative = false;
};

/// In the order of the enum.
std::span<const ScalarOpInfo> scalar_ops();
inline const ScalarOpInfo& info(ScalarOp op) { return scalar_ops()[static_cast<size_t>(op)]; }

constexpr bool is_comparison(ScalarOp op) { return op >= ScalarOp::Eq && op <= ScalarOp::Ge; }

/// Whether reduce and reduce_window take `op`: Add, Multiply, Maximum, Minimum, And, Or, Xor.
bool is_combiner(ScalarOp op);
/// The value that a combiner leaves every element unchanged with: -0 for Add on floats.
Scalar identity(ScalarOp combiner, ElementType type);

}  // namespace isoform::ir
