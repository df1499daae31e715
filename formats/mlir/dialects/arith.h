#pragma once

// What linalg's readers and the printer need to know of arith and math.

#include <optional>
#include <string_view>

#include "formats/term.h"

namespace isoform::formats::mlir {

/// Integers are signless in these dialects, and an op says how it takes them.
enum class Takes : uint8_t { Floats, Signless, Signed, Unsigned };

/// An op that is one ScalarOp.
struct ArithOp {
  std::string_view name;
  ScalarOp op;
  Takes takes = Takes::Floats;
};

inline constexpr ArithOp kArithOps[] = {
    {"arith.addf", ScalarOp::Add},
    {"arith.subf", ScalarOp::Subtract},
    {"arith.mulf", ScalarOp::Multiply},
    {"arith.divf", ScalarOp::Divide},
    {"arith.remf", ScalarOp::Remainder},
    {"arith.negf", ScalarOp::Negate},
    {"arith.maximumf", ScalarOp::Maximum},
    {"arith.minimumf", ScalarOp::Minimum},
    {"arith.addi", ScalarOp::Add, Takes::Signless},
    {"arith.subi", ScalarOp::Subtract, Takes::Signless},
    {"arith.muli", ScalarOp::Multiply, Takes::Signless},
    {"arith.andi", ScalarOp::And, Takes::Signless},
    {"arith.ori", ScalarOp::Or, Takes::Signless},
    {"arith.xori", ScalarOp::Xor, Takes::Signless},
    {"arith.shli", ScalarOp::ShiftLeft, Takes::Signless},
    {"arith.shrsi", ScalarOp::ShiftRightArithmetic, Takes::Signless},
    {"arith.shrui", ScalarOp::ShiftRightLogical, Takes::Signless},
    {"arith.divsi", ScalarOp::Divide, Takes::Signed},
    {"arith.remsi", ScalarOp::Remainder, Takes::Signed},
    {"arith.maxsi", ScalarOp::Maximum, Takes::Signed},
    {"arith.minsi", ScalarOp::Minimum, Takes::Signed},
    {"arith.divui", ScalarOp::Divide, Takes::Unsigned},
    {"arith.remui", ScalarOp::Remainder, Takes::Unsigned},
    {"arith.maxui", ScalarOp::Maximum, Takes::Unsigned},
    {"arith.minui", ScalarOp::Minimum, Takes::Unsigned},
    {"math.absi", ScalarOp::Abs, Takes::Signed},
    {"math.ipowi", ScalarOp::Power, Takes::Signed},
    {"math.ctlz", ScalarOp::CountLeadingZeros, Takes::Signless},
    {"math.ctpop", ScalarOp::Popcnt, Takes::Signless},
    {"math.absf", ScalarOp::Abs},
    {"math.atan2", ScalarOp::Atan2},
    {"math.cbrt", ScalarOp::Cbrt},
    {"math.ceil", ScalarOp::Ceil},
    {"math.cos", ScalarOp::Cosine},
    {"math.erf", ScalarOp::Erf},
    {"math.erfc", ScalarOp::Erfc},
    {"math.exp", ScalarOp::Exponential},
    {"math.expm1", ScalarOp::ExponentialMinusOne},
    {"math.floor", ScalarOp::Floor},
    {"math.isfinite", ScalarOp::IsFinite},
    {"math.log", ScalarOp::Log},
    {"math.log1p", ScalarOp::LogPlusOne},
    {"math.powf", ScalarOp::Power},
    {"math.round", ScalarOp::RoundNearestAfz},
    {"math.roundeven", ScalarOp::RoundNearestEven},
    {"math.rsqrt", ScalarOp::Rsqrt},
    {"math.sin", ScalarOp::Sine},
    {"math.sqrt", ScalarOp::Sqrt},
    {"math.tan", ScalarOp::Tan},
    {"math.tanh", ScalarOp::Tanh},
};

constexpr bool is_bitwise(ScalarOp op) {
  return op == ScalarOp::And || op == ScalarOp::Or || op == ScalarOp::Xor;
}

/// An op of arith or math whose operands have one type, such as "arith.addf".
Term apply_arith(std::string_view name, const Terms& operands);
/// Converts as arith's extensions and truncations do, which take an i1 as 0 or -1 when signed.
Term cast_signless(Term x, ElementType to, bool is_unsigned);

}  // namespace isoform::formats::mlir
