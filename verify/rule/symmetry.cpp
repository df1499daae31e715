#include "verify/rule/symmetry.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "rules/dsl/primitives.h"
#include "verify/rule/choices.h"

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

bool treats_axes_alike(const RuleNode& node) {
  if (node.kind == NodeKind::Op) {
    return node.op->has(ir::kElementwise) || node.op == &ir::kPad || node.op == &ir::kSlice;
  }
  if (node.kind != NodeKind::Primitive || is_named(node, {"shape", "all", "any"})) return true;
  return !takes(node, Sort::List) && !takes(node, Sort::Truths) &&
         node.primitive->result != Sort::List && !is_named(node, {"rank", "where"});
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

std::optional<int> axes_for_quantifiers(const rules::Rule& rule) {
  if (rule.left.size() != 1 || !std::ranges::all_of(rule.nodes, treats_axes_alike)) return {};
  // An `all` that the guard demands stays true whichever axes are dropped.
  std::vector<rules::NodeId> demanded = rule.conditions;
  for (size_t k = 0; k < demanded.size(); ++k) {
    const RuleNode& node = rule[demanded[k]];
    if (is_named(node, {"and"})) demanded = ir::join(demanded, node.args);
  }
  int axes = 0;
  for (rules::NodeId id = 0; id < std::ssize(rule.nodes); ++id) {
    const bool may_be_false = is_named(rule[id], {"all"}) && std::ranges::count(demanded, id) == 0;
    if (may_be_false || is_named(rule[id], {"any"})) axes += rule[id].repeats ? kMostOperands : 1;
  }
  return axes;
}

bool has_unbounded_list(const rules::Rule& rule) {
  const auto repeats = [&](rules::NodeId id) { return rule[id].kind == NodeKind::Repeat; };
  return std::ranges::any_of(rule.nodes, [&](const RuleNode& node) {
    return node.op == &ir::kConcatenate && std::ranges::any_of(node.args, repeats);
  });
}

}  // namespace isoform::verify
