#include "rules/premises/pins.h"

#include <algorithm>
#include <set>

#include "ir/builder.h"
#include "ir/ops/ops.h"
#include "ir/rebuild.h"

namespace isoform::rules {
namespace {

using ir::Value;

/// The values that reach one elementwise op both as they are and transposed.
std::set<Value> mirrored_values(const ir::Program& program) {
  constexpr size_t kMostFollowed = 16;  // The latest, along a chain of elementwise ops.
  const auto is_mirror = [&](const ir::Node& node) {
    return node.is(ir::kTranspose) && ir::is_float(node.type.element) &&
           program[node.operands[0]].type == node.type &&
           !program[node.operands[0]].operands.empty();
  };
  // For each node, the values that flow into it, and whether through a transpose.
  std::vector<std::set<std::pair<Value, bool>>> flows(program.size());
  for (Value v = 0; v < program.size(); ++v) {
    if (!is_mirror(program[v])) continue;
    const Value x = program[v].operands[0];
    flows[x].emplace(x, false);
    flows[v].emplace(x, true);
  }
  std::set<Value> mirrored;
  for (Value v = 0; v < program.size(); ++v) {
    if (!program[v].op->has(ir::kElementwise)) continue;
    auto& here = flows[v];
    for (const Value x : program[v].operands) here.insert(flows[x].begin(), flows[x].end());
    for (const auto& [x, is_transposed] : here) {
      if (is_transposed && here.contains({x, false})) mirrored.insert(x);
    }
    while (here.size() > kMostFollowed) here.erase(here.begin());
  }
  return mirrored;
}

}  // namespace

ir::Program with_pins(const ir::Program& program) {
  const std::set<Value> mirrored = mirrored_values(program);
  if (mirrored.empty()) return program;
  return ir::rebuilt(program, [&](ir::Builder& b, Value v, ir::Values operands) {
    const Value copy = b.copy(program[v], std::move(operands));
    return mirrored.contains(v) ? b.add(ir::kPinned, {copy}) : copy;
  });
}

ir::Program without_pins(const ir::Program& program) {
  const auto is_pin = [](const ir::Node& node) { return node.is(ir::kPinned); };
  if (std::ranges::none_of(program.nodes(), is_pin)) return program;
  return ir::rebuilt(program, [&](ir::Builder& b, Value v, ir::Values operands) {
    return is_pin(program[v]) ? operands[0] : b.copy(program[v], std::move(operands));
  });
}

}  // namespace isoform::rules
