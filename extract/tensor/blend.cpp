#include "extract/tensor/blend.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <map>

#include "extract/graph.h"
#include "extract/tensor/choices.h"

namespace isoform::extract {
namespace {

/// Run-time classes on which two choices disagree, and which their nodes join.
struct Difference {
  const ir::Choice* source = nullptr;
  ir::Values classes;
  int64_t elements = 0;
};

void add_differences(const ir::Alternatives& alternatives, const ir::Choice& base,
                     const ir::Choice& other, std::vector<Difference>& found) {
  const auto differs = [&](ir::Value c) {
    return base[c] != other[c] && !alternatives.classes[c].depends_only_on_weights;
  };
  boost::disjoint_sets_with_storage<> parts(base.size());
  for (ir::Value c = 0; c < base.size(); ++c) {
    for (const int32_t position : {base[c], other[c]}) {
      if (position == kNone || !differs(c)) continue;
      for (const ir::Value operand : alternatives.classes[c].nodes[position].operands) {
        if (differs(operand)) parts.union_set(c, operand);
      }
    }
  }
  std::map<ir::Value, Difference> by_leader;
  for (ir::Value c = 0; c < base.size(); ++c) {
    if (!differs(c) || other[c] == kNone) continue;
    Difference& part = by_leader[parts.find_set(c)];
    part.source = &other;
    part.classes.push_back(c);
    part.elements += alternatives.classes[c].type.count();
  }
  for (auto& [leader, part] : by_leader) found.push_back(std::move(part));
}

}  // namespace

ir::Choice blend(const ir::Alternatives& alternatives, ir::Choice best,
                 std::span<const ir::Choice> others, int trials,
                 const std::function<bool(const ir::Choice&)>& is_better) {
  if (trials <= 0) return best;
  std::vector<Difference> differences;
  for (const ir::Choice& other : others) add_differences(alternatives, best, other, differences);
  std::ranges::stable_sort(differences, std::greater(), &Difference::elements);
  differences.resize(std::min<size_t>(differences.size(), trials));

  const Graph plain = unpriced(alternatives);
  for (const Difference& difference : differences) {
    ir::Choice trial = best;
    for (const ir::Value c : difference.classes) trial[c] = kNone;
    for (ir::Value c = 0; c < trial.size(); ++c) {
      if (trial[c] == kNone) trial[c] = (*difference.source)[c];
    }
    const bool is_valid = needed_classes(plain, as_selection(plain, trial)).has_value();
    if (is_valid && is_better(trial)) best = std::move(trial);
  }
  return best;
}

}  // namespace isoform::extract
