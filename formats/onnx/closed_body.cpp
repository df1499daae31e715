#include "formats/onnx/closed_body.h"

#include <algorithm>
#include <set>

namespace isoform::formats::onnx {

ClosedBody::ClosedBody(ir::Builder& outer, ir::Value first_inside) : outer_(outer) {
  std::vector<bool> constant;
  for (ir::Value v = 0; v < outer.size(); ++v) {
    constant.push_back(!outer[v].is(ir::kArgument) &&
                       std::ranges::all_of(outer[v].operands, [&](auto x) { return constant[x]; }));
    copied_.push_back(constant[v] || v >= first_inside);
  }
}

Term ClosedBody::bring(Term outer) {
  std::set<ir::Value> needed;
  for (ir::Values pending{outer.value()}; !pending.empty();) {
    const ir::Value v = pending.back();
    pending.pop_back();
    if (brought_.contains(v) || !needed.insert(v).second || !copied_.at(v)) continue;
    pending.insert(pending.end(), outer_[v].operands.begin(), outer_[v].operands.end());
  }
  for (const ir::Value v : needed) {
    if (copied_[v]) {
      ir::Values operands = outer_[v].operands;
      for (ir::Value& operand : operands) operand = brought_.at(operand);
      brought_[v] = inner_.copy(outer_[v], operands);
    } else {
      captured_.push_back(v);
      brought_[v] = captures_.emplace_back(inner_.argument(outer_.type(v)));
    }
  }
  return {inner_, brought_.at(outer.value())};
}

}  // namespace isoform::formats::onnx
