#pragma once

// Rules as the e-graph runs them.

#include <span>
#include <string>
#include <vector>

#include "ir/target.h"
#include "rules/dsl/rule.h"
#include "rules/graph/derivation.h"
#include "rules/graph/match.h"

namespace isoform::rules {

struct RuleSelection {
  Numerics numerics = Numerics::Relaxed;
  bool with_layout = true;            ///< False when the result is for another compiler.
  std::vector<std::string> disabled;  ///< A two-way rule's name stands for both directions.
  std::vector<std::string> watched;   ///< Likewise.
  bool is_storage = false;  ///< Takes the rules that are marked so, in place of all others.
  const ir::OpDef* moved = nullptr;  ///< If set, only the strict rules that match this op.
};

/// Why the selection leaves the rule out. Empty if it does not.
std::string_view why_excluded(const RuleSelection& selection, const Rule& rule);

/// The rewrites of those rules that the selection admits. The rules must outlive them.
std::vector<Rewrite> make_rewrites(std::span<const Rule> rules, const RuleSelection& selection,
                                   const ir::Target& target);

/// The rewrites of one rule, whatever its marks.
std::vector<Rewrite> make_rewrites(const Rule& rule, const ir::Target& target);

/// Spells each pack and unpack as pads, slices, reshapes and transposes, by the library's
/// `lowering` rules.
Derivation decompose_packs(const ir::Program& program);

}  // namespace isoform::rules
