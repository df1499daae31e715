#include "driver/explain/answer.h"

#include <algorithm>
#include <map>

#include "driver/explain/explain.h"
#include "driver/report.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

constexpr size_t kMostShown = 5;

std::vector<KernelGroup> slowest_kernels(const ir::Program& program,
                                         const std::vector<FusedRegion>& regions) {
  std::map<std::pair<std::string, std::string>, KernelGroup> alike;
  for (const FusedRegion& region : regions) {
    const auto count = [&](const std::string& name, const std::string& detail, double seconds) {
      KernelGroup& group = alike[{name, detail}];
      if (group.count++ == 0)
        group = {name, detail, source_of_costliest(program, region.ops), 0, 1};
      group.seconds += seconds;
    };
    for (const auto& [name, seconds] : region.inner) count(name, "in a " + region.name, seconds);
    if (region.inner.empty()) {
      count(region.name, region.ops.empty() ? "" : program[region.ops.back()].type.str(),
            region.seconds);
    }
  }
  std::vector<KernelGroup> groups;
  for (auto& [key, group] : alike) groups.push_back(std::move(group));
  std::ranges::stable_sort(groups, std::greater(), &KernelGroup::seconds);
  groups.resize(std::min(groups.size(), kMostShown));
  return groups;
}

std::vector<std::string> move_sentences(const ir::Moves& moves) {
  std::map<std::string, std::vector<std::string>> places;
  for (const ir::Move& move : moves) places[move.what].push_back(source_line(move.location.get()));
  std::vector<std::string> sentences;
  for (const auto& [what, lines] : places) {
    sentences.push_back(
        fmt::format("Also, {}{}{}{}.", what, lines[0].empty() ? "" : ", at ", lines[0],
                    lines.size() > 1 ? fmt::format(" and {} more", lines.size() - 1) : ""));
  }
  return sentences;
}

}  // namespace

Answer answer_of(const Outcome& outcome, const std::vector<FusedRegion>& regions) {
  constexpr double kLeastShare = 0.02;  // Of the largest saving.
  Answer answer{.notes = move_sentences(outcome.optimized.moves),
                .kernels = slowest_kernels(outcome.optimized.program, regions)};
  for (const FusedRegion& region : regions) answer.kernel_seconds += region.seconds;
  int others = 0;
  for (Change& change : changes_of(outcome)) {
    const double least = answer.changes.empty() ? 0 : kLeastShare * answer.changes[0].saving;
    if (change.saving > least && answer.changes.size() < kMostShown) {
      answer.changes.push_back(std::move(change));
    } else {
      others += change.places;
    }
  }
  if (others > 0) {
    answer.notes.push_back(
        fmt::format("{} smaller {} not shown.", others, others == 1 ? "change is" : "changes are"));
  }
  if (outcome.pricing.checks_premises &&
      std::ranges::any_of(outcome.optimized.steps, &ir::Step::has_premise)) {
    answer.notes.emplace_back(
        "Each call also checks the premises of some steps, which only the total counts.");
  }
  return answer;
}

std::string headline_of(const Change& change, const Outcome& outcome) {
  return fmt::format("Saves {}{}{}{}",
                     price_text(change.saving, outcome.pricing.own_price != nullptr),
                     change.places > 1 ? fmt::format(" in {} places, first", change.places) : "",
                     change.source.empty() ? "" : " at ", change.source);
}

std::string footnote_of(const Change& change) {
  return change.rules.empty() ? change.legend : change.legend + "; by " + joined(change.rules);
}

}  // namespace isoform::driver
