#include "driver/optimize.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "extract/tensor/blend.h"
#include "extract/tensor/choices.h"
#include "ir/builder.h"
#include "rules/dsl/rewrites.h"
#include "rules/graph/greedy.h"
#include "rules/premises/checks.h"
#include "rules/premises/pins.h"
#include "support/error.h"
#include "support/stopwatch.h"

namespace isoform::driver {
namespace {

/// After this many tries that needed a step which was left out, the step's whole rule is left out.
constexpr int kTriesWithoutSteps = 2;
/// Each trial plans the whole program, so a larger one gets fewer.
constexpr int kOpsPlannedInBlending = 2000;

bool has(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<rules::Rewrite> choose_rewrites(const OptimizeOptions& options) {
  for (const std::string& name : options.disabled_rules) {
    const auto is_named = [&](const rules::Rule& r) {
      return r.name == name || r.identity() == name;
    };
    if (name != rules::kFoldRule && name != rules::kIndexMapRule &&
        std::ranges::none_of(rules::library(), is_named) &&
        std::ranges::none_of(options.rules, is_named)) {
      fail("cannot disable '{}': no rule has that name", name);
    }
  }
  const extract::Pricing& pricing = options.pricing;
  const rules::RuleSelection selection{
      .numerics = pricing.numerics,
      .with_layout = pricing.audience == extract::Audience::OwnKernels,
      .disabled = options.disabled_rules};
  return ir::join(rules::make_rewrites(rules::library(), selection, pricing.target),
                  rules::make_rewrites(options.rules, selection, pricing.target));
}

/// Adds the time until the end of its scope to a total.
struct Lap {
  ~Lap() { total += stopwatch.seconds(); }
  double& total;
  Stopwatch stopwatch;
};

class Optimizer {
 public:
  explicit Optimizer(const OptimizeOptions& options)
      : options_(options),
        pricing_(options.pricing),
        rewrites_(choose_rewrites(options)),
        bans_{options.banned_steps, options.disabled_rules} {
    pricing_.target.threads = 1;  // Or the form, and with it the last bits, would follow them.
  }

  Optimized run(const ir::Program& input) && {
    result_.cost_before = result_.cost_after = predict(input);
    result_.program = optimize(input, /*is_outermost=*/true);
    if (!result_.steps.empty()) result_.cost_after = predict(result_.program);
    // A body that is faster alone can be slower in its loop.
    if (result_.cost_after > result_.cost_before) {
      result_.program = input;
      result_.cost_after = result_.cost_before;
      result_.steps.clear();
      result_.proofs.clear();
    }
    if (options_.pricing.target.threads > 1) price_with_threads(input);
    return std::move(result_);
  }

 private:
  void price_with_threads(const ir::Program& input) {
    const Lap lap{result_.seconds.extract};
    result_.cost_before = result_.cost_after = extract::predict(input, options_.pricing);
    if (result_.steps.empty()) return;
    result_.cost_after = extract::predict(result_.program, options_.pricing);
  }

  ir::Program optimize(const ir::Program& program, bool is_outermost) {
    ir::Program unpinned = with_optimized_bodies(program);
    const ir::Program input = rules::with_pins(unpinned);
    for (int tries = 0;; ++tries) {
      std::optional<rules::Derivation> derivation =
          options_.greedy ? search_greedily(input, is_outermost) : search(input, is_outermost);
      if (!derivation) return unpinned;
      if (validate(input, *derivation, tries))
        return rules::without_pins(checked(input, *derivation));
    }
  }

  ir::Program checked(const ir::Program& input, const rules::Derivation& derivation) const {
    return pricing_.checks_premises ? rules::with_checks(input, derivation) : derivation.output;
  }

  std::optional<rules::Derivation> search(const ir::Program& input, bool is_outermost) {
    const rules::Saturation saturation = saturate(input);
    if (is_outermost) record(saturation);
    const std::optional<ir::Choice> choice = choose(input, saturation);
    if (!choice) return std::nullopt;
    const Lap lap{result_.seconds.validate};
    return saturation.derive(*choice, !is_outermost);
  }

  std::optional<rules::Derivation> search_greedily(const ir::Program& input, bool is_outermost) {
    const auto cost = [&](const ir::Program& candidate) { return predict(candidate); };
    rules::GreedyResult found = rules::rewrite_greedily(
        input, rewrites_, cost, {options_.limits, bans_, !is_outermost, pricing_.checks_premises});
    if (is_outermost) result_.saturation = std::move(found.statistics);
    return std::move(found.derivation);
  }

  ir::Program with_optimized_bodies(const ir::Program& program) {
    const auto has_bodies = [](const ir::Node& n) { return n.is(ir::kWhile) || n.is(ir::kCase); };
    if (std::ranges::none_of(program.nodes(), has_bodies)) return program;
    return ir::rebuilt(program, [&](ir::Builder& b, ir::Value v, ir::Values operands) {
      ir::Node node = program[v];
      if (has_bodies(node)) {
        ir::Bodies bodies;
        for (const ir::Body& body : node.bodies()) bodies.push_back(optimize_body(body));
        node.attrs = ir::Attributes({std::move(bodies)});
      }
      return b.copy(node, std::move(operands));
    });
  }

  ir::Body optimize_body(const ir::Body& body) {
    if (const auto known = bodies_.find(body); known != bodies_.end()) return known->second;
    return bodies_[body] = ir::make_body(optimize(*body, /*is_outermost=*/false));
  }

  rules::Saturation saturate(const ir::Program& input) {
    announce("saturate", 0, 1);
    const Lap lap{result_.seconds.saturate};
    return rules::saturate(input, rewrites_, options_.limits, bans_,
                           !options_.pricing.checks_premises);
  }

  void record(const rules::Saturation& saturation) {
    result_.saturation = saturation.statistics();
    if (!options_.dump_egraph) return;
    const extract::NamedGraph graph = describe(saturation.alternatives(), pricing_);
    result_.egraph_json = extract::to_json(graph);
    result_.egraph_graphviz = extract::to_graphviz(graph);
  }

  /// Nothing, unless a choice is predicted to be faster than the input.
  std::optional<ir::Choice> choose(const ir::Program& input, const rules::Saturation& saturation) {
    announce("extract", 0, 1);
    double least = predict(input);
    const Lap lap{result_.seconds.extract};
    const extract::Options search{.method = options_.method,
                                  .time_limit = options_.exact_seconds,
                                  .interrupted = options_.limits.interrupted};
    bool has_improved = false;
    const auto is_better = [&](const ir::Choice& choice) {
      ir::Program candidate = saturation.program(choice);
      if (candidate == input) return false;
      if (saturation.has_premises()) candidate = checked(input, saturation.derive(choice));
      const double seconds = extract::predict(candidate, pricing_);
      const bool is_shorter = !has_improved && candidate.size() < input.size();
      if (!(seconds < least || (seconds == least && is_shorter))) return false;
      least = seconds;
      return has_improved = true;
    };

    const ir::Alternatives& alternatives = saturation.alternatives();
    std::vector<ir::Choice> choices = promising_choices(alternatives, pricing_, search);
    ir::Choice best = extract::input_choice(alternatives);
    const ir::Choice unchanged = best;
    for (const ir::Choice& choice : choices) {
      if (is_better(choice)) best = choice;
    }
    if (pricing_.audience == extract::Audience::OwnKernels) {
      choices.push_back(unchanged);
      const int trials = kOpsPlannedInBlending / std::max(input.size(), 1);
      best = extract::blend(alternatives, std::move(best), choices, trials, is_better);
    }
    return has_improved ? std::optional(std::move(best)) : std::nullopt;
  }

  /// Says whether all the steps hold, and bans those that could not be proved or are misused.
  bool validate(const ir::Program& input, rules::Derivation& derivation, int tries) {
    const Lap lap{result_.seconds.validate};
    std::vector<verify::Proof> proofs;
    const size_t left_out = result_.left_out.size();
    for (ir::Step& step : derivation.steps) {
      announce("validate", std::ssize(proofs), std::ssize(derivation.steps));
      const verify::Proof& proof = proofs.emplace_back(verify::validate(step));
      step.verdict = proof.verdict;
      if (step.verdict == ir::Verdict::Refuted) refuse(step, proof);
      const bool is_unproved =
          step.verdict == ir::Verdict::Unknown && !has(options_.unproved_rules, step.rule);
      if (is_unproved || !rules::misuse_of(step).empty()) {
        result_.left_out.push_back(step);
        bans_.steps.push_back(step);
        if (tries >= kTriesWithoutSteps) bans_.rules.push_back(step.rule);
      }
    }
    if (result_.left_out.size() > left_out) return false;

    rules::replay(input, derivation);
    std::ranges::copy(derivation.steps, std::back_inserter(result_.steps));
    std::ranges::move(proofs, std::back_inserter(result_.proofs));
    return true;
  }

  [[noreturn]] static void refuse(const ir::Step& step, const verify::Proof& proof) {
    const std::string place = step.location ? " at " + step.location->place : "";
    throw CheckFailed(fmt::format("the rule '{}' is wrong{}: {}", step.rule, place, proof.detail));
  }

  double predict(const ir::Program& program) {
    const Lap lap{result_.seconds.extract};
    return extract::predict(program, pricing_);
  }

  void announce(std::string_view stage, int64_t done, int64_t total) const {
    if (options_.limits.interrupted && options_.limits.interrupted()) throw Interrupted();
    if (options_.progress) options_.progress(stage, done, total);
  }

  const OptimizeOptions& options_;
  extract::Pricing pricing_;  ///< For the search.
  const std::vector<rules::Rewrite> rewrites_;
  rules::Bans bans_;
  std::unordered_map<ir::Body, ir::Body> bodies_;
  Optimized result_;
};

}  // namespace

Optimized optimize(const ir::Program& input, const OptimizeOptions& options) {
  return Optimizer(options).run(input);
}

}  // namespace isoform::driver
