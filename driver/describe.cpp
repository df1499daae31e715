#include "driver/describe.h"

#include "driver/arrays.h"
#include "ir/builder.h"

namespace isoform::driver {

std::map<std::string, OpAttribute> plain_attributes(const ir::Node& node) {
  std::map<std::string, OpAttribute> attributes;
  for (const auto& [name, kind, length] : node.op->attrs) {
    if (kind == ir::AttrKind::Element) {
      attributes.emplace(name, static_cast<ElementType>(node.number(name)));
    } else if (kind == ir::AttrKind::Combiner || kind == ir::AttrKind::Direction) {
      attributes.emplace(name, std::string(ir::info(node.scalar_op(name)).name));
    } else if (std::holds_alternative<int64_t>(node.attr(name))) {
      attributes.emplace(name, node.number(name));
    } else if (std::holds_alternative<ir::Ints>(node.attr(name))) {
      attributes.emplace(name, node.ints(name));
    }
  }
  return attributes;
}

std::optional<Operation> describe_op(const ir::Program& program, ir::Value v) {
  const ir::Node& node = program[v];
  Operation op{.name = std::string(node.op->name), .type = to_public(node.type)};
  if (node.is(ir::kArgument)) return op;
  if (node.is(ir::kConstant)) {
    op.value = to_public(node.value());
    if (reinterpret_cast<uintptr_t>(op.value->data()) % ir::byte_size(op.type.element) != 0) {
      op.value = to_public(snapshot(*op.value));  // A weight borrowed from a file.
    }
    return op;
  }
  op.operands = node.operands;
  for (const ir::Value x : node.operands) op.operand_types.push_back(to_public(program[x].type));
  op.attributes = plain_attributes(node);
  return op.attributes.size() == node.op->attrs.size() ? std::optional(op) : std::nullopt;
}

Region describe_region(const ir::Program& outlined, int threads) {
  ir::Builder b;
  ir::Values copies;
  for (const ir::Node& node : outlined.nodes()) {
    ir::Values operands = node.operands;
    for (ir::Value& operand : operands) operand = copies[operand];
    if (node.is(ir::kArgument)) {
      copies.push_back(b.argument(node.type));
      continue;
    }
    copies.push_back(b.copy(node, operands));
    if (node.is(ir::kBroadcastInDim) && b[operands[0]].is(ir::kConstant)) {
      copies.back() = b.add(ir::kConstant, {}, {*b.evaluate(copies.back())});
    }
  }
  ir::Values results = outlined.results();
  for (ir::Value& result : results) result = copies[result];
  const ir::Program body = b.finish(results);
  Region region{.results = body.results(), .threads = threads};
  for (ir::Value v = 0; v < body.size(); ++v) region.operations.push_back(*describe_op(body, v));
  return region;
}

}  // namespace isoform::driver
