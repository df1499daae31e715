#include "driver/optimize.h"

#include <algorithm>
#include <optional>

#include "driver/bodies.h"
#include "driver/wording.h"
#include "extract/tensor/blend.h"
#include "extract/tensor/choices.h"
#include "ir/builder.h"
#include "ir/rebuild.h"
#include "ir/segment_sums.h"
#include "rules/dsl/rewrites.h"
#include "rules/graph/greedy.h"
#include "rules/premises/checks.h"
#include "rules/premises/pins.h"
#include "rules/seeds/seeds.h"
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

std::vector<const rules::Rule*> rules_among(const OptimizeOptions& options,
                                            std::span<const std::string> names) {
  std::vector<const rules::Rule*> found;
  for (const std::span<const rules::Rule> list : {std::span(options.rules), rules::library()}) {
    for (const rules::Rule& rule : list) {
      // A user's rule may have the name of a built-in one, and then it is the one that is meant.
      const bool is_new = std::ranges::count(found, rule.name, &rules::Rule::name) == 0;
      if (rule.is_among(names) && is_new) found.push_back(&rule);
    }
  }
  return found;
}

void announce(const OptimizeOptions& options, std::string_view stage, int64_t done, int64_t total) {
  if (options.limits.interrupted && options.limits.interrupted()) throw Interrupted();
  if (options.progress) options.progress(stage, done, total);
}

/// Adds the time until the end of its scope to a total.
struct Lap {
  ~Lap() { total += stopwatch.seconds(); }
  double& total;
  Stopwatch stopwatch;
};

bool is_over_scalars(const ir::Program& program) {
  return std::ranges::all_of(program.nodes(), [](const ir::Node& node) {
    return node.operands.empty() || (node.op->has(ir::kElementwise) && node.type.rank() == 0);
  });
}

/// As a network does whose channels come first. Its layers can hand on their own order instead.
bool convolves_transposes(const ir::Program& program) {
  return std::ranges::any_of(program.nodes(), [&](const ir::Node& node) {
    return (node.is(ir::kConvolution) && program[node.operands[0]].is(ir::kTranspose)) ||
           std::ranges::any_of(node.bodies(),
                               [](const ir::Body& body) { return convolves_transposes(*body); });
  });
}

/// Those that the searches themselves cannot tell.
void record_last_fates(const OptimizeOptions& options, Optimized& result) {
  using enum RuleFate::Cause;
  for (const rules::Rule* rule : watched_rules(options)) {
    const std::string_view exclusion = rules::why_excluded(selection_of(options), *rule);
    if (exclusion.empty() && rule->is_storage) {
      record_fate(
          result.fates,
          {rule->name, NoMatch, "no match: no contraction has operands to lay out", {}, -1});
    }
    record_fate(
        result.fates,
        {rule->name, Excluded,
         std::string(exclusion.empty() ? "the greedy search keeps no record of why" : exclusion)});
    const auto left_out = std::ranges::find(result.left_out, rule->name, &ir::Step::rule);
    if (left_out != result.left_out.end()) {
      record_fate(
          result.fates,
          {rule->name, LeftOut, fmt::format("its step was left out: {}", why_left_out(*left_out))});
    }
    if (std::ranges::count(result.steps, rule->name, &ir::Step::rule) > 0)
      record_fate(result.fates, {rule->name, Used});
  }
}

struct OptimizedBody {
  ir::Attributes written;  ///< Unlike programs, these differ if their precisions do.
  ir::Surroundings around;
  ir::Body optimized;
};

struct Priced {
  ir::Program program;
  double seconds;
};

class Optimizer {
 public:
  explicit Optimizer(const OptimizeOptions& options)
      : options_(options),
        pricing_(options.pricing),
        rewrites_(choose_rewrites(options)),
        watched_(watched_rules(options)),
        bans_{options.banned_steps, options.disabled_rules} {
    pricing_.target.threads = 1;  // Or the form, and with it the last bits, would follow them.
  }

  Optimized run(const ir::Program& input) && {
    result_.cost_before = result_.cost_after = predict(input);
    result_.program = optimize(input, {});
    if (result_.program != input) result_.cost_after = predict(result_.program);
    // A branch that is taken apart can cost more than it did, if no rule then helps.
    if (result_.cost_after > result_.cost_before) {
      take_back({});
      result_.program = input;
      result_.cost_after = result_.cost_before;
    }
    if (options_.pricing.target.threads > 1) price_with_threads(input);
    if (pricing_.audience == extract::Audience::OwnKernels)
      result_.program = ir::expanded(result_.program);
    return std::move(result_);
  }

