#pragma once

// Why a rule that holds with a few axes holds with any number: docs/proofs.md.
//
// The ops of a left side join its axes into *strands*: one axis, followed from tensor to tensor.
// Taking a strand out of every tensor, and renumbering, gives another instance, provided that the
// rule's lists treat each strand on its own. That is checked here, entry by entry, in such a way
// that a breach at any rank shows in an instance with two strands beside the pinned ones.

#include <optional>
#include <set>
#include <vector>

#include "rules/dsl/evaluator.h"

namespace isoform::verify {

struct Strands {
  int count = 0;
  int pinned = 0;  ///< Those that the rule names, as a concatenation names its axis. They stay.
                   ///< Without those of spells_out_rank.
  std::vector<bool> is_loose;  ///< For each axis of the result: that its strand is not pinned.
  /// For each loose strand that is summed over: the tensors that have it. No op or condition looks
  /// at its size or its order, so all with one role can be merged into one.
  std::set<std::set<rules::NodeId>> summed_roles;
};

/// Whether a condition is like `rank(x) == 1`, which pins the strands that it counts.
bool spells_out_rank(const rules::Rule& rule, rules::NodeId condition);

/// For an evaluator that built the left side, and then went as far as it could. Nothing, if the
/// rule does not treat its strands apart.
std::optional<Strands> trace_strands(const rules::Rule& rule, rules::Evaluator& evaluator,
                                     bool applies);

}  // namespace isoform::verify
