#pragma once

#include <optional>
#include "ir/step.h"

namespace isoform::ir {

/// What is known from outside of the arguments of a body, or of another part of a program. By
/// default nothing, as for a whole program.
struct Surroundings {
  bool is_body = false;
  bool zero_signs_show = false;  ///< In its results.
  bool is_over_scalars = false;  ///< And it must stay so.
  std::vector<ValueRange> ranges;
  std::vector<bool> is_invariant;
  std::vector<bool> is_weight;
  std::vector<ElementType> narrowest;  ///< As in ir/narrowing.h.
  int64_t turns = 1;  ///< What depends only on invariants is computed once in so many.

  ValueRange range(const Node& argument) const;
  bool holds_invariant(int64_t argument) const;
  bool holds_weight(int64_t argument) const { return !is_weight.empty() && is_weight[argument]; }
  friend bool operator==(const Surroundings&, const Surroundings&) = default;
};

}  // namespace isoform::ir
