#include "rules/dsl/instance.h"

#include <algorithm>
#include <utility>

#include "ir/interpreter.h"
#include "ir/limits.h"
#include "rules/dsl/declared_op.h"
#include "rules/dsl/evaluator.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

using ir::SymbolicType;

/// Builds a left side from the bottom up, and binds each variable to a Chooser's answer.
class LeftBuilder {
 public:
  LeftBuilder(const Rule& rule, Chooser& chooser, Evaluator& evaluator)
      : rule_(rule), chooser_(chooser), evaluator_(evaluator) {}

  /// `given` is the type that the place dictates, if it does.
  TermId build(NodeId id, const Place& place, const std::optional<SymbolicType>& given = {}) {
    if (evaluator_.is_bound(id)) return std::get<TermRef>(evaluator_.value(id)).id;
    const RuleNode& node = rule_[id];
    TermId term = 0;
    if (node.kind == RuleNode::Kind::Op || node.kind == RuleNode::Kind::Apply) {
      term = build_op(node);
    } else {
      const SymbolicType type =
          given ? *given : chooser_.tensor(with_stated_type(id, telling_place(id, place)));
      term = node.kind == RuleNode::Kind::Splat
                 ? build_splat(node.args[0], type)
                 : evaluator_.add_term(
                       {.kind = Instance::Term::Kind::Variable, .type = type, .name = node.name});
    }
    evaluator_.bind(id, TermRef{term});
    return term;
  }

 private:
  struct Operand {
    NodeId node;
    int turn;
  };

  /// A broadcast takes anything, so it says more of a variable that another op has it as its
  /// indices.
  Place telling_place(NodeId id, const Place& place) const {
    const auto is_indexed_by_it = [&](const RuleNode& node) {
      const bool is_indexing = node.op == &ir::kGather || node.op == &ir::kSegmentSum;
      if (!is_indexing) return false;
      const RuleNode& indices = rule_[node.args[1]];
      return (indices.op == &ir::kConvert ? indices.args[0] : node.args[1]) == id;
    };
    const bool is_index =
        place.op == &ir::kBroadcastInDim && std::ranges::any_of(rule_.nodes, is_indexed_by_it);
    return is_index ? Place{.op = &ir::kGather, .position = 1} : place;
  }

  /// The literal in a condition `what(variable) == literal`.
  std::optional<int64_t> stated(std::string_view what, NodeId variable) const {
    for (std::vector<NodeId> pending = rule_.conditions; !pending.empty();) {
      const NodeId condition = pending.back();
      pending.pop_back();
      if (rule_[condition].calls("and"))
        pending = ir::join(std::move(pending), rule_[condition].args);
      if (!rule_[condition].calls("==")) continue;
      const RuleNode &asked = rule_[rule_[condition].args[0]],
                     &answer = rule_[rule_[condition].args[1]];
      if (asked.calls(what) && asked.args[0] == variable && answer.kind == RuleNode::Kind::Literal)
        return answer.integer;
    }
    return std::nullopt;
  }

  Place with_stated_type(NodeId variable, Place place) const {
    if (const auto element = stated("element", variable))
      place.element = static_cast<ElementType>(*element);
    if (const auto rank = stated("rank", variable); rank && *rank <= ir::kMaxRank)
      place.rank = static_cast<int>(*rank);
    return place;
  }

  bool is_free(NodeId id) const {
    return rule_[id].kind == RuleNode::Kind::Variable && !evaluator_.is_bound(id);
  }

  TermId build_splat(NodeId fill, const SymbolicType& type) {
    if (is_free(fill)) {
      const bool is_counted = std::ranges::any_of(rule_.nodes, [&](const RuleNode& node) {
        return node.calls(kScalarAsInteger) && node.args[0] == fill;
      });
      evaluator_.bind(fill, Datum(is_counted && ir::is_integer(type.element)
                                      ? chooser_.whole_number(type.element)
                                      : chooser_.scalar(type.element)));
    }
    const ir::Expr value = evaluator_.scalar(fill, type.element);
    if (value->type != type.element) fail("a constant has two types");
    return evaluator_.add_term({.kind = Instance::Term::Kind::Splat, .type = type, .value = value});
  }

  int count_turns(const RuleNode& repeat) {
    const std::span variables = std::span(repeat.args).subspan(1);
    int turns = -1;
    for (const NodeId variable : variables) turns = std::max(turns, evaluator_.length(variable));
    if (turns < 0) turns = chooser_.count();
    if (turns < repeat.integer) fail("too few operands");
    for (const NodeId variable : variables) {
      const int known = evaluator_.length(variable);
      if (known >= 0 && known != turns) fail("lists of operands differ in length");
      evaluator_.set_length(variable, turns);
    }
    return turns;
  }

  std::vector<Operand> list_operands(const RuleNode& node) {
    std::vector<Operand> operands;
    for (const NodeId id : node.operands()) {
      if (rule_[id].kind != RuleNode::Kind::Repeat) {
        operands.push_back({id, evaluator_.turn()});
        continue;
      }
      const int turns = count_turns(rule_[id]);
      for (int turn = 0; turn < turns; ++turn) operands.push_back({rule_[id].args[0], turn});
    }
    const bool fits = node.op != nullptr ? operands.size() + 1 >= node.op->operands.size()
                                         : !operands.empty() && operands.size() <= 3;
    if (!fits) fail("no such op takes {} operands", operands.size());
    return operands;
  }

