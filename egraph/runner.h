#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "egraph/pattern.h"
#include "egraph/statistics.h"

namespace isoform::egraph {

struct Rule {
  std::string name;
  bool grows = true;
  Pattern pattern;
  /// Adds and merges, or declines.
  std::function<void(std::span<const Binding>)> apply;
};

/// What the matches in one region of the graph may spend.
struct Share {
  int64_t nodes = kUnlimited;
  int64_t nodes_per_rule = kUnlimited;  ///< So that one prolific rule cannot starve the rest.
  int64_t matches = kUnlimited;
};

/// Lets some regions overdraw their Share, while others leave theirs unspent.
struct Loans {
  std::vector<int64_t> credit;  ///< In nodes, for each region. Half of it may go to one rule.
  int64_t total_nodes = 0;      ///< Nothing is lent once all regions together have spent so many.
  int64_t matches_per_node = 0;
};

struct Limits {
  // These end the run, even in the middle of a search.
  int64_t nodes = kUnlimited;
  int64_t matches = kUnlimited;
  int64_t iterations = kUnlimited;
  double seconds = std::numeric_limits<double>::infinity();
  /// When it returns true, run() throws Interrupted.
  std::function<bool()> interrupted;

  /// The region that a class lies in, as a small number. A match is charged to that of its last
  /// root. One budget for the whole graph would go to whatever a search happens to meet first.
  std::function<uint32_t(Id)> region_of;
  Share growing, shrinking;
  Loans loans;
  int64_t steps_per_sibling = kUnlimited;  ///< See Matcher.
};

/// Applies the rules until nothing changes or a limit is reached, and leaves the graph rebuilt.
///
/// An iteration applies every match in the graph as it stood when the iteration began. The rules
/// that do not grow run to a fixed point before each iteration of those that do.
Statistics run(EGraph& graph, std::vector<Rule> rules, const Limits& limits);

}  // namespace isoform::egraph
