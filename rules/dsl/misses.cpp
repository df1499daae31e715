#include "rules/dsl/misses.h"

#include <algorithm>
#include <map>

#include "ir/ops/ops.h"
#include "ir/rebuild.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::rules {
namespace {

std::string value_text(Sort sort, const Datum& datum, const Evaluator& evaluator) {
  const auto list_text = [](const ir::Affines& list) {
    return '[' + joined(list, ", ", &ir::Affine::str) + ']';
  };
  if (const auto* term = std::get_if<TermRef>(&datum)) {
    return fmt::format("{}{}", ir::name(evaluator.type(term->id).element),
                       list_text(evaluator.type(term->id).shape));
  }
  if (const auto* list = std::get_if<ir::Affines>(&datum)) return list_text(*list);
  if (const auto* scalar = std::get_if<ir::Expr>(&datum)) return (*scalar)->value.str();
  if (const auto* function = std::get_if<Operation>(&datum)) return std::string(function->op->name);
  if (std::get<ir::Affine>(datum).is_open()) return std::get<ir::Affine>(datum).str();
  const int64_t number = std::get<ir::Affine>(datum).constant();
  const auto kind = sort == Sort::Integer   ? ir::AttrKind::Number
                    : sort == Sort::Element ? ir::AttrKind::Element
                                            : ir::AttrKind::Combiner;
  return ir::str({"", kind}, number);
}

class NearestMiss {
 public:
  NearestMiss(const Rule& rule, const ir::Alternatives& alternatives)
      : rule_(rule), classes_(alternatives.classes) {}

  Trace::Miss find(NodeId root) {
    Trace::Miss nearest{-1};
    for (const ir::Alternatives::Class& cls : classes_) {
      for (const ir::Node& node : cls.nodes) {
        if (!has_head(rule_[root], node)) continue;
        const Fit fit = fit_operands(rule_[root], node);
        if (fit.ops > nearest.progress) nearest = {fit.ops, fit.fault, node.location};
      }
    }
    if (nearest.progress < 0) nearest.reason = absence_of(rule_[root]);
    return nearest;
  }

 private:
  struct Fit {
    int ops = 0;        ///< Of the pattern, that fit.
    std::string fault;  ///< The first thing that did not.
  };

  static bool has_head(const RuleNode& pattern, const ir::Node& node) {
    return pattern.op != nullptr ? node.op == pattern.op : node.op->has(ir::kElementwise);
  }

  static std::string wanted(const RuleNode& pattern) {
    if (pattern.kind == RuleNode::Kind::Splat) return "a splat";
    return pattern.op != nullptr ? std::string(pattern.op->name) : "an elementwise op";
  }

  std::string absence_of(const RuleNode& root) const {
    const auto is_root = [&](const ir::Node& node) { return has_head(root, node); };
    for (const ir::Alternatives::Class& cls : classes_) {
      const ir::Node& node = cls.nodes[0];
      if (node.is(ir::kWhile) || node.is(ir::kCase)) continue;
      if (std::ranges::any_of(node.bodies(),
                              [&](const ir::Body& body) { return ir::any_node(*body, is_root); })) {
        return fmt::format("{} occurs only inside an op that rules do not look into{}",
                           wanted(root), node.location ? ", at " + node.location->place : "");
      }
    }
    return fmt::format("the program has no {}",
                       root.op != nullptr ? root.op->name : "elementwise op");
  }

  bool is_splat(const ir::Alternatives::Class& cls) const {
    return std::ranges::any_of(cls.nodes, [&](const ir::Node& node) {
      const ir::Node& source =
          node.is(ir::kBroadcastInDim) ? classes_[node.operands[0]].nodes[0] : node;
      return source.is(ir::kConstant) && source.value().is_splat();
    });
  }

  /// -1 ops where the class itself is not what the pattern wants.
  const Fit& fit_class(NodeId id, ir::Value c) {
    if (const auto known = fits_.find({id, c}); known != fits_.end()) return known->second;
    Fit best{.ops = -1};
    if (rule_[id].kind == RuleNode::Kind::Splat) {
      best.ops = is_splat(classes_[c]) ? 1 : -1;
    } else {
      for (const ir::Node& node : classes_[c].nodes) {
        Fit fit = has_head(rule_[id], node) ? fit_operands(rule_[id], node) : best;
        if (fit.ops > best.ops) best = std::move(fit);
      }
    }
    return fits_[{id, c}] = std::move(best);
  }

