#pragma once

// One call of a kernel: the arrays that it finds and leaves, and what its claims ask of its stores.

#include "verify/plan/element.h"
#include "verify/plan/safety.h"

namespace isoform::verify {

/// A claim, as the store that would meet it in plain loops: first the ordered ones, then `shape`.
struct Duty {
  const codegen::Claim* claim;
  int parameter;
  ir::Ints shape;
  ir::Affine position;
  ir::Expr value, shift;  ///< Of a sort, `value` is its comparison.
  /// What their sources stand for. Without any, the sources are arrays.
  std::vector<int> tensors;
  ir::Guard live;  ///< The points that must be stored.

  /// It fills an array with no gaps, perhaps together with other calls.
  bool is_dense() const;
  /// Of `position` along `shape`. Zero along an axis of one element.
  ir::Ints strides() const;
};

struct Call {
  struct Binding {
    Use use;
    ArrayId before, after;

    /// The array that its reads find.
    ArrayId seen() const { return use == Use::Written ? after : before; }
  };

  const codegen::Step& step;
  const codegen::Kernel& kernel;
  std::vector<Binding> bindings;  ///< Of each parameter.
  std::vector<Duty> duties;
};

/// Checks the step's arguments, and puts its new arrays in memory with the meanings that it claims.
Call begin_call(const codegen::Step& step, const std::vector<Use>& uses, Progress& progress);

}  // namespace isoform::verify
