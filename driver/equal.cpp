// Tests two programs on plain data, tries to prove them equal, and only then tries special data.

#include <algorithm>
#include <cmath>

#include "driver/arrays.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "driver/signature.h"
#include "ir/rebuild.h"
#include "support/error.h"
#include "support/task.h"
#include "support/text.h"
#include "verify/counterexample.h"
#include "verify/programs/pairs.h"
#include "verify/programs/sweep.h"
#include "verify/programs/tester.h"

namespace isoform {
namespace driver {
namespace {

constexpr int64_t kWorkOfATest = 100'000'000;
constexpr double kSecondsToWaste = 20;

void add_once(std::vector<std::string>& list, const std::string& entry) {
  if (std::ranges::count(list, entry) == 0) list.push_back(entry);
}

std::string types_text(const std::vector<Parameter>& parameters) {
  return "(" + joined(parameters, ", ", [](const Parameter& p) { return p.type.str(); }) + ")";
}

/// Merges the values of two programs by one means after another, until their results are the same.
class EqualityProof {
 public:
  EqualityProof(const ir::Program& first, const ir::Program& second, const Options& options)
      : options_(options),
        pairs_(verify::paired(first, second)),
        evidence_{options.limits.seconds.value_or(kSecondsToWaste)} {
    for (const ir::Assertion& assertion : ir::join(first.assertions(), second.assertions())) {
      add_once(premises_, "this assertion does not fail: " + assertion.message);
    }
    sweep(pairs_);
    if (!is_complete()) sweep_if_changed(verify::unrolled(pairs_));
    if (!is_complete() && options.optimize) sweep_if_changed(rewritten());
  }

  bool is_complete() const { return !verify::first_open_result(pairs_); }
  const std::vector<verify::Hint>& hints() const { return evidence_.hints; }

  Equivalence proved() const {
    std::vector<std::string> trusted = verify::names(evidence_.trusted);
    for (const std::string& fact : trusted_by_steps_) add_once(trusted, fact);
    return {Verdict::Proved, evidence_.numerics, premises_, trusted};
  }

  std::string obstacle() const {
    const size_t result = *verify::first_open_result(pairs_);
    const ir::Values& results = pairs_.results();
    const bool is_opaque =
        ir::any_node(pairs_, [](const ir::Node& node) { return node.op->has(ir::kOpaque); });
    return fmt::format("found no proof{} for result {}, that\n  {}\nequals\n  {}{}",
                       evidence_.seconds_to_waste > 0 ? "" : " within the time limit", result,
                       verify::spell(pairs_, results[result]),
                       verify::spell(pairs_, results[results.size() / 2 + result]),
                       is_opaque
                           ? "\na long loop, a sort, a scatter or a fold is proved equal only "
                             "to one of its kind on the same operands"
                           : "");
  }

 private:
  void sweep(const ir::Program& pairs) {
    if (options_.progress) options_.progress("prove");
    pairs_ = verify::sweep(pairs, options_.numerics, evidence_);
  }

  void sweep_if_changed(const ir::Program& pairs) {
    if (pairs != pairs_) sweep(pairs);
  }

  /// The cheapest form of both shares whatever the e-graph knows to be equal.
  ir::Program rewritten() {
    Options trusting = options_;
    trusting.assume_in_range = true;
    trusting.cost = nullptr;
    const Outcome outcome = rewrite(pairs_, trusting, portable_pricing(trusting));
    const Optimized& optimized = outcome.optimized;
    const auto is_proved = [](const ir::Step& step) { return step.verdict == Verdict::Proved; };
    if (!std::ranges::all_of(optimized.steps, is_proved)) return pairs_;
    if (!optimized.moves.empty()) trusted_by_steps_.emplace_back("moves across loops");
    for (size_t k = 0; k < optimized.steps.size(); ++k) {
      const ir::Step& step = optimized.steps[k];
      evidence_.numerics = std::max(evidence_.numerics, step.numerics);
      trusted_by_steps_ = ir::join(std::move(trusted_by_steps_), optimized.proofs[k].trusted);
      // Stability bears on accuracy alone, which is tested afterwards.
      if (!step.has_range_premise()) continue;
      add_once(premises_, fmt::format("{}, in {} (by the rule '{}')", joined(range_premises(step)),
                                      claim_side(step.claim, 0), step.rule));
    }
    return ir::expanded(optimized.program);
  }