  /// What `op` makes of the type of a variable or splat, given the operands built so far.
  std::optional<SymbolicType> dictated_type(const ir::OpDef* op, size_t position, bool is_splat,
                                            std::span<const TermId> terms) const {
    if (op == nullptr) return std::nullopt;
    if (op->next_operand)
      return op->next_operand(evaluator_.types({terms.begin(), terms.begin() + position}));
    if (op->role(position) == ir::Role::Filler && terms[0] >= 0) {
      return SymbolicType{evaluator_.type(terms[0]).element, {}};
    }
    if (!is_splat || !op->has(ir::kElementwise)) return std::nullopt;
    const bool has_predicate = op->scalar == ir::ScalarOp::Select;
    for (size_t k = has_predicate ? 1 : 0; k < terms.size(); ++k) {
      if (terms[k] < 0) continue;
      SymbolicType type = evaluator_.type(terms[k]);
      if (has_predicate && position == 0) type.element = ElementType::I1;
      return type;
    }
    return std::nullopt;
  }

  TermId build_op(const RuleNode& node) {
    const std::vector<Operand> operands = list_operands(node);
    const bool is_elementwise = node.op == nullptr || node.op->has(ir::kElementwise);
    const bool is_in_order = node.op != nullptr && node.op->next_operand != nullptr;
    const int turn = evaluator_.turn();
    std::vector<TermId> terms(operands.size(), -1);
    std::vector<SymbolicType> known;
    for (const bool splats : {false, true}) {
      for (int k = 0; k < operands.size(); ++k) {
        if ((rule_[operands[k].node].kind == RuleNode::Kind::Splat && !is_in_order) != splats)
          continue;
        evaluator_.set_turn(operands[k].turn);
        terms[k] = build(operands[k].node, {node.op, is_elementwise, k, known},
                         dictated_type(node.op, k, splats, terms));
        known.push_back(evaluator_.type(terms[k]));
      }
    }
    evaluator_.set_turn(turn);

    const std::vector<SymbolicType> types = evaluator_.types(terms);
    Operation operation{node.op};
    if (node.op == nullptr) {
      if (is_free(node.args[0])) evaluator_.bind(node.args[0], Datum(chooser_.function(types)));
      operation = std::get<Operation>(evaluator_.value(node.args[0]));
    }
    std::vector<ir::Attribute>& attrs = operation.attrs;
    for (const NodeId attr : node.attributes()) {
      if (is_free(attr)) evaluator_.bind(attr, chooser_.attribute(*node.op, types, attrs));
      attrs.push_back(evaluator_.attribute(attr, *node.op, types, attrs));
    }
    const TermId term = evaluator_.add_op(*operation.op, std::move(terms), attrs);
    // A program holds only canonical attributes, so no other spelling can match.
    if (evaluator_.instance().terms[term].attrs != attrs) fail("the attributes are not canonical");
    return term;
  }

  const Rule& rule_;
  Chooser& chooser_;
  Evaluator& evaluator_;
};

std::function<ir::Affines(const ir::Affines&)> sum_map(const std::optional<SumMap>& map,
                                                       const Evaluator& evaluator) {
  if (!map) return nullptr;
  return [map = *map, before = evaluator](const ir::Affines& index) {
    Evaluator evaluator = before;
    evaluator.bind(map.index, Datum(index));
    return std::get<ir::Affines>(evaluator.value(map.image));
  };
}

}  // namespace

std::optional<Instance> instantiate(const Rule& rule, Chooser& chooser, const Review& review) {
  Evaluator evaluator(rule, chooser);
  Instance& instance = evaluator.instance();
  bool applies = false;
  try {
    LeftBuilder builder(rule, chooser, evaluator);
    for (const NodeId root : rule.left) instance.left.push_back(builder.build(root, {}));
    applies = evaluator.assume_conditions() && evaluator.assume_range_premises();
    if (applies) evaluator.build_right();
  } catch (const NeedsNumber&) {
    throw;
  } catch (const Unavailable&) {
    return std::nullopt;
  } catch (const Error& error) {
    instance.right.clear();
    instance.right_error = error.what();
  }
  if (review && instance.left.size() == rule.left.size()) review(evaluator, applies);
  if (!applies) return std::nullopt;
  auto to_right = sum_map(rule.to_right, evaluator);
  instance.to_left = sum_map(rule.to_left, evaluator);
  instance.to_right = std::move(to_right);
  return std::move(instance);
}

ir::Values build_terms(const Instance& instance, ir::Builder& b,
                       const std::function<ir::Value(TermId)>& variable) {
  ir::Values values;
  for (const Instance::Term& term : instance.terms) {
    if (term.kind == Instance::Term::Kind::Op) {
      values.push_back(b.add(*term.op, ir::pick(values, term.operands), term.attrs));
    } else if (term.kind == Instance::Term::Kind::Splat) {
      values.push_back(b.splat(ir::interpret(term.value, {}, {}).at(0), term.type.shape));
    } else {
      const ir::Value any = variable(static_cast<TermId>(values.size()));
      values.push_back(term.narrow ? b.convert(b.convert(any, *term.narrow), term.type.element)
                                   : any);
    }
  }
  return values;
}

}  // namespace isoform::rules
