#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace isoform::egraph {

enum class StopReason : uint8_t {
  Saturated,
  GrowthLimit,  ///< A fixed point, but some part of the graph had spent its share of the budget.
  NodeLimit,
  MatchLimit,
  IterationLimit,
  TimeLimit,
};

/// "saturated", "node_limit" and so on.
std::string_view name(StopReason reason);

struct RuleStatistics {
  std::string name;
  int64_t matches = 0;
  int64_t applied = 0;  ///< Matches that changed the graph.
  int64_t nodes = 0;    ///< Added by those.
  int64_t skipped = 0;  ///< Matches in a region that had spent its share.
  double seconds = 0;
};

/// The graph after an iteration that changed it.
struct Growth {
  int64_t nodes = 0;
  int64_t classes = 0;
};

struct Statistics {
  StopReason stop_reason = StopReason::Saturated;
  int64_t nodes = 0;
  int64_t classes = 0;
  double seconds = 0;
  std::vector<Growth> iterations;
  std::vector<RuleStatistics> rules;  ///< One for each name, in the order given.
};

}  // namespace isoform::egraph
