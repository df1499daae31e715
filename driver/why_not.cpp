#include "driver/why_not.h"

#include <algorithm>

#include "driver/wording.h"
#include "extract/tensor/choices.h"
#include "rules/dsl/misses.h"
#include "support/error.h"

namespace isoform::driver {
namespace {

using Cause = RuleFate::Cause;

std::string at(const Location* location) {
  return location ? "at " + source_line(location) + ", " : "";
}

RuleFate after_firing(const std::string& rule, const rules::Trace& trace, const Search& search) {
  const ir::Alternatives& alternatives = search.saturation.alternatives();
  const ir::Choice bases[] = {search.chosen, extract::input_choice(alternatives)};
  const double chosen = search.price(search.chosen);
  RuleFate fate{rule, Cause::Price, "it matched only in forms that lost on price themselves"};
  for (const rules::Trace::Form& form : trace.forms) {
    if (form.empty()) continue;
    const std::string place = at(alternatives.classes[form.back().first].nodes[0].location.get());
    for (const ir::Choice& base : bases) {
      const std::optional<ir::Choice> choice =
          extract::choice_with(alternatives, search.pricing, base, form);
      if (!choice) continue;
      if (*choice == search.chosen) {
        return {rule, Cause::Redundant,
                place + "the result has its right side, which was reached another way"};
      }
      const double price = search.price(*choice), loss = price - chosen;
      if (fate.loss && *fate.loss <= loss) continue;
      const bool is_own = search.pricing.own_price != nullptr;
      fate.loss = loss;
      fate.reason =
          loss > 0
              ? fmt::format("{}it lost on price: with it the program costs {}, which is {} more",
                            place, price_text(price, is_own), price_text(loss, is_own))
          : loss == 0
              ? place + "it ties on price, and the simpler derivation wins a tie"
              : fmt::format(
                    "{}it would save {}, which the fast extractor missed; try the exact one", place,
                    price_text(-loss, is_own));
    }
  }
  return fate;
}

}  // namespace

std::string_view name(Cause cause) {
  constexpr std::string_view kNames[] = {"excluded",  "no_match", "guard",    "budget",
                                         "redundant", "price",    "left_out", "used"};
  return kNames[static_cast<int>(cause)];
}

void record_fate(std::vector<RuleFate>& fates, RuleFate fate) {
  const auto known = std::ranges::find(fates, fate.rule, &RuleFate::rule);
  if (known == fates.end()) return fates.push_back(std::move(fate));
  if (std::pair(fate.cause, fate.progress) > std::pair(known->cause, known->progress))
    *known = std::move(fate);
}

void lose_on_price(std::vector<RuleFate>& fates, const std::string& reason) {
  for (RuleFate& fate : fates) {
    if (fate.cause == Cause::Used) fate = {fate.rule, Cause::Price, reason};
  }
}

RuleFate diagnose(const rules::Rule& rule, const Search& search) {
  using egraph::StopReason;
  const rules::Trace trace = search.saturation.trace(rule.name);
  if (!trace.forms.empty()) return after_firing(rule.name, trace, search);

  const egraph::Statistics& statistics = search.saturation.statistics();
  const auto line = std::ranges::find(statistics.rules, rule.name, &egraph::RuleStatistics::name);
  if (line != statistics.rules.end() && line->skipped > 0) {
    return {rule.name, Cause::Budget,
            fmt::format("{} of its {} matches were passed over, where the budget of nodes had run "
                        "out; raise the node limit",
                        line->skipped, line->matches)};
  }
  const rules::Trace::Miss miss = trace.furthest_miss
                                      ? *trace.furthest_miss
                                      : rules::nearest_miss(rule, search.saturation.alternatives());
  const std::string reason = at(miss.location.get()) + miss.reason;
  if (statistics.stop_reason != StopReason::Saturated &&
      statistics.stop_reason != StopReason::GrowthLimit) {
    return {rule.name, Cause::Budget,
            fmt::format("the search stopped early ({}); so far, {}", name(statistics.stop_reason),
                        reason)};
  }
  constexpr int kOpsOfAnyRule = 10'000;
  if (trace.furthest_miss && miss.progress > rules::kOtherDetail)
    return {rule.name, Cause::Guard, reason, {}, miss.progress};
  return {rule.name,
          Cause::NoMatch,
          "no match: " + reason,
          {},
          miss.progress + (trace.furthest_miss ? kOpsOfAnyRule : 0)};
}

}  // namespace isoform::driver
