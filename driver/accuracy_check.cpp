#include "driver/accuracy_check.h"

#include <algorithm>

#include "driver/explain/explain.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "ir/assertions.h"
#include "support/error.h"
#include "verify/accuracy/error.h"

namespace isoform::driver {
namespace {

using Deviations = std::vector<verify::Deviation>;

/// Each try compiles the program again.
constexpr size_t kMostStepsTried = 16;

class Inquiry {
 public:
  Inquiry(const ir::Program& program, Options options, std::span<const ir::Tensor> arguments)
      : program_(program),
        options_(std::move(options)),
        arguments_(arguments),
        truths_(verify::true_results(program, arguments)) {
    Options as_written = options_;
    as_written.optimize = false;
    written_ = deviations_of(rewritten(as_written));
  }

  const Deviations& written() const { return written_; }

  Deviations deviations(std::span<const ir::Tensor> results) const {
    Deviations all(program_.visible_result_count());
    for (size_t k = 0; k < all.size(); ++k) all[k].add(results[k], truths_[k]);
    return all;
  }

  /// The first result that is far worse than the written program's.
  std::optional<size_t> loser(const Deviations& all) const {
    for (size_t k = 0; k < all.size(); ++k) {
      if (all[k].is_far_above(written_[k])) return k;
    }
    return std::nullopt;
  }

  /// Takes rules away, the most suspect first, until the loss goes.
  std::string blame() {
    for (Outcome outcome = rewritten(options_);;) {
      const std::vector<ir::Step>& steps = outcome.optimized.steps;
      const auto sums = [](const ir::Node& n) { return n.is_contraction() || n.is(ir::kReduce); };
      const auto suspicion = [&](const ir::Step& step) {
        return std::tuple(step.numerics == Numerics::Relaxed,
                          accuracy_of(step, outcome) != "passed", step.has_premise(),
                          std::ranges::any_of(step.claim.nodes(), sums));
      };
      if (steps.empty()) return "no step is to blame";
      const std::string rule = std::ranges::max(steps, {}, suspicion).rule;
      Options without = options_;
      without.disabled_rules.push_back(rule);
      Outcome next = rewritten(without);
      if (!loser(deviations_of(next))) return guilty_step(outcome, rule);
      options_ = std::move(without);
      outcome = std::move(next);
    }
  }

 private:
  Outcome rewritten(const Options& options, const Extras& extras = {}) const {
    return rewrite(program_, options, kernel_pricing(options, host_for(options)), extras);
  }

  Deviations deviations_of(Outcome outcome) const {
    const codegen::Executable code(generate(outcome, options_).compiled);
    const std::vector<ir::Type> types = ir::with_status(program_).result_types();
    std::vector<ir::Tensor> results(types.begin(), types.end());
    std::vector<const void*> in;
    std::vector<void*> out;
    for (const ir::Tensor& argument : arguments_) in.push_back(argument.data());
    for (ir::Tensor& result : results) out.push_back(result.data());
    code.run(in.data(), out.data());
    return deviations(results);
  }

  /// The step of `rule` without which the loss goes, or else its first.
  std::string guilty_step(const Outcome& outcome, const std::string& rule) const {
    std::vector<ir::Step> steps = outcome.optimized.steps;
    std::erase_if(steps, [&](const ir::Step& step) { return step.rule != rule; });
    steps.resize(std::min(steps.size(), kMostStepsTried));
    const auto is_guilty = [&](const ir::Step& step) {
      return steps.size() == 1 ||
             !loser(deviations_of(rewritten(options_, {.banned_steps = {step}})));
    };
    const auto found = std::ranges::find_if(steps, is_guilty);
    const ir::Step& step = found == steps.end() ? steps.front() : *found;
    const std::string line = source_line(step.location.get());
    std::string text = fmt::format("the guilty step is by '{}'{}{}:\n     {}\n  => {}", rule,
                                   line.empty() ? "" : " at ", line, claim_side(step.claim, 0),
                                   claim_side(step.claim, 1));
    for (const std::string& remark : remarks_on(step, outcome)) text += "\n     " + remark;
    return text;
  }

  const ir::Program& program_;
  Options options_;
  std::span<const ir::Tensor> arguments_;
  std::vector<ir::Tensor> truths_;
  Deviations written_;
};

double largest(const Deviations& all) {
  double error = 0;
  for (const verify::Deviation& one : all) error = std::max(error, one.relative());
  return error;
}

}  // namespace

AccuracyCheck check_accuracy(const ir::Program& program, const Options& options,
                             std::span<const ir::Tensor> arguments,
                             std::span<const ir::Tensor> results) {
  Inquiry inquiry(program, options, arguments);
  const Deviations compiled = inquiry.deviations(results);
  AccuracyCheck check{largest(compiled), largest(inquiry.written())};
  if (const std::optional<size_t> k = inquiry.loser(compiled)) {
    check.loss =
        fmt::format("out{} is off by {:.2g}, and as written by {:.2g}; {}", *k,
                    compiled[*k].relative(), inquiry.written()[*k].relative(), inquiry.blame());
  }
  return check;
}

}  // namespace isoform::driver
