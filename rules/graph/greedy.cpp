#include "rules/graph/greedy.h"

#include <map>

#include <numeric>
#include "ir/zero_signs.h"
#include "isoform/error.h"
#include "rules/graph/steps.h"
#include "rules/premises/checks.h"
#include "support/stopwatch.h"

namespace isoform::rules {
namespace {

/// For some nodes, the journal entry whose right side takes their place.
using Replacements = std::map<Id, egraph::Reason>;

/// Finds every match in one program, and applies any set of them.
class Pass {
 public:
  Pass(const ir::Program& program, std::span<const Rewrite> rewrites, const Bans& bans,
       const std::function<bool()>& interrupted)
      : graph_(program, bans), input_nodes_(graph_.nodes.id_count()) {
    graph_.makes_merges = false;
    std::vector<egraph::Rule> rules = graph_.compile(rewrites);
    for (egraph::Rule& rule : rules) rule.grows = true;  // So that one iteration has them all.
    egraph::run(graph_.nodes, std::move(rules), {.iterations = 1, .interrupted = interrupted});
  }

  /// One for each match.
  std::vector<Replacements> proposals() const {
    std::map<uint32_t, Replacements> by_match;
    for (egraph::Reason reason = 0; reason < graph_.journal.entries.size(); ++reason) {
      const Journal::Entry& entry = graph_.journal.entries[reason];
      const Id left = graph_.journal.parts[entry.left].node;
      if (left < input_nodes_) by_match[entry.match].emplace(left, reason);
    }
    std::vector<Replacements> all;
    for (auto& [match, replacements] : by_match) all.push_back(std::move(replacements));
    return all;
  }

  bool has_premise(const Replacements& replacements) const {
    return std::ranges::any_of(replacements, [&](const auto& replacement) {
      return graph_.journal.has_premise(graph_.journal.entries[replacement.second]);
    });
  }

  /// Nothing, if the replacements make a cycle. `goals` gets each node with its replacement.
  std::optional<ir::Program> apply(const Replacements& replacements,
                                   std::vector<Goal>* goals = nullptr) const {
    constexpr ir::Value kNew = -1, kOpen = -2;
    ir::Builder builder = builder_for(graph_.input);
    ir::Values values(graph_.nodes.id_count(), kNew), results;
    for (const ir::Value result : graph_.input.results()) {
      for (std::vector<Id> stack{graph_.input_ids[result]}; !stack.empty();) {
        const Id id = stack.back();
        const auto replaced = replacements.find(id);
        const bool is_kept = replaced == replacements.end();
        const std::span<const Id> needed =
            is_kept ? graph_.nodes.original_operands(id) : std::span(&right(replaced->second), 1);
        if (values[id] == kNew) {
          values[id] = kOpen;
          for (auto next = needed.rbegin(); next != needed.rend(); ++next) {
            if (values[*next] == kOpen) return std::nullopt;
            stack.push_back(*next);
          }
          continue;
        }
        stack.pop_back();
        if (values[id] != kOpen) continue;
        ir::Values operands;
        for (const Id operand : needed) operands.push_back(values[operand]);
        values[id] = is_kept ? copy_into(builder, graph_.node(id), operands) : operands[0];
        if (goals && !is_kept) goals->push_back({id, needed[0]});
      }
      results.push_back(values[graph_.input_ids[result]]);
    }
    return builder.finish_like(graph_.input, results);
  }

  Derivation derive(const Replacements& replacements, bool zero_signs_show) && {
    std::vector<Goal> goals;
    Derivation derivation{.output = apply(replacements, &goals).value()};
    const std::vector<bool> show = ir::zero_signs_show(graph_.input, zero_signs_show);
    for (Goal& goal : goals) {
      graph_.nodes.merge(goal.from, goal.to, replacements.at(goal.from));
      goal.use = Goal::use_of(show[graph_.origin(goal.from)]);
    }
    collect_steps(graph_, std::move(goals), derivation);
    return derivation;
  }

 private:
  const Id& right(egraph::Reason reason) const {
    return graph_.journal.parts[graph_.journal.entries[reason].right].node;
  }

  TensorGraph graph_;
  Id input_nodes_;
};

/// `first`, and then a derivation that starts from its output.
Derivation followed_by(Derivation first, const Derivation& second) {
  ir::Builder places = builder_for(first.places);
  ir::Values arguments(first.places.argument_count());
  std::iota(arguments.begin(), arguments.end(), 0);
  const ir::Values earlier = places.call(first.places, arguments);
  return {second.output, ir::join(std::move(first.steps), second.steps),
          places.finish(ir::join(earlier, places.call(second.places, arguments)))};
}

}  // namespace

GreedyResult rewrite_greedily(const ir::Program& program, std::span<const Rewrite> rewrites,
                              const std::function<double(const ir::Program&)>& cost,
                              const GreedyOptions& options) {
  const Stopwatch stopwatch;
  const SaturationLimits& limits = options.limits;
  GreedyResult result{{.output = program, .places = builder_for(program).finish({})}};
  Derivation& whole = result.derivation;
  egraph::Statistics& statistics = result.statistics;
  const auto has_time = [&] {
    if (limits.interrupted && limits.interrupted()) throw Interrupted();
    statistics.seconds = stopwatch.seconds();
    if (statistics.seconds < limits.seconds) return true;
    statistics.stop_reason = egraph::StopReason::TimeLimit;
    return false;
  };

  std::pair best(cost(program), program.size());
  while (has_time()) {
    const auto new_pass = [&, start = whole.output] {
      return Pass(start, rewrites, options.bans, limits.interrupted);
    };
    Pass pass = new_pass();
    const auto with_its_checks = [&](const Replacements& trial) {
      return with_checks(program,
                         followed_by(whole, new_pass().derive(trial, options.zero_signs_show)));
    };
    Replacements kept;
    for (Replacements& trial : pass.proposals()) {
      if (!has_time()) break;
      const size_t size = trial.size() + kept.size();
      trial.insert(kept.begin(), kept.end());
      if (trial.size() < size) continue;  // An earlier match took that node.
      const std::optional<ir::Program> rewritten = pass.apply(trial);
      if (!rewritten || *rewritten == whole.output) continue;
      std::pair score(cost(*rewritten), rewritten->size());
      const bool has_checks =
          pass.has_premise(trial) || std::ranges::any_of(whole.steps, &ir::Step::has_premise);
      // Checks only add to the cost, and take long to place.
      if (score < best && has_checks && options.checks_premises) {
        score.first = cost(with_its_checks(trial));
      }
      if (score >= best) continue;
      best = score;
      kept = std::move(trial);
      whole.output = *rewritten;
    }
    if (kept.empty()) break;

    whole = followed_by(std::move(whole), std::move(pass).derive(kept, options.zero_signs_show));
    statistics.iterations.push_back({whole.output.size(), whole.output.size()});
  }
  statistics.nodes = statistics.classes = whole.output.size();
  return result;
}

}  // namespace isoform::rules