 private:
  void price_with_threads(const ir::Program& input) {
    const Lap lap{result_.seconds.extract};
    result_.cost_before = result_.cost_after = extract::predict(input, options_.pricing);
    if (result_.program == input) return;
    result_.cost_after = extract::predict(result_.program, options_.pricing);
  }

  ir::Program optimize(const ir::Program& program, const ir::Surroundings& around) {
    ir::Program unpinned =
        with_better_bodies(ir::with_known_branches(program, result_.moves), around);
    const ir::Program input = rules::with_pins(ir::with_segment_sums(unpinned));
    for (int tries = 0;; ++tries) {
      std::optional<rules::Derivation> derivation =
          options_.greedy ? search_greedily(input, around) : search(input, around);
      if (derivation && !validate(input, around, *derivation, tries)) continue;
      ir::Program output =
          derivation ? rules::without_pins(checked(input, *derivation)) : std::move(unpinned);
      result_.searches.push_back({input, around, runs_, std::move(derivation)});
      return output;
    }
  }

  ir::Program checked(const ir::Program& input, const rules::Derivation& derivation) const {
    return ir::without_segment_sums(pricing_.checks_premises ? rules::with_checks(input, derivation)
                                                             : derivation.output);
  }

  std::optional<rules::Derivation> search(const ir::Program& input,
                                          const ir::Surroundings& around) {
    const rules::Saturation saturation = saturate(input, around);
    if (!around.is_body) record(saturation);
    const std::optional<ir::Choice> choice = choose(input, around, saturation);
    std::optional<rules::Derivation> derivation;
    if (choice) {
      const Lap lap{result_.seconds.validate};
      derivation = saturation.derive(*choice);
    }
    if (watched_.empty()) return derivation;

    const ir::Choice chosen = choice ? *choice : extract::input_choice(saturation.alternatives());
    const Search search{saturation, pricing_, chosen, [&](const ir::Choice& other) {
                          return predict(candidate(input, saturation, other), around);
                        }};
    for (const rules::Rule* rule : watched_) {
      const bool is_used =
          derivation && std::ranges::count(derivation->steps, rule->name, &ir::Step::rule) > 0;
      if (!is_used && !rule->is_storage &&
          rules::why_excluded(selection_of(options_), *rule).empty())
        record_fate(result_.fates, diagnose(*rule, search));
    }
    return derivation;
  }

  /// The chosen program as it would run.
  ir::Program candidate(const ir::Program& input, const rules::Saturation& saturation,
                        const ir::Choice& choice) const {
    return saturation.has_premises() ? checked(input, saturation.derive(choice))
                                     : saturation.program(choice);
  }

  std::optional<rules::Derivation> search_greedily(const ir::Program& input,
                                                   const ir::Surroundings& around) {
    if (around.is_over_scalars) return std::nullopt;
    const auto cost = [&](const ir::Program& candidate) { return predict(candidate); };
    rules::GreedyResult found = rules::rewrite_greedily(
        input, rewrites_, cost,
        {options_.limits, bans_, around.zero_signs_show, pricing_.checks_premises});
    if (!around.is_body) result_.saturation = std::move(found.statistics);
    return std::move(found.derivation);
  }

  /// A body that is faster alone can be slower in its loop, so the whole is priced again.
  ir::Program with_better_bodies(ir::Program program, const ir::Surroundings& around) {
    if (std::ranges::none_of(program.nodes(), has_searched_bodies)) return program;
    const Mark start{result_.steps.size(), result_.moves.size(), result_.searches.size(),
                     bodies_.size()};
    ir::Program changed = with_optimized_bodies(
        program, around, pricing_, std::bind_front(&Optimizer::optimize_body, this), result_.moves);
    if (changed == program) return program;
    const double saving = predict(program, around) - predict(changed, around);
    if (saving > 0 || (saving == 0 && result_.steps.size() > start.steps)) return changed;
    take_back(start);
    return program;
  }

