#include "rules/premises/magnification.h"

#include <algorithm>

#include "ir/ops/ops.h"

namespace isoform::rules {
namespace {

using enum ir::ScalarOp;

bool is_one_constant(const ir::Program& program, ir::Value v) {
  if (program[v].is(ir::kBroadcastInDim)) v = program[v].operands[0];
  return program[v].is(ir::kConstant) && program[v].type.count() == 1;
}

}  // namespace

Magnified magnified_of(const ir::Program& program, ir::Value x) {
  // For each value, the parts of x that make it small by being small.
  std::vector<Magnified> follows(program.size(), Magnified::Nothing);
  follows[x] = Magnified::Elements;
  Magnified found = Magnified::Nothing;
  for (ir::Value v = x + 1; v < program.size(); ++v) {
    const ir::Node& node = program[v];
    const std::optional<ir::ScalarOp> op = node.op->scalar;
    Magnified most = Magnified::Nothing;
    for (const ir::Value operand : node.operands) most = std::max(most, follows[operand]);
    if (most == Magnified::Nothing) continue;
    const auto stays_small = [&](ir::Value operand) {
      return follows[operand] != Magnified::Nothing || is_one_constant(program, operand);
    };
    if (op == Rsqrt || op == Log) {
      found = std::max(found, most);
    } else if (op == Divide) {
      found = std::max(found, follows[node.operands[1]]);
      if (follows[node.operands[1]] == Magnified::Nothing) follows[v] = most;
    } else if (op == Add || op == Subtract) {
      // With a constant, it is taken for the epsilon under a norm.
      const bool is_shifted = std::ranges::any_of(
          node.operands, [&](ir::Value y) { return is_one_constant(program, y); });
      if (std::ranges::all_of(node.operands, stays_small) &&
          (!is_shifted || most == Magnified::Rows))
        follows[v] = most;
    } else if (node.is(ir::kReduce) || node.is_contraction()) {
      follows[v] = Magnified::Rows;
    } else if (node.op->has(ir::kMovesData) || node.is(ir::kConvert) || node.is(ir::kPinned) ||
               op == Multiply || op == Negate || op == Abs || op == Sqrt) {
      follows[v] = most;
    }
  }
  return found;
}

}  // namespace isoform::rules
