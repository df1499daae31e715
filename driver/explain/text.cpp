#include "driver/explain/explain.h"

#include "driver/report.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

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

std::string source_line(const Location* location) {
  if (!location) return "";
  return location->origin.empty() ? location->place : location->origin;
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

std::string explain_text(const Outcome& outcome) {
  const Optimized& optimized = outcome.optimized;
  std::string text = optimized.steps.empty() ? "No rewrite was used.\n" : "";
  for (size_t k = 0; k < optimized.steps.size(); ++k) {
    text += step_text(k + 1, optimized.steps[k], optimized.proofs[k].trusted, outcome);
  }
  if (!optimized.left_out.empty()) text += "\nLeft out, as unproved or unsafe here:\n";
  for (size_t k = 0; k < optimized.left_out.size(); ++k) {
    text += step_text(k + 1, optimized.left_out[k], {}, outcome);
  }
  for (const std::string& sentence : why_not_sentences(outcome)) text += "\n" + sentence + "\n";
  return fmt::format("{}\n{}\n{}\n", text, saving_sentence(outcome), stop_sentence(outcome));
}

}  // namespace isoform::driver