  const Options& options_;
  ir::Program pairs_;
  verify::Evidence evidence_;
  std::vector<std::string> premises_, trusted_by_steps_;
};

Equivalence refuted_by(const verify::Difference& found, Numerics numerics) {
  return {.verdict = Verdict::Refuted,
          .numerics = numerics,
          .detail = fmt::format("at {} of result {} the first program gives {} and the second {}",
                                ir::str(found.index), found.result, found.first.str(),
                                found.second.str()),
          .inputs = to_public(found.arguments)};
}

void note_lost_digits(const verify::LostDigits& loss, Equivalence& proof) {
  const std::string_view worse = loss.is_first ? "first" : "second",
                         better = loss.is_first ? "second" : "first";
  proof.inputs = to_public(loss.arguments);
  proof.loses_digits =
      std::isinf(loss.error)
          ? fmt::format("the {} program overflows where the {} does not", worse, better)
          : fmt::format(
                "the {} program is off by {:.2g} of its largest result, where the {} is "
                "off by {:.2g}",
                worse, loss.error, better, loss.other_error);
}

Equivalence compare_programs(const ir::Program& first, const ir::Program& second,
                             const Options& options) {
  if (first.argument_types() != second.argument_types() ||
      first.boundary().complex_arguments != second.boundary().complex_arguments) {
    fail("the first program takes {} and the second {}", types_text(arguments_of(first)),
         types_text(arguments_of(second)));
  }
  const std::string gives[] = {types_text(results_of(first)), types_text(results_of(second))};
  if (gives[0] != gives[1]) {
    return {
        .verdict = Verdict::Refuted,
        .numerics = options.numerics,
        .detail = fmt::format("the first program gives {} and the second {}", gives[0], gives[1]),
        .inputs = to_public(verify::TestData({&first}).plain(verify::TestData::kWhole))};
  }
  if (first == second) return EqualityProof(first, second, options).proved();

  if (options.progress) options.progress("test");
  verify::Tester tester(first, second, kWorkOfATest);
  std::optional<verify::Difference> found = tester.on_plain_data(Numerics::Relaxed);
  if (found) return refuted_by(*found, options.numerics);

  const EqualityProof proof(first, second, options);
  if (options.progress) options.progress("test");
  if (proof.is_complete()) {
    Equivalence result = proof.proved();
    if (result.numerics == Numerics::Strict) return result;
    if (const auto loss = tester.find_lost_digits()) note_lost_digits(*loss, result);
    return result;
  }
  if (options.numerics == Numerics::Strict) found = tester.on_plain_data(Numerics::Strict);
  if (!found) found = tester.on_special_data(options.numerics, proof.hints());
  if (found) return refuted_by(*found, options.numerics);
  return {.numerics = options.numerics,
          .detail = fmt::format("they agree in {} trials, but isoform {}", tester.trials(),
                                proof.obstacle())};
}

}  // namespace
}  // namespace driver

std::string Equivalence::str() const {
  std::string text(driver::verdict_name(verdict));
  if (verdict != Verdict::Proved) return text + ": " + detail;
  text += numerics == Numerics::Strict ? ": strict, so with the same bits"
                                       : ": relaxed, so as real numbers";
  if (!trusted.empty()) text += " (trusts " + joined(trusted) + ")";
  for (const std::string& premise : premises) text += "\nassuming " + premise;
  return loses_digits.empty() ? text : text + "\nbut on some data " + loses_digits;
}

Equivalence equal(const Program& first, const Program& second, const Options& options) {
  for (const Program* program : {&first, &second})
    driver::require_fixed_sizes(program->ir(), "comparing programs");
  return Task::run(options.interrupted, [&] {
    std::vector<RuleProof> proofs;  // A wrong option or rule is an error whatever the programs are.
    driver::choose_rewrites(
        driver::search_options(options, driver::portable_pricing(options), proofs));
    Equivalence found = driver::compare_programs(first.ir(), second.ir(), options);
    for (int k = 0; k < std::min<int>(found.inputs.size(), first.ir().argument_count()); ++k)
      found.inputs[k] = driver::as_declared(driver::to_ir(found.inputs[k]),
                                            ir::declared_argument(first.ir(), k).element);
    return found;
  });
}

}  // namespace isoform
