#pragma once
// The arithmetic of a scan. Unlike a reduction, it rounds its total at every step.

#include <vector>

#include "ir/expr.h"

namespace isoform::codegen {

/// Sums of narrower floats are kept in f64, and those of f64 with what their roundings lost.
class RunningTotal {
 public:
  /// What is carried from step to step.
  using State = std::vector<ir::Expr>;

  RunningTotal(ir::ScalarOp combiner, ElementType element);

  State start(const ir::Expr& initial) const;
  State next(const State& state, const ir::Expr& term) const;
  ir::Expr value(const State& state) const;

 private:
  ir::ScalarOp combiner_;
  ElementType element_, kept_;
  bool keeps_loss_;
};

}  // namespace isoform::codegen