  ir::Body optimize_body(const ir::Body& body, const ir::Surroundings& around) {
    const ir::Attributes written({ir::Bodies{body}});
    for (const OptimizedBody& known : bodies_) {
      if (known.written == written && known.around == around) return known.optimized;
    }
    const double outer_runs = std::exchange(runs_, runs_ * static_cast<double>(around.turns));
    ir::Body optimized = ir::make_body(optimize(*body, around));
    runs_ = outer_runs;
    bodies_.push_back({written, around, optimized});
    return optimized;
  }

  /// How much had been recorded at some point.
  struct Mark {
    size_t steps = 0, moves = 0, searches = 0, bodies = 0;
  };

  void take_back(const Mark& since) {
    for (const rules::Rule* rule : watched_) {
      const std::span<const ir::Step> steps = std::span(result_.steps).subspan(since.steps);
      if (std::ranges::count(steps, rule->name, &ir::Step::rule) == 0) continue;
      record_fate(result_.fates, {rule->name, RuleFate::Cause::Price,
                                  "a body is faster with it alone, but not in its place"});
    }
    result_.steps.resize(since.steps);
    result_.proofs.resize(since.steps);
    result_.moves.resize(since.moves);
    result_.searches.resize(since.searches);
    bodies_.resize(since.bodies);
  }

  rules::Saturation saturate(const ir::Program& input, const ir::Surroundings& around) {
    announce(options_, "saturate", 0, 1);
    const Lap lap{result_.seconds.saturate};
    return rules::saturate(input, rewrites_, options_.limits, bans_,
                           !options_.pricing.checks_premises, around);
  }

  void record(const rules::Saturation& saturation) {
    result_.saturation = saturation.statistics();
    if (!options_.dump_egraph) return;
    const extract::NamedGraph graph = describe(saturation.alternatives(), pricing_);
    result_.egraph_json = extract::to_json(graph);
    result_.egraph_graphviz = extract::to_graphviz(graph);
  }

  /// Nothing, unless a choice is predicted to be faster than the input.
  std::optional<ir::Choice> choose(const ir::Program& input, const ir::Surroundings& around,
                                   const rules::Saturation& saturation) {
    announce(options_, "extract", 0, 1);
    double least = predict(input, around);
    const Lap lap{result_.seconds.extract};
    const extract::Options search{.method = options_.method,

                                  .interrupted = options_.limits.interrupted};
    bool has_improved = false;
    const auto is_better = [&](const ir::Choice& choice) {
      const ir::Program program = candidate(input, saturation, choice);
      if (program == input || (around.is_over_scalars && !is_over_scalars(program))) return false;
      const double seconds = price(program, around);
      const bool is_shorter = !has_improved && program.size() < input.size();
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
    if (pricing_.audience != extract::Audience::StableHlo || saturation.has_premises()) {
      choices.push_back(unchanged);
      const int trials = kOpsPlannedInBlending / std::max(input.size(), 1);
      best = extract::blend(alternatives, std::move(best), choices, trials, is_better);
    }
    return has_improved ? std::optional(std::move(best)) : std::nullopt;
  }

  /// Says whether all the steps hold, and bans those that could not be proved or are misused.
  bool validate(const ir::Program& input, const ir::Surroundings& around,
                rules::Derivation& derivation, int tries) {
    const Lap lap{result_.seconds.validate};
    const std::vector<ir::Step> failed = admit_steps(input, around, derivation, options_, result_);
    for (const ir::Step& step : failed) {
      bans_.steps.push_back(step);
      if (tries >= kTriesWithoutSteps) bans_.rules.push_back(step.rule);
    }
    return failed.empty();
  }

  double predict(const ir::Program& program, const ir::Surroundings& around = {}) {
    const Lap lap{result_.seconds.extract};
    return price(program, around);
  }

  /// The input and the best program are each asked about twice, and a price takes a whole plan.
  double price(const ir::Program& program, const ir::Surroundings& around) {
    if (around.is_body) return price_in(around, program, pricing_);
    const auto known = std::ranges::find(priced_, program, &Priced::program);
    if (known != priced_.end()) return known->seconds;
    const double seconds = price_in(around, program, pricing_);
    if (priced_.empty() || seconds < priced_.back().seconds) {
      priced_.resize(std::min<size_t>(priced_.size(), 1));
      priced_.push_back({program, seconds});
    }
    return seconds;
  }

  const OptimizeOptions& options_;
  extract::Pricing pricing_;  ///< For the search.
  const std::vector<rules::Rewrite> rewrites_;
  const std::vector<const rules::Rule*> watched_;
  rules::Bans bans_;
  std::vector<OptimizedBody> bodies_;  ///< Equal ones are optimized once.
  double runs_ = 1;                    ///< How often a call runs the program that is searched.
  std::vector<Priced> priced_;         ///< The first program, and the cheapest since.
  Optimized result_;
};

}  // namespace

