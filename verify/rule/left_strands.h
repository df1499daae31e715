#pragma once

#include <map>
#include <set>

#include "rules/dsl/evaluator.h"
#include "verify/rule/traced_list.h"

namespace isoform::verify {

/// A node of a rule, at one turn of the `...` that it is in.
using NodeAt = std::pair<rules::NodeId, int>;

/// The strands of a left side, none of them written as kPinned yet.
struct LeftStrands {
  /// Those of a variable's entries, and those that the entries are positions among.
  struct Variable {
    Word entries;
    std::optional<Word> space;
    Word summed;
  };

  std::map<NodeAt, Word> tensors;
  std::map<rules::NodeId, Variable> variables;  ///< Axes, lists, and the starts of windows.
  std::set<int> pinned;
  int64_t counted = 0;  ///< Of those, how many a condition on a rank pinned.
  std::set<int> all;
};

/// Throws Entangled unless taking out any loose strand leaves a valid left side.
LeftStrands join_strands(const rules::Rule& rule, rules::Evaluator& evaluator);

/// The operands of an op, with each `...` written out. The starts of a window are one operand.
std::vector<NodeAt> operands_at(const rules::Rule& rule, rules::Evaluator& evaluator, NodeAt op);

/// The numbers that an integer or a list has at that turn.
ir::Affines values_at(rules::Evaluator& evaluator, NodeAt node);

/// A pack or an unpack whose `pos` and `tiles` are written as `[]`. The one is then a transpose,
/// and the other a broadcast that adds no axis.
bool has_no_tiles(const rules::Rule& rule, const rules::RuleNode& node);

}  // namespace isoform::verify
