#pragma once

// Rewrites that a rule file cannot hold, since they search or read whole weights. They only offer
// forms to the rules. Each of their steps is proved like any other.

#include "ir/ops/ops.h"
#include "rules/graph/match.h"

namespace isoform::rules {

/// A network of dots, contracted in the cheapest order that a search finds.
Rewrite contraction_order();

/// A weight with many zeros, spelled with the masks and pads that the rules know.
Rewrite weight_structure();

/// Evenly spaced indices of this op, spelled as a multiple of a count and an offset.
Rewrite even_indices(const ir::OpDef& op);

inline std::vector<Rewrite> seeds() {
  return {even_indices(ir::kGather), even_indices(ir::kSegmentSum), weight_structure(),
          contraction_order()};
}

/// The pattern of a binary op on two variables. Its root is node 2.
inline GraphPattern on_variables(const ir::OpDef& op) {
  GraphPattern pattern;
  const int a = pattern.add({}), b = pattern.add({});
  pattern.add({.head = GraphPattern::Head::Op, .op = &op, .operands = {a, b}});
  return pattern;
}

}  // namespace isoform::rules
