#include "rules/dsl/rewrites.h"

#include <algorithm>
#include <utility>

#include "ir/limits.h"
#include "ir/ops/ops.h"
#include "rules/dsl/matcher.h"
#include "rules/dsl/primitives.h"
#include "rules/graph/saturate.h"

namespace isoform::rules {
namespace {

/// Turns a left side into a GraphPattern. Where a list with a `...` has several operands that could
/// anchor it, each gives a pattern of its own, so that a change in any of them is noticed.
class Outliner {
 public:
  Outliner(const Rule& rule, std::shared_ptr<const ir::Target> target, size_t variant)
      : outline{&rule, std::move(target), std::vector(rule.nodes.size(), -1),
                std::vector(rule.nodes.size(), -1)},
        rule_(rule),
        variant_(variant) {
    for (const NodeId root : rule.left) add(root);
  }

  Outline outline;
  GraphPattern pattern;
  size_t variants = 1;

 private:
  bool is_op(NodeId id) const {
    return rule_[id].kind == RuleNode::Kind::Op || rule_[id].kind == RuleNode::Kind::Apply;
  }
  bool is_repeat(NodeId id) const { return rule_[id].kind == RuleNode::Kind::Repeat; }

  int add(NodeId id) {
    if (outline.pattern_nodes[id] >= 0) return outline.pattern_nodes[id];
    GraphPattern::Node node;
    if (is_op(id)) {
      const std::span<const NodeId> operands = rule_[id].operands();
      node.op = rule_[id].op;
      node.head = node.op != nullptr ? GraphPattern::Head::Op : GraphPattern::Head::AnyElementwise;
      if (std::ranges::none_of(operands, [&](NodeId operand) { return is_repeat(operand); })) {
        for (const NodeId operand : operands) node.operands.push_back(add(operand));
      } else {
        anchor(id, node);
      }
    }
    return outline.pattern_nodes[id] = pattern.add(std::move(node));
  }

  void anchor(NodeId id, GraphPattern::Node& node) {
    const std::span<const NodeId> operands = rule_[id].operands();
    std::vector<std::pair<int, NodeId>> candidates;
    for (int k = 0; k < operands.size(); ++k) {
      const RuleNode& operand = rule_[operands[k]];
      const bool surely_occurs = !is_repeat(operands[k]) || operand.integer > 0;
      const NodeId body = is_repeat(operands[k]) ? operand.args[0] : operands[k];
      if (surely_occurs && is_op(body)) candidates.emplace_back(k, body);
    }
    if (candidates.empty()) {
      node.rule = GraphPattern::Operands::Any;
      return;
    }
    variants = std::max(variants, candidates.size());
    const auto [position, body] = candidates[std::min(variant_, candidates.size() - 1)];
    outline.anchors[id] = position;
    node.rule = GraphPattern::Operands::Including;
    node.operands = {add(body)};
  }

  const Rule& rule_;
  size_t variant_;
};

using SharedTarget = std::shared_ptr<const ir::Target>;

/// A rule that asks for a `panel` is tried with each width that the target names.
void append_rewrites(const Rule& rule, const SharedTarget& target, std::vector<Rewrite>& rewrites) {
  const bool has_panel =
      std::ranges::any_of(rule.nodes, [](const RuleNode& node) { return node.calls("panel"); });
  const size_t widths = has_panel ? target->panel_widths(ElementType::F32, 1).size() : 1;
  for (size_t variant = 0, variants = 1; variant < variants; ++variant) {
    Outliner outliner(rule, target, variant);
    variants = std::max(variants, outliner.variants);
    for (Outline& outline = outliner.outline; outline.width < widths; ++outline.width) {
      rewrites.push_back({.name = rule.name,
                          .numerics = rule.numerics,
                          .grows = rule.is_growing,
                          .pattern = outliner.pattern,
                          .apply = [outline](Match& match) { apply_rule(outline, match); },
                          .is_one_way = rule.is_one_way});
    }
  }
}

}  // namespace

std::string_view why_excluded(const RuleSelection& selection, const Rule& rule) {
  if (rule.is_among(selection.disabled)) return "it is disabled";
  if (rule.is_lowering) return "it is marked 'lowering', and takes no part in the search";
  if (rule.is_layout && !selection.with_layout)
    return "it is marked 'layout', which is only for isoform's own kernels";
  const auto is_moved = [&](const RuleNode& node) {
    return node.is_matched && node.op == selection.moved;
  };
  if (selection.moved && !rule.is_storage &&
      (rule.numerics != Numerics::Strict || std::ranges::none_of(rule.nodes, is_moved))) {
    return "the program is only laid out";
  }
  return rule.numerics > selection.numerics ? "it is relaxed, and the numerics are strict" : "";
}

std::vector<Rewrite> make_rewrites(const Rule& rule, const ir::Target& target) {
  std::vector<Rewrite> rewrites;
  append_rewrites(rule, std::make_shared<ir::Target>(target), rewrites);
  return rewrites;
}

std::vector<Rewrite> make_rewrites(std::span<const Rule> rules, const RuleSelection& selection,
                                   const ir::Target& target) {
  std::vector<Rewrite> rewrites;
  const SharedTarget shared = std::make_shared<ir::Target>(target);
  for (const Rule& rule : rules) {
    if (rule.is_storage != selection.is_storage || !why_excluded(selection, rule).empty()) continue;
    const size_t first = rewrites.size();
    append_rewrites(rule, shared, rewrites);
    for (Rewrite& rewrite : std::span(rewrites).subspan(first))
      rewrite.is_watched = rule.is_among(selection.watched);
  }
  return rewrites;
}

Derivation decompose_packs(const ir::Program& program) {
  std::vector<Rewrite> rewrites;
  for (const Rule& rule : library()) {
    if (rule.is_lowering) append_rewrites(rule, std::make_shared<ir::Target>(), rewrites);
  }
  const Bans analyses{.rules = {std::string(kFoldRule), std::string(kIndexMapRule)}};
  const Saturation saturation = saturate(program, rewrites, {.nodes = 4 * ir::kMaxOps}, analyses);
  ir::Choice choice;
  for (const ir::Alternatives::Class& forms : saturation.alternatives().classes) {
    const auto plain = std::ranges::find_if(forms.nodes, [](const ir::Node& node) {
      return !node.is(ir::kPack) && !node.is(ir::kUnpack);
    });
    choice.push_back(
        plain == forms.nodes.end() ? 0 : static_cast<int32_t>(plain - forms.nodes.begin()));
  }
  return saturation.derive(choice);
}

}  // namespace isoform::rules
