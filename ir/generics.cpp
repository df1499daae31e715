#include "ir/generics.h"

#include <algorithm>

#include "ir/ops/ops.h"

namespace isoform::ir {
namespace {

/// Whether a generic can have it from an indexing map or a loop's index.
bool is_mapped(const Node& node) {
  return node.is(kBroadcastInDim) || node.is(kTranspose) || node.is(kIota);
}

/// Whether a reduction can take the elementwise `term` into its region. One of its operands must
/// then give each loop its size, and it must not read back as a dot.
bool suits_reduction(const Program& program, const Node& term) {
  const auto is_plain = [&](Value x) {
    const Node& operand = program[x];
    return !is_mapped(operand.is(kConvert) ? program[operand.operands[0]] : operand);
  };
  if (term.op->scalar == ScalarOp::Multiply && !std::ranges::all_of(term.operands, is_plain)) {
    return false;
  }
  for (const Node* node = &term; !is_mapped(*node); node = &program[node->operands[0]]) {
    if (!node->op->has(kElementwise)) return true;
  }
  return false;
}

}  // namespace

std::vector<bool> fused_into_generics(const Program& program) {
  constexpr Value kUnused = -1, kSeveral = -2, kStored = -3;
  std::vector<bool> is_fused(program.size());
  Values generic(program.size(), kUnused);  // The last node of the one that reads each value.
  for (const Value result : program.results()) generic[result] = kStored;
  for (Value v = program.size(); v-- > 0;) {
    const Node& node = program[v];
    const bool is_elementwise = node.op->has(kElementwise);
    is_fused[v] = is_mapped(node) ? generic[v] != kStored : is_elementwise && generic[v] >= 0;
    const Value own = is_fused[v] ? generic[v] : v;
    for (size_t k = 0; k < node.operands.size(); ++k) {
      const Node& operand = program[node.operands[k]];
      // A bitcast between signs prints as nothing, and so has no generic of its own.
      const bool takes_it = is_elementwise
                                ? !node.is(kBitcastConvert) || !is_mapped(operand)
                                : node.is(kReduce) && k == 0 && operand.op->has(kElementwise) &&
                                      suits_reduction(program, operand);
      Value& user = generic[node.operands[k]];
      user = !takes_it || user == kStored     ? kStored
             : user == kUnused || user == own ? own
                                              : kSeveral;
    }
  }
  return is_fused;
}

}  // namespace isoform::ir
