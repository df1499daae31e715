#include "ir/zero_signs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ir/ops/ops.h"

namespace isoform::ir {
namespace {

/// A sum is -0 only if all of its terms are.
bool is_known_not_negative_zero(const std::optional<Scalar>& x) {
  return x && *x != Scalar::of_float(x->type, -0.0);
}

bool is_sum_without_negative_zeros(const Node& node, const UniformOperand& uniform) {
  if (node.is_contraction() || node.is(kSegmentSum)) return true;
  if (node.is(kReduce) || node.is(kReduceWindow)) {
    return node.scalar_op("combiner") == ScalarOp::Add && is_known_not_negative_zero(uniform(1));
  }
  return node.op->scalar == ScalarOp::Add &&
         (is_known_not_negative_zero(uniform(0)) || is_known_not_negative_zero(uniform(1)));
}

/// As in x / max(norm, epsilon).
bool is_kept_from_zero(const Node& node, const UniformOperand& uniform) {
  if (node.op->scalar != ScalarOp::Maximum) return false;
  return std::ranges::any_of(std::array{uniform(0), uniform(1)},
                             [](const std::optional<Scalar>& x) { return x && x->to_float() > 0; });
}

UniformOperand uniform_operands(const Program& program, Value v) {
  return [&program, v](int k) { return uniform_value(program, program[v].operands[k]); };
}

}  // namespace

bool zero_signs_show(const Node& node, int operand, bool show_in_result,
                     const UniformOperand& uniform) {
  using enum ScalarOp;
  if (node.is(kBarrier) || node.is(kFallback)) return show_in_result;
  if (node.is(kScatter)) return show_in_result || zero_signs_show_inside(node);
  if (node.is(kBitcastConvert) || node.op->has(kOpaque) || node.op->declared) return true;
  if (!is_float(node.type.element) || is_sum_without_negative_zeros(node, uniform) ||
      is_kept_from_zero(node, uniform))
    return false;
  switch (node.op->scalar.value_or(Add)) {
    case Atan2:
    case Rsqrt:
      return true;
    case Divide:
      return operand == 1 || show_in_result;
    case Power: {
      const std::optional<Scalar> exponent = uniform(1);
      return operand == 0 && (show_in_result || !exponent || !(exponent->to_float() >= 0));
    }
    case Abs:
    case Cosine:
    case Erfc:
    case Exponential:
    case Log:
    case Logistic:
      return false;
    default:
      return show_in_result;
  }
}

std::vector<bool> zero_signs_show(const Program& program, bool show_in_results) {
  std::vector<bool> show(program.size());
  for (const Value result : program.results()) show[result] = show_in_results;
  for (Value v = program.size(); v-- > 0;) {
    const Node& node = program[v];
    for (int k = 0; k < std::ssize(node.operands); ++k) {
      if (zero_signs_show(node, k, show[v], uniform_operands(program, v))) {
        show[node.operands[k]] = true;
      }
    }
  }
  return show;
}

bool zero_signs_show_inside(const Node& node) {
  return std::ranges::any_of(node.bodies(), [](const Body& body) {
    const std::vector<bool> show = zero_signs_show(*body, false);
    for (Value k = 0; k < body->argument_count(); ++k) {
      if (show[k] && is_float((*body)[k].type.element)) return true;
    }
    return false;
  });
}

bool has_only_positive_zeros(const Program& program, Value v) {
  const Node& node = program[v];
  if (!is_float(node.type.element) || is_known_not_negative_zero(uniform_value(program, v)) ||
      is_sum_without_negative_zeros(node, uniform_operands(program, v))) {
    return true;
  }
  const auto of_operand = [&](Value x) { return has_only_positive_zeros(program, x); };
  if (node.op->scalar == ScalarOp::Add) return std::ranges::any_of(node.operands, of_operand);
  if (node.op->scalar == ScalarOp::Abs || node.op->scalar == ScalarOp::Exponential ||
      node.op->scalar == ScalarOp::Log) {
    return true;
  }
  if (node.op->scalar == ScalarOp::Power) {
    const std::optional<Scalar> exponent = uniform_value(program, node.operands[1]);
    return exponent && std::abs(std::fmod(exponent->to_float(), 2)) != 1;
  }
  if (node.op->scalar == ScalarOp::Multiply) return node.operands[0] == node.operands[1];
  if (node.op->scalar == ScalarOp::Subtract) return of_operand(node.operands[0]);
  return node.op->has(kMovesData) && std::ranges::all_of(node.operands, of_operand);
}

bool picked_zeros_show(const Program& program, bool show_in_results) {
  const std::vector<bool> show = zero_signs_show(program, show_in_results);
  for (Value v = 0; v < program.size(); ++v) {
    const Node& node = program[v];
    const bool combines = node.is(kReduce) || node.is(kReduceWindow);
    const auto op = combines ? node.scalar_op("combiner") : node.op->scalar;
    const bool picks = node.is(kClamp) || op == ScalarOp::Maximum || op == ScalarOp::Minimum;
    if (picks && show[v] && is_float(node.type.element) &&
        !is_kept_from_zero(node, uniform_operands(program, v)))
      return true;
    for (const Body& body : node.bodies()) {
      if (picked_zeros_show(*body, show[v] || !node.is(kFallback))) return true;
    }
  }
  return false;
}

}  // namespace isoform::ir