  Fit fit_operands(const RuleNode& pattern, const ir::Node& node) {
    const std::span<const NodeId> operands = pattern.operands();
    const auto repeats = [&](NodeId id) { return rule_[id].kind == RuleNode::Kind::Repeat; };
    if (std::ranges::any_of(operands, repeats)) {
      return {1, fmt::format("the operands of {} do not fit the '...'", node.op->name)};
    }
    if (operands.size() != node.operands.size()) {
      return {0, fmt::format("{} has {} operands, not {}", node.op->name, node.operands.size(),
                             operands.size())};
    }
    const Fit straight = fit_in_order(operands, node, false);
    const Fit swapped =
        node.op->has(ir::kCommutative) ? fit_in_order(operands, node, true) : straight;
    return swapped.ops > straight.ops ? swapped : straight;
  }

  Fit fit_in_order(std::span<const NodeId> operands, const ir::Node& node, bool is_swapped) {
    Fit all{1};
    for (size_t k = 0; k < operands.size(); ++k) {
      const RuleNode& pattern = rule_[operands[k]];
      if (pattern.kind == RuleNode::Kind::Variable) continue;
      const size_t position = is_swapped ? 1 - k : k;
      const Fit& fit = fit_class(operands[k], node.operands[position]);
      all.ops += std::max(fit.ops, 0);
      if (!all.fault.empty()) continue;
      const ir::Node& found = classes_[node.operands[position]].nodes[0];
      all.fault = fit.ops >= 0 ? fit.fault
                               : fmt::format("operand {} of {} is {}{}, not {}", position + 1,
                                             node.op->name, found.is(ir::kArgument) ? "an " : "",
                                             found.op->name, wanted(pattern));
    }
    return all;
  }

  const Rule& rule_;
  const std::vector<ir::Alternatives::Class>& classes_;
  std::map<std::pair<NodeId, ir::Value>, Fit> fits_;
};

}  // namespace

std::string failed_guard_text(const Rule& rule, Evaluator& evaluator, std::string_view verdict) {
  if (evaluator.conditions_met() < 0)
    return "a tensor is empty, and a relaxed rule with a sum passes over those";
  std::vector<bool> is_asked(rule.nodes.size());
  is_asked[rule.conditions[evaluator.conditions_met()]] = true;
  std::vector<std::string> values;
  evaluator.set_turn(0);
  for (NodeId id = static_cast<NodeId>(rule.nodes.size()); id-- > 0;) {
    const RuleNode& node = rule[id];
    if (!is_asked[id]) continue;
    for (const NodeId arg : node.args) is_asked[arg] = true;
    const bool is_fact = node.primitive && node.primitive->form == Primitive::Form::OfVariable &&
                         node.sort == Sort::Scalar;
    if (!evaluator.is_bound(id) || (!is_fact && node.kind != RuleNode::Kind::Variable)) continue;
    const std::string name =
        is_fact ? fmt::format("{}({})", node.primitive->name, rule[node.args[0]].name)
                : std::string(node.name);
    values.insert(
        values.begin(),
        fmt::format("{} is {}", name, value_text(node.sort, evaluator.value(id), evaluator)));
  }
  return fmt::format("`{}` {}{}", rule.condition_texts[evaluator.conditions_met()], verdict,
                     values.empty() ? "" : ", where " + joined(values));
}

Trace::Miss nearest_miss(const Rule& rule, const ir::Alternatives& alternatives) {
  NearestMiss search(rule, alternatives);
  Trace::Miss nearest;
  for (const NodeId root : rule.left) {
    nearest = search.find(root);
    if (!nearest.reason.empty()) return nearest;
  }
  nearest.reason = "the ops fit, but what the rule calls by one name are different values";
  return nearest;
}

}  // namespace isoform::rules
