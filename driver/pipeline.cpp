#include "driver/pipeline.h"

#include <algorithm>

#include "codegen/plan/estimate.h"
#include "codegen/plan/planner.h"
#include "driver/algorithms/algorithms.h"
#include "driver/arrays.h"
#include "driver/cache.h"
#include "driver/calibration/calibration.h"
#include "driver/layout/layouts.h"
#include "driver/own_price.h"
#include "driver/proved_plan.h"
#include "driver/report.h"
#include "driver/rule_proofs.h"
#include "ir/builder.h"
#include "ir/donations.h"
#include "rules/dsl/rewrites.h"
#include "runtime/cpu_quota.h"
#include "runtime/workspace.h"
#include "support/error.h"
#include "support/file.h"
#include "support/stopwatch.h"
#include "support/task.h"

namespace isoform {
namespace driver {
namespace {

constexpr int kMaxThreads = 1024;

void announce(const Options& options, std::string_view stage) {
  stop_if_interrupted();
  if (options.progress) options.progress(stage);
}

/// Adds a user's rule if the prover allows it.
RuleProof admit(rules::Rule rule, const Options& options, OptimizeOptions& to) {
  RuleProof proof = examine_once(rule, options);
  if (proof.verdict == Verdict::Refuted) {
    throw CheckFailed(fmt::format("{}: error: rule '{}' is wrong\n{}",
                                  rule.source->place(rule.offset), rule.name, proof.detail));
  }
  if (proof.verdict == Verdict::Unknown) {
    if (!options.allow_unproved_rules) {
      throw CheckFailed(fmt::format(
          "{}: error: rule '{}' could not be proved: {}\n"
          "note: --allow-unproved-rules (allow_unproved_rules in the libraries) takes it anyway",
          rule.source->place(rule.offset), rule.name, proof.detail));
    }
    to.unproved_rules.push_back(rule.name);
  }
  rule.is_one_way |= rule.numerics == Numerics::Relaxed && proof.backward_accuracy != "passed";
  to.watched_rules.push_back(rule.name);
  to.rules.push_back(std::move(rule));
  return proof;
}

rules::SaturationLimits saturation_limits(const Options& options) {
  rules::SaturationLimits limits{.interrupted = is_interrupted};
  limits.nodes = options.limits.nodes;
  limits.matches = options.limits.matches.value_or(limits.matches);
  limits.iterations = options.limits.iterations.value_or(limits.iterations);
  limits.seconds = options.limits.seconds.value_or(limits.seconds);
  if (limits.nodes.value_or(1) <= 0 || limits.matches <= 0 || limits.iterations <= 0 ||
      !(limits.seconds > 0)) {
    fail("a saturation limit must be positive");
  }
  return limits;
}

}  // namespace

OptimizeOptions search_options(const Options& options, const extract::Pricing& pricing,
                               std::vector<RuleProof>& proofs) {
  OptimizeOptions how{
      .pricing = pricing,
      .disabled_rules = options.disabled_rules,
      .watched_rules = options.why,
      .limits = saturation_limits(options),
      .method =
          options.extraction == Extraction::Exact ? extract::Method::Exact : extract::Method::Fast,
      .greedy = options.greedy,
  };
  if (options.progress) {
    how.progress = [&](std::string_view stage, int64_t done, int64_t total) {
      options.progress(total > 1 ? fmt::format("{} {}/{}", stage, done, total)
                                 : std::string(stage));
    };
  }
  for (const RuleFile& file : options.rules) {
    for (rules::Rule& rule : rules::parse_rules(Source(file.name, file.text))) {
      proofs.push_back(admit(std::move(rule), options, how));
    }
  }
  return how;
}

void add_search(Outcome& whole, const Outcome& part) {
  Optimized& all = whole.optimized;
  const Optimized& one = part.optimized;
  all.steps = ir::join(std::move(all.steps), one.steps);
  all.proofs = ir::join(std::move(all.proofs), one.proofs);
  all.moves = ir::join(std::move(all.moves), one.moves);
  all.left_out = ir::join(std::move(all.left_out), one.left_out);
  for (const RuleFate& fate : one.fates) record_fate(all.fates, fate);
  all.seconds.saturate += one.seconds.saturate;
  all.seconds.extract += one.seconds.extract;
  all.seconds.validate += one.seconds.validate;
  whole.prove_seconds += part.prove_seconds;
}

void discard_result(Outcome& outcome) {
  Optimized& optimized = outcome.optimized;
  optimized.steps.clear();
  optimized.proofs.clear();
  optimized.moves.clear();
  optimized.cost_after = optimized.cost_before;
  lose_on_price(optimized.fates, "the program with it costs no less, once it is printed");
}

void decompose_packs(Outcome& outcome) {
  Optimized& optimized = outcome.optimized;
  rules::Derivation derivation = rules::decompose_packs(optimized.program);
  for (ir::Step& step : derivation.steps) {
    const verify::Proof& proof = optimized.proofs.emplace_back(verify::validate(step));
    step.verdict = proof.verdict;
    if (step.verdict != ir::Verdict::Proved) {
      throw CheckFailed(fmt::format("a step by '{}' was not proved: {}", step.rule, proof.detail));
    }
    optimized.steps.push_back(step);
  }
  rules::replay(optimized.program, derivation);
  optimized.program = std::move(derivation.output);
  optimized.cost_after = extract::predict(optimized.program, outcome.pricing);
}

ir::Target host_for(const Options& options) {
  if (options.threads < 0) fail("the number of threads must be positive, not {}", options.threads);
  ir::Target target = codegen::host_target();
  const int available = runtime::available_threads();
  target.threads = options.threads == 0 ? available : std::min(options.threads, kMaxThreads);
  return target;
}

ir::Target target_of(const Machine& machine, const Options& options) {
  const ir::Target host = host_for(options);
  if (machine.triple.empty() && machine.cpu.empty()) return host;
  ir::Target target = codegen::target_for(machine.triple, machine.cpu);
  target.threads = host.threads;
  return target;
}

extract::Pricing kernel_pricing(const Options& options, const ir::Target& target) {
  ir::Target calibrated = target;
  calibrated.rates = rates_for(target);
  return with_layouts({extract::Audience::OwnKernels, calibrated, options.numerics,
                       !options.assume_in_range, own_price(options)});
}

extract::Pricing portable_pricing(const Options& options) {
  ir::Target typical;             // Not this machine, so that every machine prints the same text.
  typical.rates.l3_bytes = 40e9;  // Between the servers of either vendor.
  const auto audience =
      options.dialect == Dialect::Linalg ? extract::Audience::Linalg : extract::Audience::StableHlo;
  return {audience, typical, options.numerics, !options.assume_in_range, own_price(options)};
}

Outcome rewrite(const ir::Program& input, const Options& options, const extract::Pricing& pricing,
                const Extras& extras) {
  return Task::run(options.interrupted, [&] {
    Outcome outcome{.pricing = pricing,
                    .was_optimized = options.optimize,
                    .ops_before = input.size() - input.argument_count()};
    const Stopwatch proving;
    OptimizeOptions how = options.optimize ? search_options(options, pricing, outcome.user_rules)
                                           : OptimizeOptions{pricing};
    if (options.optimize && !options.rules.empty()) outcome.prove_seconds = proving.seconds();
    how.banned_steps = extras.banned_steps;
    how.dump_egraph = extras.dump_egraph;
    if (pricing.audience == extract::Audience::OwnKernels) {
      OptimizeOptions lasting = how;
      lasting.progress = {};
      const auto layouts = std::make_shared<Layouts>(std::move(lasting));
      outcome.pricing = how.pricing = with_layouts(pricing, layouts);
      how.lay_out = std::bind_front(&Layouts::apply, layouts);
    }
    ir::Moves moves;
    const ir::Program chosen = pricing.audience == extract::Audience::OwnKernels
                                   ? with_best_algorithms(input, pricing, moves)
                                   : input;
    outcome.optimized = options.optimize ? optimize(chosen, how) : as_written(chosen, how);
    outcome.optimized.moves = ir::join(std::move(moves), outcome.optimized.moves);
    return outcome;
  });
}

codegen::Plan plan_kernels(Outcome& outcome, const Options& options) {
  return Task::run(options.interrupted, [&] {
    announce(options, "plan and prove the loops");
    const ir::Program program = ir::as_called(outcome.optimized.program);
    const ir::Target& target = outcome.pricing.target;
    const Stopwatch planning;
    codegen::Plan first = codegen::make_plan(program, target, options.numerics);
    outcome.compile_seconds = planning.seconds();
    auto [plan, proof, fault] = prove_or_replace(std::move(first), program, options.numerics);
    outcome.plan_proof_seconds = planning.seconds() - outcome.compile_seconds;
    if (options.require_proved_kernels && proof.verdict != ir::Verdict::Proved) {
      throw CheckFailed(fmt::format("a kernel could not be proved: {}", proof.reason));
    }
    const codegen::Estimate predicted = codegen::estimate(plan, target.rates);
    outcome.kernels.clear();
    for (size_t k = 0; k < plan.kernels.size(); ++k) {
      outcome.kernels.push_back({plan.kernels[k].name, predicted.kernels[k], proof.kernels[k]});
    }
    if (!fault.empty()) outcome.plan_faults = {fault};
    outcome.workspace_bytes = plan.call.workspace_bytes;
    for (const codegen::Port& result : plan.results)
      outcome.results_in_place.push_back(result.is_in_place);
    return std::move(plan);
  });
}

KernelImage generate(Outcome& outcome, const Options& options) {
  return generate(plan_kernels(outcome, options), outcome, options);
}

KernelImage generate(const codegen::Plan& plan, Outcome& outcome, const Options& options,
                     codegen::CompileOptions how) {
  return Task::run(options.interrupted, [&] {
    announce(options, "generate code");
    const ir::Program& program = outcome.optimized.program;
    const Stopwatch compiling;
    how.numerics = options.numerics;
    how.assertions = program.assertions().size();
    codegen::Compiled compiled = codegen::compile(plan, program.visible_result_count(), how);
    outcome.compile_seconds += compiling.seconds();
    return KernelImage{Signature::of(program), report_json(outcome), std::move(compiled),
                       program.assertions()};
  });
}

}  // namespace driver

std::string_view version() { return ISOFORM_VERSION; }

RuleFile RuleFile::read(const std::filesystem::path& path) {
  return {path.string(), read_file(path)};
}

Kernel compile(const Program& program, const Options& options) {
  using namespace driver;
  return Task::run([&] {
    const extract::Pricing pricing = kernel_pricing(options, host_for(options));
    const ir::Program input = ir::with_appends_in_place(program.ir());
    const bool uses_cache = options.cache && !options.cost;  // No key can name a function.
    const std::string key = uses_cache ? cache_key(input, options, pricing) : "";
    if (auto cached = uses_cache ? find_cached(key) : std::nullopt) {
      cached->report = marked_cached(cached->report);
      return make_kernel(std::move(*cached));
    }
    KernelImage image = [&] {
      Outcome outcome = rewrite(input, options, pricing);
      return generate(outcome, options);
    }();
    runtime::trim_heap_beside(image.compiled.constants.size());
    if (uses_cache) store_cached(key, image);
    return make_kernel(std::move(image));
  });
}

}  // namespace isoform
