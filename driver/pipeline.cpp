#include "driver/pipeline.h"

#include <algorithm>

#include "driver/arrays.h"
#include "driver/cache.h"
#include "driver/calibration/calibration.h"
#include "driver/report.h"
#include "ir/builder.h"
#include "rules/dsl/rewrites.h"
#include "runtime/cpu_quota.h"
#include "support/error.h"
#include "support/file.h"
#include "support/stopwatch.h"
#include "support/task.h"
#include "verify/prove.h"

namespace isoform {
namespace driver {
namespace {

constexpr int kMaxThreads = 1024;

void announce(const Options& options, std::string_view stage) {
  stop_if_interrupted();
  if (options.progress) options.progress(stage);
}

/// Adds a user's rule if the prover allows it.
void admit(rules::Rule rule, const Options& options, OptimizeOptions& to, Outcome& outcome) {
  announce(options, "proving " + rule.name);
  const verify::RuleProof proof = verify::prove(rule);
  if (proof.verdict == ir::Verdict::Refuted) {
    throw CheckFailed(fmt::format("{}: error: rule '{}' is wrong\n{}",
                                  rule.source->place(rule.offset), rule.name, proof.detail));
  }
  if (proof.verdict == ir::Verdict::Unknown) {
    if (!options.allow_unproved_rules) {
      throw CheckFailed(fmt::format(
          "{}: error: rule '{}' could not be proved: {}\n"
          "note: --allow-unproved-rules (allow_unproved_rules in the libraries) takes it anyway",
          rule.source->place(rule.offset), rule.name, proof.detail));
    }
    to.unproved_rules.push_back(rule.name);
  }
  const verify::RuleAccuracy accuracy = verify::test_accuracy(rule);
  rule.is_one_way |= accuracy.backwards != verify::Accuracy::Passed;
  outcome.user_rules.push_back({rule.name, proof.verdict, proof.scope, accuracy.forwards});
  to.rules.push_back(std::move(rule));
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

Outcome saturate_and_extract(const ir::Program& input, const Options& options,
                             const extract::Pricing& pricing, const Extras& extras) {
  Outcome outcome{.pricing = pricing,
                  .was_optimized = options.optimize,
                  .ops_before = input.size() - input.argument_count()};
  if (!options.optimize) {
    outcome.optimized.program = input;
    outcome.optimized.cost_before = outcome.optimized.cost_after = extract::predict(input, pricing);
    return outcome;
  }

  OptimizeOptions how{
      .pricing = pricing,
      .disabled_rules = options.disabled_rules,
      .banned_steps = extras.banned_steps,
      .limits = saturation_limits(options),
      .method =
          options.extraction == Extraction::Exact ? extract::Method::Exact : extract::Method::Fast,
      .greedy = options.greedy,
      .dump_egraph = extras.dump_egraph,
  };
  if (options.progress) {
    how.progress = [&](std::string_view stage, int64_t done, int64_t total) {
      options.progress(total > 1 ? fmt::format("{} {}/{}", stage, done, total)
                                 : std::string(stage));
    };
  }
  const Stopwatch proving;
  for (const RuleFile& file : options.rules) {
    for (rules::Rule& rule : rules::parse_rules(Source(file.name, file.text))) {
      admit(std::move(rule), options, how, outcome);
    }
  }
  if (!options.rules.empty()) outcome.prove_seconds = proving.seconds();
  outcome.optimized = optimize(input, how);
  return outcome;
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

}  // namespace

ir::Target host_for(const Options& options) {
  if (options.threads < 0) fail("the number of threads must be positive, not {}", options.threads);
  ir::Target target = codegen::host_target();
  const int available = runtime::available_threads();
  target.threads = options.threads == 0 ? available : std::min(options.threads, kMaxThreads);
  return target;
}

extract::Pricing kernel_pricing(const Options& options, const ir::Target& target) {
  return {extract::Audience::OwnKernels, target, options.numerics, rates_for(target),
          !options.assume_in_range};
}

extract::Pricing portable_pricing(const Options& options) {
  const ir::Target typical;  // Not this machine, so that every machine prints the same text.
  return {extract::Audience::OtherCompiler, typical, options.numerics,
          codegen::default_rates(typical), !options.assume_in_range};
}

Outcome rewrite(const ir::Program& input, const Options& options, const extract::Pricing& pricing,
                const Extras& extras) {
  return Task::run(options.interrupted, [&] {
    Outcome outcome = saturate_and_extract(input, options, pricing, extras);
    if (extras.decompose_pack) decompose_packs(outcome);
    return outcome;
  });
}

KernelImage generate(Outcome& outcome, const Options& options, codegen::CompileOptions how) {
  return Task::run(options.interrupted, [&] {
    announce(options, "generate code");
    const ir::Program& program = outcome.optimized.program;
    const Stopwatch compiling;
    how.numerics = options.numerics;
    how.rates = &outcome.pricing.rates;
    codegen::Compiled compiled = codegen::compile(program, outcome.pricing.target, how);
    outcome.compile_seconds = compiling.seconds();
    outcome.kernels = compiled.kernels;
    outcome.workspace_bytes = compiled.workspace_bytes;
    return KernelImage{arguments_of(program), results_of(program), report_json(outcome),
                       std::move(compiled), program.assertions()};
  });
}

}  // namespace driver

std::string_view version() { return ISOFORM_VERSION; }

RuleFile RuleFile::read(const std::filesystem::path& path) {
  return {path.string(), read_file(path)};
}

Optimized optimize(const Program& program, const Options& options) {
  return Task::run([&] {
    driver::Outcome outcome =
        driver::rewrite(program.ir(), options, driver::portable_pricing(options));
    std::string report = driver::report_json(outcome);
    return Optimized{Program(ir::make_body(std::move(outcome.optimized.program))),
                     std::move(report)};
  });
}

Kernel compile(const Program& program, const Options& options) {
  using namespace driver;
  return Task::run([&] {
    const extract::Pricing pricing = kernel_pricing(options, host_for(options));
    const std::string key = options.cache ? cache_key(program.ir(), options, pricing) : "";
    if (auto cached = options.cache ? find_cached(key) : std::nullopt) {
      cached->report = marked_cached(cached->report);
      return make_kernel(std::move(*cached));
    }
    Outcome outcome = rewrite(program.ir(), options, pricing);
    KernelImage image = generate(outcome, options);
    if (options.cache) store_cached(key, image);
    return make_kernel(std::move(image));
  });
}

}  // namespace isoform
