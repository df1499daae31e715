#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "egraph/statistics.h"
#include "ir/alternatives.h"
#include "ir/surroundings.h"
#include "rules/graph/derivation.h"
#include "rules/graph/match.h"

namespace isoform::rules {

/// The rule names of the steps that the analyses make.
inline constexpr std::string_view kFoldRule = "constant_fold";
inline constexpr std::string_view kIndexMapRule = "equal_index_maps";

struct SaturationLimits {
  /// Nodes that rules may add. They are shared out evenly among the input's ops, so that the last
  /// layer of a model gets as many as the first, and what is left unspent is lent to the ops that
  /// take the longest. By default, 64 an op, from 4,000 to 100,000.
  std::optional<int64_t> nodes;
  int64_t matches = 50'000'000;
  int64_t iterations = 100'000;
  double seconds = 60;
  /// Polled often. When it returns true, saturate() throws Interrupted.
  std::function<bool()> interrupted;
};

/// Rewrites that must not happen. A merge cannot be undone, so to leave out a step whose proof
/// came back unknown, add it here and saturate again.
struct Bans {
  std::vector<ir::Step> steps;     ///< Wherever the same rule would make the same claim.
  std::vector<std::string> rules;  ///< By name; kFoldRule and kIndexMapRule count.
};

/// What became of the matches of a watched rule.
struct Trace {
  struct Miss {
    int progress = 0;
    std::string reason;
    std::shared_ptr<const Location> location;
  };
  /// The nodes of a right side, each as a class of the alternatives and a position. The root is
  /// last.
  using Form = std::vector<std::pair<ir::Value, int32_t>>;

  std::optional<Miss> furthest_miss;
  std::vector<Form> forms;  ///< The first few that it made.
};

class Saturation {
 public:
  explicit Saturation(std::shared_ptr<const TensorGraph> graph, egraph::Statistics statistics);

  /// The classes that the results can reach. Each lists its oldest node first: choosing that one
  /// everywhere has no cycle, and gives the input with its equal values shared.
  const ir::Alternatives& alternatives() const { return alternatives_; }
  const egraph::Statistics& statistics() const { return statistics_; }

  /// The chosen program, with the input's arguments and names.
  ir::Program program(const ir::Choice& choice) const;
  /// The same, with the steps that lead to it.
  Derivation derive(const ir::Choice& choice) const;
  /// Whether any step that was made has a premise that is not settled.
  bool has_premises() const;
  Trace trace(const std::string& rule) const;

 private:
  std::shared_ptr<const TensorGraph> graph_;
  egraph::Statistics statistics_;
  ir::Alternatives alternatives_;
  std::vector<std::vector<uint32_t>> node_ids_;  ///< In the graph, of each alternative.
  ir::Values positions_;  ///< Among the alternatives, of each class of the graph; or -1.
};

/// Applies every rewrite given: the caller picks those that suit its numerics and target.
Saturation saturate(const ir::Program& program, std::span<const Rewrite> rewrites,
                    const SaturationLimits& limits = {}, const Bans& bans = {},
                    bool trusts_premises = false, const ir::Surroundings& surroundings = {});

}  // namespace isoform::rules
