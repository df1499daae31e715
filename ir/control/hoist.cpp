#include <algorithm>

#include "ir/control/edit.h"
#include "ir/rebuild.h"

namespace isoform::ir {
namespace {

/// For each node, whether storing it would save nothing, or take far more room than its sources: a
/// view, a broadcast, or arithmetic on broadcasts.
std::vector<bool> light_nodes(const Program& body) {
  constexpr int64_t kMostGrowth = 2;
  std::vector<bool> is_light;
  Ints sources;  // The elements of the stored values that each is made of.
  for (const Node& node : body.nodes()) {
    const bool is_fused = node.op->has(kElementwise) || node.op->has(kMovesData) || node.is(kIota);
    int64_t count = is_fused ? 1 : node.type.count();
    for (const Value x : is_fused ? node.operands : Values()) {
      count = node.is(kConcatenate) ? count + sources[x] : std::max(count, sources[x]);
    }
    sources.push_back(std::min(count, node.type.count()));
    is_light.push_back(node.is(kBroadcastInDim) || node.is(kReshape) || node.is(kSlice) ||
                       node.type.count() > kMostGrowth * count);
  }
  return is_light;
}

}  // namespace

SplitBody split_invariants(const Program& body, const std::vector<bool>& is_invariant,
                           bool takes_weights) {
  const std::vector<bool> is_alike = invariant_nodes(body, is_invariant);
  const std::vector<bool> is_weight = constant_nodes(body), is_light = light_nodes(body);
  std::vector<bool> is_read(body.size());  // By what stays.
  for (const Value result : body.results()) is_read[result] = true;
  Values leaving;
  for (Value v = body.size(); v-- > body.argument_count();) {
    const Node& node = body[v];
    if (!is_read[v]) continue;
    const bool is_free = is_weight[v] && (!takes_weights || node.type.count() <= 1);
    if (is_alike[v] && !is_light[v] && !is_free) {
      leaving.insert(leaving.begin(), v);
    } else {
      for (const Value operand : node.operands) is_read[operand] = true;
    }
  }

  Builder once, each;
  Copies in_once, in_each;
  for (const Value k : once.arguments_like(body)) in_once[k] = k;
  for (const Value k : each.arguments_like(body)) in_each[k] = k;
  for (const Value v : leaving) in_each[v] = each.argument(body[v].type);
  return {once.finish(copy_needed(once, body, leaving, in_once)),
          each.finish(copy_needed(each, body, body.results(), in_each))};
}

Program with_invariants_hoisted(const Program& program, bool takes_weights, const IsGain& is_gain,
                                Moves& moves) {
  const auto hoist = [&](Builder& b, const Program&, const Node& loop, const Values& operands) {
    const Program& body = *loop.bodies()[1];
    const auto [once, each] = split_invariants(body, invariant_carries(body), takes_weights);
    if (once.results().empty()) return Values();
    Builder turn;
    const Values carries = turn.arguments_like(each);
    Values next = turn.call(each, carries);
    next.insert(next.end(), carries.begin() + body.argument_count(), carries.end());
    Values results =
        add_longer_loop(b, loop, join(operands, b.call(once, operands)), turn.finish(next));
    results.resize(operands.size());
    return results;
  };
  return with_loops_edited(program, hoist, is_gain,
                           "what does not change in a loop is computed before it", moves);
}

}  // namespace isoform::ir
