#pragma once

#include <limits>

#include "ir/expr.h"

namespace isoform::ir {

/// A function of floats in terms of primitive ops, which every CPU rounds alike. The interpreter
/// and the kernels both follow it, so they agree on every bit.
struct MathFunction {
  /// Has no branch. Argument k is a rank-0 Read of source k.
  Expr definition;
  /// For arguments of greater magnitude the C library's function is used instead.
  double limit = std::numeric_limits<double>::infinity();
};

/// The definition of `op` on f32 or f64. Null for primitive ops and those left to the C library.
const MathFunction* math_function(ScalarOp op, ElementType type);

/// A function of doubles in the C library. Narrower floats are widened for it and rounded after.
struct LibraryFunction {
  const char* name;
  double (*unary)(double) = nullptr;
  double (*binary)(double, double) = nullptr;
};

/// Null for ops that the C library is never asked for.
const LibraryFunction* library_function(ScalarOp op);

}  // namespace isoform::ir
