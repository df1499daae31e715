#include "formats/closed_body.h"

#include <algorithm>
#include <set>

namespace isoform::formats {

void ClosedBody::capture(ir::Value outer) {
  captured_.push_back(outer);
  brought_[outer] = captures_.emplace_back(inner_.argument(outer_.type(outer)));
}

void ClosedBody::start_from(ir::Value outer) {
  starts_.push_back(outer);
  capture(outer);
}

Term ClosedBody::bring(Term outer) {
  for (auto v = static_cast<ir::Value>(is_known_.size()); v <= outer.value(); ++v) {
    is_known_.push_back(
        std::ranges::count(starts_, v) > 0 ||
        (!outer_[v].is(ir::kArgument) &&
         std::ranges::all_of(outer_[v].operands, [&](auto x) { return is_known_[x]; })));
  }
  const auto is_copied = [&](ir::Value v) {
    return is_known_[v] || (v >= first_inside_ && !outer_[v].is(ir::kArgument));
  };
  std::set<ir::Value> needed;
  for (ir::Values pending{outer.value()}; !pending.empty();) {
    const ir::Value v = pending.back();
    pending.pop_back();
    if (brought_.contains(v) || !needed.insert(v).second || !is_copied(v)) continue;
    pending.insert(pending.end(), outer_[v].operands.begin(), outer_[v].operands.end());
  }
  for (const ir::Value v : needed) {
    if (!is_copied(v)) {
      capture(v);
      continue;
    }
    ir::Values operands = outer_[v].operands;
    for (ir::Value& operand : operands) operand = brought_.at(operand);
    brought_[v] = inner_.copy(outer_[v], operands);
  }
  return {inner_, brought_.at(outer.value())};
}

}  // namespace isoform::formats
