#include "ir/segment_sums.h"

#include <algorithm>

#include "ir/rebuild.h"

namespace isoform::ir {
namespace {

Program addition(ElementType type) {
  Builder b;
  const Value old = b.argument({type, {}});
  return b.finish({b.apply(ScalarOp::Add, {old, b.argument({type, {}})})});
}

bool adds_into_zeros(const Program& program, const Node& node) {
  if (!node.is(kScatter) || node.operands.size() != 3) return false;
  const ElementType type = program[node.operands[0]].type.element;
  return type != ElementType::I1 && accumulator_type(type) == type &&
         uniform_value(program, node.operands[0]) == Scalar{type, 0} &&
         *node.bodies()[0] == addition(type);
}

}  // namespace

Program with_segment_sums(const Program& program) {
  const auto is_wanted = [&](const Node& node) { return adds_into_zeros(program, node); };
  if (std::ranges::none_of(program.nodes(), is_wanted)) return program;
  return replaced(program, [&](Builder& b, Value v, const Values& xs) -> Values {
    if (!is_wanted(program[v])) return {};
    return {b.add(kSegmentSum, {xs[2], xs[1]}, {b.extents(xs[0]), attribute(b.element(xs[0]))})};
  });
}

Program without_segment_sums(const Program& program) {
  const auto is_wanted = [](const Node& node) { return node.is(kSegmentSum); };
  if (std::ranges::none_of(program.nodes(), is_wanted)) return program;
  return replaced(program, [&](Builder& b, Value v, const Values& xs) -> Values {
    const Node& node = program[v];
    if (!is_wanted(node)) return {};
    const auto kept = static_cast<ElementType>(node.number("type"));
    const Values operands{b.splat({kept, 0}, node.type.extents()), xs[1], b.convert(xs[0], kept)};
    const Value sums = b.add_opaque(kScatter, operands, {Bodies{make_body(addition(kept))}})[0];
    return {b.convert(sums, node.type.element)};
  });
}

}  // namespace isoform::ir