rules::RuleSelection selection_of(const OptimizeOptions& options) {
  return {.numerics = options.pricing.numerics,
          .with_layout = options.pricing.audience == extract::Audience::OwnKernels,
          .disabled = options.disabled_rules,
          .watched = options.watched_rules,
          .moved = options.only_transposes ? &ir::kTranspose : nullptr};
}

std::vector<const rules::Rule*> watched_rules(const OptimizeOptions& options) {
  return rules_among(options, options.watched_rules);
}

std::vector<ir::Step> admit_steps(const ir::Program& input, const ir::Surroundings& around,
                                  rules::Derivation& derivation, const OptimizeOptions& options,
                                  Optimized& result) {
  std::vector<verify::Proof> proofs;
  std::vector<ir::Step> failed;
  for (ir::Step& step : derivation.steps) {
    announce(options, "validate", std::ssize(proofs), std::ssize(derivation.steps));
    const verify::Proof& proof = proofs.emplace_back(verify::validate(step));
    step.verdict = proof.verdict;
    if (step.verdict == ir::Verdict::Refuted) {
      const std::string place = step.location ? " at " + step.location->place : "";
      throw CheckFailed(
          fmt::format("the rule '{}' is wrong{}: {}", step.rule, place, proof.detail));
    }
    const bool is_unproved =
        step.verdict == ir::Verdict::Unknown && !has(options.unproved_rules, step.rule);
    if (is_unproved || !rules::misuse_of(step).empty()) failed.push_back(step);
  }
  std::ranges::copy(failed, std::back_inserter(result.left_out));
  if (!failed.empty()) return failed;

  rules::replay(input, derivation, around);
  std::ranges::copy(derivation.steps, std::back_inserter(result.steps));
  std::ranges::move(proofs, std::back_inserter(result.proofs));
  return failed;
}

std::vector<rules::Rewrite> choose_rewrites(const OptimizeOptions& options) {
  const auto is_rule = [&](const std::string& name) {
    return !rules_among(options, {&name, 1}).empty();
  };
  std::vector<rules::Rewrite> seeds = rules::seeds();
  for (const std::string& name : options.disabled_rules) {
    const bool is_seed = std::ranges::count(rules::seeds(), name, &rules::Rewrite::name) > 0;
    if (name != rules::kFoldRule && name != rules::kIndexMapRule && !is_seed && !is_rule(name)) {
      fail("cannot disable '{}': no rule has that name", name);
    }
  }
  for (const std::string& name : options.watched_rules) {
    if (!is_rule(name)) fail("cannot tell why '{}' was not used: no rule has that name", name);
  }
  const ir::Target& target = options.pricing.target;
  std::erase_if(seeds, [&](const rules::Rewrite& seed) {
    return options.only_transposes || seed.numerics > options.pricing.numerics ||
           has(options.disabled_rules, seed.name);
  });
  return ir::join(ir::join(std::move(seeds),
                           rules::make_rewrites(rules::library(), selection_of(options), target)),
                  rules::make_rewrites(options.rules, selection_of(options), target));
}

Optimized as_written(const ir::Program& input, const OptimizeOptions& options) {
  Optimized laid{.program = input};
  if (options.lay_out && convolves_transposes(input)) {
    OptimizeOptions moving = options;
    moving.only_transposes = true;
    moving.disabled_rules = {std::string(rules::kFoldRule)};
    laid = Optimizer(moving).run(input);
  } else {
    laid.cost_after = extract::predict(input, options.pricing);
  }
  if (options.lay_out) options.lay_out(laid);
  return {.program = std::move(laid.program),
          .default_layout = std::move(laid.steps),
          .cost_before = laid.cost_after,
          .cost_after = laid.cost_after};
}

Optimized optimize(const ir::Program& input, const OptimizeOptions& options) {
  Optimized result = Optimizer(options).run(input);
  if (options.lay_out) options.lay_out(result);
  record_last_fates(options, result);
  return result;
}

}  // namespace isoform::driver
