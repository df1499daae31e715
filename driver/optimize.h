#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "driver/why_not.h"
#include "extract/extract.h"
#include "extract/tensor/pricing.h"
#include "ir/control/passes.h"
#include "ir/surroundings.h"
#include "rules/dsl/rewrites.h"
#include "rules/dsl/rule.h"
#include "rules/graph/saturate.h"
#include "verify/validate.h"

namespace isoform::driver {

struct Optimized;

struct OptimizeOptions {
  /// The audience, target and numerics. Layout rules serve only our own kernels. The
  /// target's threads bear on the costs that are reported, and never on the search.
  extract::Pricing pricing;
  /// Added to the built-in rules. Proving them for all shapes is up to the caller.
  std::vector<rules::Rule> rules;
  /// A name that no rule has is an Error.
  std::vector<std::string> disabled_rules;
  /// Those whose fates are wanted. Likewise.
  std::vector<std::string> watched_rules;
  /// Rules whose steps are kept even if their verdict is Unknown.
  std::vector<std::string> unproved_rules;
  /// Not made, wherever they would be.
  std::vector<ir::Step> banned_steps;
  /// Its `interrupted` is polled by every stage.
  rules::SaturationLimits limits;
  extract::Method method = extract::Method::Fast;
  /// Uses the baseline of rules/graph/greedy.h in place of saturation and extraction.
  bool greedy = false;
  /// Only moves transposes, which decides the order of axes in memory.
  bool only_transposes = false;
  /// Keeps the saturated e-graph of the outermost program.
  bool dump_egraph = false;
  /// Told "saturate", "extract" or "validate", and how much of that stage is done.
  std::function<void(std::string_view stage, int64_t done, int64_t total)> progress;
  /// If set, the last round: see driver/layout/layouts.h.
  std::function<void(Optimized&)> lay_out;
};

/// One program or body that was searched.
struct Searched {
  ir::Program input;
  ir::Surroundings around;
  double runs = 1;                              ///< In a call.
  std::optional<rules::Derivation> derivation;  ///< If anything was found.
};

struct Optimized {
  ir::Program program;
  /// Each with its verdict: those in the bodies of loops and branches, then the program's own.
  std::vector<ir::Step> steps;
  std::vector<verify::Proof> proofs;     ///< One for each step.
  std::vector<ir::Step> default_layout;  ///< The steps of a program that was not to be rewritten.
  std::vector<ir::Step> left_out;        ///< Steps that could not be proved or would be misused.
  ir::Moves moves;                       ///< Of work, across the walls of loops and branches.
  std::vector<Searched> searches;
  std::vector<RuleFate> fates;  ///< Of the watched rules.
  double cost_before = 0;       ///< Predicted seconds a call.
  double cost_after = 0;
  egraph::Statistics saturation;  ///< Of the outermost program.
  struct {
    double saturate = 0, extract = 0, validate = 0;
  } seconds;
  std::string egraph_json, egraph_graphviz;
};

rules::RuleSelection selection_of(const OptimizeOptions& options);
std::vector<const rules::Rule*> watched_rules(const OptimizeOptions& options);

/// Proves and replays a derivation, and adds its steps to the result. If some could not be proved
/// or are misused, it adds those as left out instead, and returns them.
std::vector<ir::Step> admit_steps(const ir::Program& input, const ir::Surroundings& around,
                                  rules::Derivation& derivation, const OptimizeOptions& options,
                                  Optimized& result);

/// The built-in rules and the user's, as far as the options admit them.
std::vector<rules::Rewrite> choose_rewrites(const OptimizeOptions& options);

/// The input, with only its layout chosen.
Optimized as_written(const ir::Program& input, const OptimizeOptions& options);

/// The cheapest program found that is proved equal to the input, with the checks of its
/// premises. A refuted step is a CheckFailed
/// that names its rule.
Optimized optimize(const ir::Program& input, const OptimizeOptions& options);

}  // namespace isoform::driver
