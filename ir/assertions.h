#pragma once
// Assertions are hidden results: see Program::assertions.

#include "ir/builder.h"

namespace isoform::ir {

/// A loop or a branch that hands out what its bodies assert, to be required of `b`. A loop ends at
/// the first failure. No other op can have such a body.
Values add_asserting(Builder& b, const OpDef& op, const Values& operands, const Bodies& bodies);

/// For a consumer that cannot fail: where an assertion would, every float result is NaN.
Program with_nan_for_failures(const Program& program);

/// With one i32 result for all its assertions, if it has any: 0, or 1 + the first that failed.
Program with_status(const Program& program);

}  // namespace isoform::ir
