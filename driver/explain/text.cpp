#include "driver/explain/explain.h"

#include "driver/explain/answer.h"
#include "driver/explain/plan.h"
#include "driver/report.h"
#include "ir/donations.h"
#include "support/error.h"
#include "support/task.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

constexpr size_t kMostListed = 8;

std::string step_text(size_t number, const ir::Step& step, const std::vector<std::string>& trusted,
                      const Outcome& outcome) {
  std::string verdict(verdict_name(step.verdict));
  if (step.numerics == Numerics::Relaxed) verdict += ", relaxed";
  if (!trusted.empty()) verdict += "; trusts " + joined(trusted);
  const std::string line = source_line(step.location.get());
  std::string text = fmt::format("{:>4}. {}{}{} ({})\n         {}\n      => {}\n", number,
                                 step.rule, line.empty() ? "" : " at ", line, verdict,
                                 claim_side(step.claim, 0), claim_side(step.claim, 1));
  for (const std::string& remark : remarks_on(step, outcome)) text += "         " + remark + "\n";
  return text;
}

std::string answer_text(const Outcome& outcome) {
  const Answer answer =
      answer_of(outcome, fused_regions(outcome.optimized.program, outcome.pricing));
  std::string text = saving_sentence(outcome) + "\n";
  for (const Change& change : answer.changes) {
    text += fmt::format("\n{}\n       {}\n    => {}\n    {}\n", headline_of(change, outcome),
                        change.before, change.after, footnote_of(change));
  }
  if (!answer.notes.empty()) text += "\n" + joined(answer.notes, "\n") + "\n";
  if (answer.kernel_seconds > 0) text += "\nWhere the time goes now\n";
  for (const KernelGroup& group : answer.kernels) {
    text += fmt::format("  {:3.0f}%  {:>8}  {}{} {}{}{}\n",
                        100 * group.seconds / answer.kernel_seconds, duration_text(group.seconds),
                        group.count > 1 ? fmt::format("{} x ", group.count) : "", group.name,
                        group.detail, group.source.empty() ? "" : " at ", group.source);
  }
  return text;
}

std::string steps_text(const Outcome& outcome, bool lists_all) {
  const Optimized& optimized = outcome.optimized;
  if (optimized.steps.empty()) return "No rewrite was used.\n";
  std::string text =
      fmt::format("{} of {} steps proved",
                  std::ranges::count(optimized.steps, ir::Verdict::Proved, &ir::Step::verdict),
                  optimized.steps.size());
  if (!lists_all && optimized.steps.size() > kMostListed) return text + "; --steps lists them.\n";
  text += ":\n";
  for (size_t k = 0; k < optimized.steps.size(); ++k) {
    text += step_text(k + 1, optimized.steps[k], optimized.proofs[k].trusted, outcome);
  }
  return text;
}

}  // namespace

std::vector<std::string> remarks_on(const ir::Step& step, const Outcome& outcome) {
  std::vector<std::string> remarks;
  if (const std::string assumed = assumed_text(step, outcome); !assumed.empty()) {
    remarks.push_back("given: " + assumed);
  }
  if (step.runs_backwards)
    remarks.emplace_back(step.runs_forwards ? "used both ways" : "used backwards");
  if (accuracy_of(step, outcome) == "failed") {
    remarks.emplace_back("its rule failed the test of accuracy: `isoform prove` shows where");
  }
  if (const std::string_view misuse = rules::misuse_of(step); !misuse.empty()) {
    remarks.emplace_back(misuse);
  }
  return remarks;
}

std::string saving_sentence(const Outcome& outcome) {
  const double before = outcome.optimized.cost_before, after = outcome.optimized.cost_after;
  if (outcome.pricing.own_price) {
    return fmt::format("The program costs {} instead of {}.", price_text(after, true),
                       price_text(before, true));
  }
  if (after >= before || after <= 0) {
    return fmt::format("A call is predicted to take {}, and no saving.", duration_text(after));
  }
  return fmt::format("A call is predicted to take {} instead of {}: a saving of {} ({:.2f}x).",
                     duration_text(after), duration_text(before), duration_text(before - after),
                     before / after);
}

std::vector<std::string> why_not_sentences(const Outcome& outcome) {
  std::vector<std::string> sentences;
  for (const RuleFate& fate : outcome.optimized.fates) {
    if (fate.cause == RuleFate::Cause::Used) continue;
    sentences.push_back(fmt::format("'{}' was not used: {}.", fate.rule, fate.reason));
  }
  return sentences;
}

std::string stop_sentence(const Outcome& outcome) {
  if (!outcome.was_optimized) return "No rule was applied.";
  const egraph::Statistics& statistics = outcome.optimized.saturation;
  const bool complete = statistics.stop_reason == egraph::StopReason::Saturated;
  return fmt::format(
      "Saturation stopped after {} iterations, at {} nodes in {} classes, because {} ({}).",
      statistics.iterations.size(), statistics.nodes, statistics.classes,
      complete ? "no rule had anything to add"
               : "a budget ran out; this is the best program so far",
      name(statistics.stop_reason));
}

std::string explain_text(const Outcome& outcome, bool lists_all_steps) {
  const Optimized& optimized = outcome.optimized;
  std::string text = answer_text(outcome) + "\n" + steps_text(outcome, lists_all_steps);
  const size_t left_out = optimized.left_out.size();
  if (left_out > 0) text += fmt::format("Left out, as unproved or unsafe here: {}\n", left_out);
  for (size_t k = 0; k < left_out && (lists_all_steps || left_out <= kMostListed); ++k) {
    text += step_text(k + 1, optimized.left_out[k], {}, outcome);
  }
  text += joined(kernel_proof_sentences(outcome), "\n") + "\n";
  for (const std::string& sentence : why_not_sentences(outcome)) text += "\n" + sentence + "\n";
  return text + stop_sentence(outcome) + "\n";
}

}  // namespace isoform::driver

std::string isoform::explain(const Program& program, const Options& options) {
  using namespace driver;
  return Task::run(options.interrupted, [&] {
    Outcome outcome = rewrite(ir::with_appends_in_place(program.ir()), options,
                              kernel_pricing(options, host_for(options)));
    plan_kernels(outcome, options);
    return explain_text(outcome);
  });
}
