#include "egraph/runner.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <optional>
#include <utility>

#include "isoform/error.h"
#include "support/stopwatch.h"

namespace isoform::egraph {
namespace {

/// What each region has spent of its Share.
class Ledger {
 public:
  Ledger(Share share, const Loans& loans) : share_(share), loans_(loans) {}

  bool allows(uint32_t region, uint32_t rule) {
    if (region >= regions_.size()) regions_.resize(region + 1);
    Spent& spent = regions_[region];
    const bool lends = region < loans_.credit.size() && total_nodes_ < loans_.total_nodes;
    const int64_t credit = lends ? loans_.credit[region] : 0;
    if (spent.nodes - credit >= share_.nodes ||
        ++spent.matches - credit * loans_.matches_per_node > share_.matches) {
      return false;
    }
    if (spent.nodes < share_.nodes_per_rule) return true;
    const auto found = by_rule_.find(key(region, rule));
    return found == by_rule_.end() || found->second - credit / 2 < share_.nodes_per_rule;
  }

  void charge(uint32_t region, uint32_t rule, int64_t nodes) {
    regions_[region].nodes += nodes;
    by_rule_[key(region, rule)] += nodes;
    total_nodes_ += nodes;
  }

 private:
  struct Spent {
    int64_t nodes = 0, matches = 0;
  };

  static uint64_t key(uint32_t region, uint32_t rule) { return uint64_t{region} << 32 | rule; }

  Share share_;
  const Loans& loans_;
  int64_t total_nodes_ = 0;
  std::vector<Spent> regions_;
  boost::unordered_flat_map<uint64_t, int64_t> by_rule_;
};

class Runner {
 public:
  Runner(EGraph& graph, std::vector<Rule> rules, const Limits& limits)
      : graph_(graph),
        limits_(limits),
        growing_{.ledger = Ledger(limits.growing, limits.loans)},
        shrinking_{.ledger = Ledger(limits.shrinking, limits.loans)} {
    boost::unordered_flat_map<std::string, uint32_t> lines;
    for (Rule& rule : rules) {
      const auto [line, is_new] = lines.try_emplace(rule.name, lines.size());
      if (is_new) statistics_.rules.push_back({.name = rule.name});
      (rule.grows ? growing_ : shrinking_)
          .rules.push_back({Matcher(std::move(rule.pattern), limits.steps_per_sibling),
                            std::move(rule.apply), line->second});
    }
  }

  Statistics run() {
    graph_.rebuild();
    do {
      while (iterate(shrinking_)) continue;
    } while (iterate(growing_));

    statistics_.stop_reason =
        stop_.value_or(has_skipped_ ? StopReason::GrowthLimit : StopReason::Saturated);
    statistics_.nodes = graph_.node_count();
    statistics_.classes = graph_.class_count();
    statistics_.seconds = stopwatch_.seconds();
    return std::move(statistics_);
  }

 private:
  struct ActiveRule {
    Matcher matcher;
    std::function<void(std::span<const Binding>)> apply;
    uint32_t line;  ///< In the statistics.
  };
  struct Group {
    std::vector<ActiveRule> rules;
    Ledger ledger;
  };

  /// Says whether the graph changed.
  bool iterate(Group& group) {
    if (std::ssize(statistics_.iterations) >= limits_.iterations) stop(StopReason::IterationLimit);
    if (stop_ || !poll()) return false;
    const int64_t before = work_done();
    for (ActiveRule& rule : group.rules) {
      if (rule.matcher.has_work(graph_) && !search(rule, group.ledger)) break;
    }
    if (work_done() == before) return false;
    graph_.rebuild();
    statistics_.iterations.push_back({graph_.node_count(), graph_.class_count()});
    return true;
  }

  bool search(ActiveRule& rule, Ledger& ledger) {
    const Stopwatch searching;
    const bool finished = rule.matcher.search(
        graph_,
        {.on_match = [&](std::span<const Binding> match) { return apply(rule, ledger, match); },
         .on_progress = [this] { return poll(); }});
    statistics_.rules[rule.line].seconds += searching.seconds();
    has_skipped_ |= rule.matcher.has_skipped();
    return finished;
  }

  bool apply(ActiveRule& rule, Ledger& ledger, std::span<const Binding> match) {
    constexpr int64_t kMatchesBetweenPolls = 1024;
    if (++matches_ > limits_.matches) return stop(StopReason::MatchLimit);
    if (matches_ % kMatchesBetweenPolls == 0 && !poll()) return false;
    RuleStatistics& line = statistics_.rules[rule.line];
    ++line.matches;

    const bool has_regions = limits_.region_of != nullptr;
    const uint32_t region = has_regions ? limits_.region_of(match.back().cls) : 0;
    if (has_regions && !ledger.allows(region, rule.line)) {
      has_skipped_ = true;
      ++line.skipped;
      return true;
    }
    const int64_t work_before = work_done(), ids_before = graph_.id_count();
    rule.apply(match);
    if (work_done() == work_before) return true;

    const int64_t added = graph_.id_count() - ids_before;
    ++line.applied;
    line.nodes += added;
    if (has_regions) ledger.charge(region, rule.line, added);
    return graph_.node_count() < limits_.nodes || stop(StopReason::NodeLimit);
  }

  /// Says whether to go on.
  bool poll() {
    if (limits_.interrupted && limits_.interrupted()) throw Interrupted();
    return stopwatch_.seconds() < limits_.seconds || stop(StopReason::TimeLimit);
  }

  bool stop(StopReason reason) {
    if (!stop_) stop_ = reason;
    return false;
  }

  int64_t work_done() const { return graph_.id_count() + graph_.merge_count(); }

  EGraph& graph_;
  const Limits& limits_;
  Group growing_, shrinking_;
  const Stopwatch stopwatch_;
  Statistics statistics_;
  int64_t matches_ = 0;
  bool has_skipped_ = false;
  std::optional<StopReason> stop_;
};

}  // namespace

std::string_view name(StopReason reason) {
  constexpr std::string_view kNames[] = {"saturated",   "growth_limit",    "node_limit",
                                         "match_limit", "iteration_limit", "time_limit"};
  return kNames[static_cast<int>(reason)];
}

Statistics run(EGraph& graph, std::vector<Rule> rules, const Limits& limits) {
  return Runner(graph, std::move(rules), limits).run();
}

}  // namespace isoform::egraph
