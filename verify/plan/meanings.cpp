#include "verify/plan/meanings.h"

#include <algorithm>

#include "ir/ops/ops.h"

namespace isoform::verify {

int Meanings::add_program(const ir::Program& program) {
  const int first = tensor_count();
  for (ir::Value v = 0; v < program.size(); ++v) {
    Tensor& added = tensors_.emplace_back(Tensor{&program, v});
    definitions_.emplace_back();
    for (const ir::Value operand : program[v].operands) added.operands.push_back(first + operand);
    // An op has no more results than it and its body have operands and results.
    const auto bodies = program[v].bodies();
    if (program[v].op->has(ir::kOpaque)) {
      added.results.resize(
          added.operands.size() + (bodies.empty() ? 0 : bodies[0]->results().size()), -1);
    }
    if (program[v].is(ir::kResult)) {
      tensor(added.operands[0]).results.at(program[v].number("index")) = first + v;
    }
  }
  for (int number = first; number < first + program.size(); ++number) add_bodies(number);
  return first;
}

void Meanings::alias(int number, int source) {
  if (number < 0) return;
  tensor(number).is_alias = true;
  tensor(number).operands = {source};
}

/// Also finds the values that the node hands on unchanged.
void Meanings::add_bodies(int number) {
  Tensor& op = tensor(number);
  const ir::Node& node = op.node();
  const int count = static_cast<int>(op.operands.size());
  if (node.is(ir::kWhile) || node.is(ir::kCase) || node.is(ir::kFallback)) {
    for (const ir::Body& body : node.bodies()) op.bodies.push_back(add_program(*body));
  }
  if (node.is(ir::kWhile)) {
    for (int k = 0; k < count; ++k) {
      if (node.bodies()[1]->results()[k] != k) continue;
      for (const int same : {op.bodies[0] + k, op.bodies[1] + k, op.results[k]}) {
        alias(same, op.operands[k]);
      }
    }
    return;
  }
  const int skipped = node.is(ir::kFallback) ? 2 : 1;
  for (const int body : op.bodies) {
    for (int k = skipped; k < count; ++k) alias(body + k - skipped, op.operands[k]);
  }
  const auto is_empty = [&](int operand) {
    return tensor(op.operands[operand]).type().count() == 0;
  };
  if (node.is(ir::kDynamicUpdateSlice) && is_empty(1)) alias(number, op.operands[0]);
  const int unchanged = node.is(ir::kBarrier)                          ? count
                        : node.is(ir::kScatter) && is_empty(count - 1) ? count / 2
                                                                       : 0;
  for (int k = 0; k < unchanged; ++k) alias(op.results[k], op.operands[k]);
}

const ir::Expr& Meanings::definition(int number) {
  const Tensor& of = tensor(number);
  ir::Expr& known = definitions_[number];
  if (known) return known;
  if (of.is_alias) {
    known = ir::Expr::read(0, of.type().element, ir::dims(of.type().rank()));
  } else if (of.node().op->define) {
    known = of.program->define(of.value);
  }
  return known;
}

ArrayId Meanings::add(Array array) {
  arrays_.push_back(std::move(array));
  return static_cast<ArrayId>(arrays_.size()) - 1;
}

void Meanings::settle(int number, ArrayId array) {
  if (number >= 0)
    tensor(number).homes.push_back({array, ir::strides(tensor(number).type().shape)});
}

bool Meanings::lies_in(int number, ArrayId array) {
  const Tensor& of = tensor(number);
  if (std::ranges::count(of.homes, array, &Tensor::Home::array) > 0) return true;
  const bool reshapes =
      of.node().is(ir::kReshape) && ir::lie_alike(of.type(), tensor(of.operands[0]).type());
  return (of.is_alias || reshapes) && lies_in(of.operands[0], array);
}

}  // namespace isoform::verify
