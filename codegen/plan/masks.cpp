#include "codegen/plan/masks.h"

#include <algorithm>

#include "ir/ops/ops.h"

namespace isoform::codegen {
namespace {

using ir::ScalarOp;

/// The first of these ops on the way back through first operands, as far as elements stay apart.
std::optional<ir::Value> nearest(const ir::Program& program, ir::Value v,
                                 std::initializer_list<ScalarOp> ops) {
  constexpr int kFarthest = 6;
  for (int steps = 0; steps < kFarthest; ++steps) {
    const ir::Node& node = program[v];
    if (std::ranges::count(ops, node.op->scalar) > 0) return v;
    if (!node.op->has(ir::kElementwise) && !node.is(ir::kReshape) && !node.is(ir::kTranspose))
      break;
    v = node.operands[0];
  }
  return std::nullopt;
}

}  // namespace

bool has_zero_runs(const ir::Program& program, ir::Value v) {
  const std::optional<ir::Value> weights = nearest(program, v, {ScalarOp::Exponential});
  return weights && program[program[*weights].operands[0]].op->scalar == ScalarOp::Subtract &&
         nearest(program, *weights, {ScalarOp::Select, ScalarOp::Add});
}

}  // namespace isoform::codegen
