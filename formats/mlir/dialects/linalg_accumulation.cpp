#include "formats/mlir/dialects/linalg_accumulation.h"

#include <algorithm>
#include <unordered_set>

namespace isoform::formats::mlir {
namespace {

using ValueNames = std::unordered_set<std::string_view>;

/// The op by which `op` adds or combines a term into its operand `carried`, if it does.
const ArithOp* combiner_of(const Op& op, std::string_view carried, ElementType element) {
  if (std::ranges::count(op.operands, carried, &Token::text) != 1) return nullptr;
  const size_t count = op.operands.size();
  const bool adds = (op.name == "math.fma" && count == 3 && op.operands[2].text == carried) ||
                    (op.name == "arith.subf" && count == 2 && op.operands[0].text == carried);
  return adds || count == 2 ? find_combiner(adds ? "arith.addf" : op.name, element) : nullptr;
}

bool uses_any(const Op& op, const ValueNames& names) {
  // "%pair#1" is a use of "%pair".
  const auto is_named = [&](const auto& use) {
    return names.contains(use.text.substr(0, use.text.find('#')));
  };
  const auto lists_one = [&](const Attr& attr) {
    return std::ranges::any_of(attr.items, is_named);
  };
  const auto holds_one = [&](const Region& inner) {
    return std::ranges::any_of(inner.ops, [&](const Op& part) { return uses_any(part, names); });
  };
  return std::ranges::any_of(op.operands, is_named) || std::ranges::any_of(op.attrs, lists_one) ||
         std::ranges::any_of(op.positional, lists_one) ||
         std::ranges::any_of(op.regions, holds_one);
}

const Op* definition_of(const Token& name, const std::vector<const Op*>& ops) {
  const auto found = std::ranges::find_if(ops, [&](const Op* op) {
    return op->results.size() == 1 && op->results[0].name.text == name.text;
  });
  return found == ops.end() ? nullptr : *found;
}

std::optional<Accumulator> accumulator_of(const Token& yielded, std::string_view carried,
                                          ElementType element, const std::vector<const Op*>& ops,
                                          const ValueNames& dependent) {
  Accumulator found{.combining_op = definition_of(yielded, ops)};
  const Op*& op = found.combining_op;
  if (op && op->name == "arith.select" && op->operands.size() == 3) {
    found.condition = op->operands[0];
    found.combines_if = op->operands[2].text == carried;
    if (op->operands[found.combines_if ? 2 : 1].text != carried) return std::nullopt;
    op = definition_of(op->operands[found.combines_if ? 1 : 2], ops);
  }
  found.combiner = op ? combiner_of(*op, carried, element) : nullptr;
  if (!found.combiner) return std::nullopt;
  found.operands = op->operands;
  std::erase_if(found.operands, [&](const Token& operand) { return operand.text == carried; });
  Op reader{.operands = found.operands};
  if (found.condition) reader.operands.push_back(*found.condition);
  return uses_any(reader, dependent) ? std::nullopt : std::optional(found);
}

}  // namespace

const ArithOp* find_combiner(std::string_view name, ElementType element) {
  const auto found = std::ranges::find(kArithOps, name, &ArithOp::name);
  if (found == std::end(kArithOps) || !ir::is_combiner(found->op)) return nullptr;
  const bool fits = ir::is_float(element) == (found->takes == Takes::Floats) &&
                    (element != ElementType::I1 || is_bitwise(found->op));
  return fits ? found : nullptr;
}

Accumulation find_accumulation(const ir::Builder& b, const LoopNest& nest, const Region& region) {
  const size_t count = nest.outputs.size();
  Accumulation found{.outputs = std::vector<std::optional<Accumulator>>(count)};
  if (region.ops.empty() || !is_terminator(region.ops.back()) ||
      region.ops.back().operands.size() != count || region.arguments.size() != nest.maps.size()) {
    return found;
  }
  const auto carried = std::span(region.arguments).last(count);
  ValueNames dependent;
  for (const BlockArgument& output : carried) dependent.insert(output.name.text);
  for (const Op& op : std::span(region.ops).first(region.ops.size() - 1)) {
    if (!uses_any(op, dependent)) continue;
    found.dependent_ops.push_back(&op);
    for (const Op::Results& result : op.results) dependent.insert(result.name.text);
  }
  size_t accumulating_ops = 0;
  for (size_t k = 0; k < count; ++k) {
    auto& output = found.outputs[k] =
        accumulator_of(region.ops.back().operands[k], carried[k].name.text,
                       b.element(nest.outputs[k]), found.dependent_ops, dependent);
    if (output) accumulating_ops += output->condition ? 2 : 1;
  }
  found.is_all =
      accumulating_ops == found.dependent_ops.size() &&
      std::ranges::all_of(found.outputs, [](const auto& output) { return output.has_value(); });
  return found;
}

}  // namespace isoform::formats::mlir
