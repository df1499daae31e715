#pragma once

#include <vector>

#include "ir/target.h"
#include "rules/dsl/rule.h"
#include "rules/graph/match.h"

namespace isoform::rules {

/// The part of a left side that the e-graph finds. Of a list of operands with a `...`, it finds
/// one, the anchor; the matcher looks for the others.
struct Outline {
  const Rule* rule;
  std::shared_ptr<const ir::Target> target;
  std::vector<int> pattern_nodes;  ///< For each node of the rule, its node in the pattern or -1.
  std::vector<int> anchors;        ///< For each node of the rule, a position in operands() or -1.
  size_t width = 0;                ///< Which of the target's widths `panel` gives.
};

/// Completes the match, checks the rule's conditions, and equates the two sides.
void apply_rule(const Outline& outline, Match& match);

}  // namespace isoform::rules
