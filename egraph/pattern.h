#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "egraph/egraph.h"

namespace isoform::egraph {

inline constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

/// A query over the graph, as a DAG: a node that is used twice matches one class. Nodes that no
/// other uses are its roots, and several must be connected through what they share.
struct Pattern {
  enum class Operands : uint8_t {
    None,       ///< The node is a variable, and matches any class.
    Exactly,    ///< As many as are listed.
    Any,        ///< Any number; none is listed.
    Including,  ///< Any number, of which one matches the only one listed.
  };
  struct Node {
    Operands rule = Operands::None;
    std::vector<int> operands;  ///< Earlier nodes.
    Kind first_kind = 0, last_kind = 0;
    bool may_commute = false;  ///< Some operator of these kinds is commutative.
    /// The only operator of these kinds, if there is just one: a search can then look nodes up.
    std::optional<Operator> only;
    /// The one class that a variable may match. It must never be merged.
    Id fixed = kNoId;
  };

  std::vector<Node> nodes;
};

/// What a node of a pattern matched.
struct Binding {
  Id cls = kNoId;
  Id node = kNoId;        ///< Not for a variable.
  uint32_t position = 0;  ///< Of the operand, under Operands::Including.
};

/// Finds each match of a pattern once, however the graph grows between searches.
///
/// A pattern is a join of its op nodes. A match is new if one of its nodes has changed, so there is
/// a plan for each op node: it starts from the changed nodes and goes outwards through the indexes.
class Matcher {
 public:
  /// Both return false to end the search.
  struct Visitor {
    std::function<bool(std::span<const Binding>)> on_match;
    std::function<bool()> on_progress;  ///< Every few thousand steps, even if nothing matches.
  };

  /// A pattern with several roots matches every pair of siblings. It leaves a changed node after
  /// `steps_per_sibling`, so that a value with thousands of users does not take quadratic time.
  explicit Matcher(Pattern pattern, int64_t steps_per_sibling = kUnlimited);

  /// Whether search() could find anything. Much quicker than searching.
  bool has_work(const EGraph& graph) const;
  /// Visits the matches that earlier searches have not; the visitor may add and merge. Says whether
  /// it got to the end.
  bool search(const EGraph& graph, const Visitor& visitor);
  /// Whether `steps_per_sibling` has hidden anything.
  bool has_skipped() const { return has_skipped_; }

 private:
  class Search;

  struct Operand {
    int variable;
    bool is_bound;
  };
  /// Matches one op node, given what the earlier steps have bound.
  struct Step {
    int node;
    Pattern::Operands rule;
    Kind first_kind, last_kind;
    bool is_class_bound;
    bool is_ordered;  ///< Each operand pattern stands for one position.
    /// A match with several changed nodes belongs to the plan of the first.
    bool must_be_old;
    std::optional<Operator> lookup;
    std::vector<Operand> operands;
    std::vector<int> known;  ///< The positions of the operands that earlier steps have bound.
  };
  using Plan = std::vector<Step>;

  Plan plan_from(int start) const;
  Step make_step(int node, int start, std::vector<bool>& bound) const;
  Epoch last_change(const EGraph& graph, int node) const;

  Pattern pattern_;
  std::vector<int> ops_;
  std::vector<Plan> plans_;  ///< By starting node; made when first needed.
  Epoch seen_ = 0;
  int64_t steps_per_start_ = kUnlimited;
  bool has_skipped_ = false;
};

}  // namespace isoform::egraph
