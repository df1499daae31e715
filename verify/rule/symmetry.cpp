#include "verify/rule/symmetry.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "rules/dsl/primitives.h"

namespace isoform::verify {

using rules::RuleNode;
using rules::Sort;
using NodeKind = rules::RuleNode::Kind;

namespace {

bool is_named(const RuleNode& node, std::initializer_list<std::string_view> names) {
  return node.kind == NodeKind::Primitive && std::ranges::count(names, node.primitive->name) > 0;
}

bool takes(const RuleNode& node, Sort sort) {
  return std::ranges::count(node.primitive->parameters, sort) > 0;
}

}  // namespace

bool is_blind_to_types(const rules::Rule& rule) {
  return std::ranges::all_of(rule.nodes, [&](const RuleNode& node) {
    switch (node.kind) {
      case NodeKind::Op:
        return node.op->has(ir::kMovesData);
      case NodeKind::Splat:
        return rule[node.args[0]].kind == NodeKind::Variable &&
               rule[node.args[0]].sort == Sort::Scalar;
      case NodeKind::Literal:
        return node.sort != Sort::Element;
      case NodeKind::Primitive:
        return !takes(node, Sort::Scalar) && node.sort != Sort::Scalar &&
               !is_named(node, {"may_be_nan"}) &&
               (!takes(node, Sort::Element) || is_named(node, {"element", "==", "!="}));
      default:
        return true;
    }
  });
}

bool has_unbounded_list(const rules::Rule& rule) {
  const auto repeats = [&](rules::NodeId id) { return rule[id].kind == NodeKind::Repeat; };
  return std::ranges::any_of(rule.nodes, [&](const RuleNode& node) {
    return node.op == &ir::kConcatenate && std::ranges::any_of(node.args, repeats);
  });
}

}  // namespace isoform::verify
