#pragma once

// The ops of arith and math that are one ScalarOp, for the reader and for the printer.

#include <string_view>

#include "ir/scalar/scalar.h"

namespace isoform::formats::mlir {

/// Integers are signless in these dialects, and an op says how it takes them.
enum class Takes : uint8_t { Floats, Signless, Signed, Unsigned };

struct ArithOp {
  std::string_view name;
  ir::ScalarOp op;
  Takes takes = Takes::Floats;
};

inline constexpr ArithOp kArithOps[] = {
    {"arith.addf", ir::ScalarOp::Add},
    {"arith.subf", ir::ScalarOp::Subtract},
    {"arith.mulf", ir::ScalarOp::Multiply},
    {"arith.divf", ir::ScalarOp::Divide},
    {"arith.remf", ir::ScalarOp::Remainder},
    {"arith.negf", ir::ScalarOp::Negate},
    {"arith.maximumf", ir::ScalarOp::Maximum},
    {"arith.minimumf", ir::ScalarOp::Minimum},
    {"arith.addi", ir::ScalarOp::Add, Takes::Signless},
    {"arith.subi", ir::ScalarOp::Subtract, Takes::Signless},
    {"arith.muli", ir::ScalarOp::Multiply, Takes::Signless},
    {"arith.andi", ir::ScalarOp::And, Takes::Signless},
    {"arith.ori", ir::ScalarOp::Or, Takes::Signless},
    {"arith.xori", ir::ScalarOp::Xor, Takes::Signless},
    {"arith.shli", ir::ScalarOp::ShiftLeft, Takes::Signless},
    {"arith.shrsi", ir::ScalarOp::ShiftRightArithmetic, Takes::Signless},
    {"arith.shrui", ir::ScalarOp::ShiftRightLogical, Takes::Signless},
    {"arith.divsi", ir::ScalarOp::Divide, Takes::Signed},
    {"arith.remsi", ir::ScalarOp::Remainder, Takes::Signed},
    {"arith.maxsi", ir::ScalarOp::Maximum, Takes::Signed},
    {"arith.minsi", ir::ScalarOp::Minimum, Takes::Signed},
    {"arith.divui", ir::ScalarOp::Divide, Takes::Unsigned},
    {"arith.remui", ir::ScalarOp::Remainder, Takes::Unsigned},
    {"arith.maxui", ir::ScalarOp::Maximum, Takes::Unsigned},
    {"arith.minui", ir::ScalarOp::Minimum, Takes::Unsigned},
    {"math.absi", ir::ScalarOp::Abs, Takes::Signed},
    {"math.ipowi", ir::ScalarOp::Power, Takes::Signed},
    {"math.ctlz", ir::ScalarOp::CountLeadingZeros, Takes::Signless},
    {"math.ctpop", ir::ScalarOp::Popcnt, Takes::Signless},
    {"math.absf", ir::ScalarOp::Abs},
    {"math.atan2", ir::ScalarOp::Atan2},
    {"math.cbrt", ir::ScalarOp::Cbrt},
    {"math.ceil", ir::ScalarOp::Ceil},
    {"math.cos", ir::ScalarOp::Cosine},
    {"math.erf", ir::ScalarOp::Erf},
    {"math.erfc", ir::ScalarOp::Erfc},
    {"math.exp", ir::ScalarOp::Exponential},
    {"math.expm1", ir::ScalarOp::ExponentialMinusOne},
    {"math.floor", ir::ScalarOp::Floor},
    {"math.isfinite", ir::ScalarOp::IsFinite},
    {"math.log", ir::ScalarOp::Log},
    {"math.log1p", ir::ScalarOp::LogPlusOne},
    {"math.powf", ir::ScalarOp::Power},
    {"math.round", ir::ScalarOp::RoundNearestAfz},
    {"math.roundeven", ir::ScalarOp::RoundNearestEven},
    {"math.rsqrt", ir::ScalarOp::Rsqrt},
    {"math.sin", ir::ScalarOp::Sine},
    {"math.sqrt", ir::ScalarOp::Sqrt},
    {"math.tan", ir::ScalarOp::Tan},
    {"math.tanh", ir::ScalarOp::Tanh},
};

}  // namespace isoform::formats::mlir
