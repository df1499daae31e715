#include "verify/rule/symmetry.h"

#include <algorithm>
#include <set>

#include "ir/ops/ops.h"
#include "rules/dsl/primitives.h"

namespace isoform::verify {

using rules::RuleNode;
using rules::Sort;
using NodeKind = rules::RuleNode::Kind;

namespace {

bool is_named(const RuleNode& node, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return node.calls(name); });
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
               !is_named(node, {"may_be_nan", "narrowest"}) &&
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

// Reshapes keep the row-major order, so all tensors might as well be vectors. Equal unpacks all
// take an element from one place. Either way two axes suffice to tell shapes and places apart.
bool is_blind_to_ranks(const rules::Rule& rule) {
  const auto is_variable = [&](rules::NodeId id) {
    return rule[id].kind == RuleNode::Kind::Variable;
  };
  const auto moves = [](const RuleNode& node) { return !keeps_places(node.op); };
  const auto first = std::ranges::find_if(rule.nodes, moves);
  const auto holds_move = [&](const auto& self, rules::NodeId id) -> bool {
    return moves(rule[id]) ||
           std::ranges::any_of(rule[id].args, [&](rules::NodeId x) { return self(self, x); });
  };
  const auto fits = [&](const RuleNode& node) {
    if (node.kind == RuleNode::Kind::Primitive) return node.calls("shape");
    if (!moves(node)) return true;
    if (node.op != first->op) return false;
    if (node.op == &ir::kReshape) return true;
    return node.op == &ir::kUnpack && std::ranges::equal(node.attributes(), first->attributes()) &&
           std::ranges::all_of(node.attributes(), is_variable) &&
           std::set(node.attributes().begin(), node.attributes().end()).size() ==
               node.attributes().size() &&
           !holds_move(holds_move, node.operands()[0]);
  };
  return first != rule.nodes.end() && rule.left.size() == 1 && rule.conditions.empty() &&
         rule.range_premises.empty() && std::ranges::all_of(rule.nodes, fits);
}

bool keeps_places(const ir::OpDef* op) {
  return op == nullptr || op->has(ir::kElementwise) || op == &ir::kStored;
}

}  // namespace isoform::verify
