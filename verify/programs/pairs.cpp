#include "verify/programs/pairs.h"

#include <algorithm>
#include <map>

#include "ir/interpreter.h"
#include "ir/rebuild.h"
#include "support/hash.h"

namespace isoform::verify {
namespace {

using ir::Value;
using ir::Values;

bool has_loop(const ir::Body& body) {
  return ir::any_node(*body, [](const ir::Node& node) { return node.is(ir::kWhile); });
}

ir::Program without_branches(const ir::Program& program);

Values either(ir::Builder& b, Value is_first, Values first, const Values& second) {
  for (size_t k = 0; k < first.size(); ++k) {
    first[k] = b.apply(ir::ScalarOp::Select,
                       {b.broadcast(is_first, b.shape(first[k]), {}), first[k], second[k]});
  }
  return first;
}

Values as_selects(ir::Builder& b, const ir::Node& node, const Values& operands) {
  const auto branch = [&](size_t k, ptrdiff_t first_operand) {
    return b.call(without_branches(*node.bodies()[k]),
                  {operands.begin() + first_operand, operands.end()});
  };
  if (node.is(ir::kFallback)) return either(b, operands[0], {operands[1]}, branch(0, 2));
  Values results = branch(node.bodies().size() - 1, 1);
  for (size_t k = node.bodies().size() - 1; k-- > 0;) {
    const Value is_taken =
        b.apply(ir::ScalarOp::Eq, {operands[0], b.splat_like(operands[0], static_cast<double>(k))});
    results = either(b, is_taken, branch(k, 1), results);
  }
  return results;
}

ir::Program without_branches(const ir::Program& program) {
  return ir::replaced(program, [&](ir::Builder& b, Value v, const Values& operands) -> Values {
    const ir::Node& node = program[v];
    if (node.is(ir::kBarrier)) return operands;
    const bool branches = node.is(ir::kCase) || node.is(ir::kFallback);
    // A loop in a branch that is not taken need not end.
    return branches && std::ranges::none_of(node.bodies(), has_loop) ? as_selects(b, node, operands)
                                                                     : Values();
  });
}

/// The same for any order of the elements.
uint64_t contents_hash(const ir::Tensor& tensor) {
  uint64_t sum = 0;
  for (int64_t k = 0, count = tensor.type().count(); k < count; ++k)
    sum += hash_mix(1, tensor.at(k).bits);
  return hash_mix(sum, ir::byte_size(tensor.type().element));
}

/// `wanted` as the constant `known` in another layout or with another sign, if it is that.
std::optional<Value> rearranged(ir::Builder& b, Value known, const ir::Tensor& wanted) {
  constexpr int kHighestRank = 5;
  const ir::Ints& shape = wanted.type().shape;
  if (b.type(known).count() != wanted.type().count()) return std::nullopt;
  const ElementType element = wanted.type().element;
  if (ir::is_integer(element) && ir::is_integer(b.element(known)))
    known = b.convert(known, element);
  ir::Ints order = ir::range(0, b.rank(known));
  do {
    if (!std::ranges::is_sorted(order) && ir::pick(b.shape(known), order) != shape) continue;
    const Value moved = b.reshape(b.transpose(known, order), shape);
    if (b.evaluate(moved) == wanted) return moved;
  } while (b.rank(known) <= kHighestRank && std::ranges::next_permutation(order).found);
  return std::nullopt;
}

ir::Program with_shared_weights(const ir::Program& program) {
  std::map<uint64_t, Value> weights;
  return ir::rebuilt(program, [&](ir::Builder& b, Value v, Values operands) {
    const ir::Node& node = program[v];
    const Value own = b.copy(node, std::move(operands));
    if (!node.is(ir::kConstant) || node.type.count() <= 1) return own;
    const auto [known, is_new] = weights.try_emplace(contents_hash(node.value()), own);
    return is_new ? own : rearranged(b, known->second, node.value()).value_or(own);
  });
}

Values turns_of(ir::Builder& b, const ir::Node& loop, Values state) {
  constexpr int kMostTurns = 64, kMostOps = 4096;
  const ir::Program condition = without_branches(*loop.bodies()[0]),
                    body = without_branches(*loop.bodies()[1]);
  for (int turn = 0; turn <= kMostTurns && turn * body.size() <= kMostOps; ++turn) {
    const std::optional<ir::Tensor> goes_on = b.evaluate(b.call(condition, state)[0]);
    if (!goes_on) break;
    if (goes_on->at(0).bits == 0) return state;
    state = b.call(body, state);
  }
  return {};
}

}  // namespace

ir::Program paired(const ir::Program& first, const ir::Program& second) {
  ir::Builder b;
  const Values arguments = b.arguments_like(first);
  Values results = b.call(first, arguments);
  results = ir::join(std::move(results), b.call(second, arguments));
  b.take_requirements();
  return with_shared_weights(without_branches(ir::expanded(b.finish(results))));
}

std::optional<size_t> first_open_result(const ir::Program& pairs) {
  const size_t count = pairs.results().size() / 2;
  for (size_t k = 0; k < count; ++k) {
    if (pairs.results()[k] != pairs.results()[count + k]) return k;
  }
  return std::nullopt;
}

ir::Program unrolled(const ir::Program& program) {
  return ir::replaced(program, [&](ir::Builder& b, Value v, const Values& operands) {
    return program[v].is(ir::kWhile) ? turns_of(b, program[v], operands) : Values();
  });
}

}  // namespace isoform::verify
