#include "rules/dsl/evaluator.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ir/ops/ops.h"
#include "ir/ops/winograd.h"
#include "support/error.h"

namespace isoform::rules {

using ir::Affine;
using ir::Affines;
using ir::Expr;
using ir::SymbolicType;

Evaluator::Evaluator(const Rule& rule, Oracle& oracle)
    : rule_(rule), oracle_(oracle), lengths_(rule.nodes.size(), -1) {}

bool Evaluator::is_bound(NodeId node) const {
  const size_t turn = rule_[node].repeats ? turn_ : 0;
  return turn < values_.size() && !std::holds_alternative<std::monostate>(values_[turn][node]);
}

void Evaluator::bind(NodeId node, Datum value) {
  const size_t turn = rule_[node].repeats ? turn_ : 0;
  while (values_.size() <= turn) values_.emplace_back(rule_.nodes.size());
  values_[turn][node] = std::move(value);
}

void Evaluator::bind(NodeId node, const ir::Attribute& value) {
  if (const auto* number = std::get_if<int64_t>(&value)) return bind(node, Datum(Affine(*number)));
  const auto* ints = std::get_if<ir::Ints>(&value);
  bind(node, Datum(ints != nullptr ? ir::to_affines(*ints) : std::get<Affines>(value)));
}

const Datum& Evaluator::value(NodeId node) {
  if (!is_bound(node)) bind(node, evaluate(node));
  return values_[rule_[node].repeats ? turn_ : 0][node];
}

template <class Action>
void Evaluator::for_each_turn(const RuleNode& repeat, Action action) {
  const int turns = lengths_[repeat.args[1]];
  for (const NodeId variable : std::span(repeat.args).subspan(2)) {
    if (lengths_[variable] != turns) {
      fail("'{}' and '{}' stand for different numbers of operands", rule_[repeat.args[1]].name,
           rule_[variable].name);
    }
  }
  const int outer = turn_;
  for (turn_ = 0; turn_ < turns; ++turn_) action(repeat.args[0]);
  turn_ = outer;
}

Datum Evaluator::evaluate(NodeId id) {
  const RuleNode& node = rule_[id];
  switch (node.kind) {
    case RuleNode::Kind::Variable:
      fail("'{}' has no value here", node.name);
    case RuleNode::Kind::Literal:
      return node.sort == Sort::Truth ? Datum(truth(node.integer != 0)) : Affine(node.integer);
    case RuleNode::Kind::Primitive:
      return call(node);
    case RuleNode::Kind::Repeat: {
      Expr every = truth(true);
      for_each_turn(node, [&](NodeId each) { every = both(every, std::get<Expr>(value(each))); });
      return every;
    }
    default: {
      // Where a tensor is only measured, as in shape(...), splats take after the left side.
      const SymbolicType expected =
          instance_.left.empty() ? SymbolicType{} : type(instance_.left[0]);
      return TermRef{tensor(id, expected)};
    }
  }
}

Expr Evaluator::scalar(NodeId node, ElementType element) {
  switch (rule_[node].sort) {
    case Sort::Integer:
      return as_scalar(std::get<Affine>(value(node)), element);
    case Sort::Decimal:
      return Expr::constant(ir::Scalar::of_float(element, rule_[node].decimal));
    default:
      return std::get<Expr>(value(node));
  }
}

ElementType Evaluator::element_of(NodeId node) {
  const Datum& datum = value(node);
  if (const auto* term = std::get_if<TermRef>(&datum)) return type(term->id).element;
  if (const auto* known = std::get_if<Expr>(&datum)) return (*known)->type;
  return static_cast<ElementType>(std::get<Affine>(datum).constant());
}

Datum Evaluator::call(const RuleNode& node) {
  const Primitive& primitive = *node.primitive;
  if (primitive.form == Primitive::Form::Variadic) {
    std::vector<const Datum*> args;
    for (const NodeId arg : node.args) args.push_back(&value(arg));
    return primitive.evaluate({*this, args});
  }
  std::array<const Datum*, 3> slots{};
  std::array<Datum, 3> converted;
  const std::span args(slots.data(), node.args.size());
  for (size_t k = 0; k < args.size(); ++k) {
    const NodeId arg = node.args[k];
    const Sort wanted = primitive.parameters[k];
    args[k] = &converted[k];
    if (wanted == Sort::Element) {
      converted[k] = Affine(static_cast<int64_t>(element_of(arg)));
    } else if (wanted == Sort::Scalar && rule_[arg].sort != Sort::Scalar) {
      converted[k] = scalar(arg, element_of(node.args[1 - k]));
    } else {
      args[k] = &value(arg);
    }
  }
  return node.sort == primitive.result ? primitive.evaluate({*this, args})
                                       : call_on_each(node, args);
}

Datum Evaluator::call_on_each(const RuleNode& node, std::span<const Datum*> args) {
  std::array<const Datum*, 3> lists{};
  std::array<Datum, 3> entries;
  std::optional<size_t> length;
  for (size_t k = 0; k < args.size(); ++k) {
    if (rule_[node.args[k]].sort == node.primitive->parameters[k]) continue;
    lists[k] = std::exchange(args[k], &entries[k]);
    const auto* integers = std::get_if<Affines>(lists[k]);
    const size_t size = integers ? integers->size() : std::get<std::vector<Expr>>(*lists[k]).size();
    if (length && *length != size) fail("lists of {} and {} entries do not line up", *length, size);
    length = size;
  }
  const auto collect = [&]<class Entry>(std::vector<Entry> results) -> Datum {
    results.reserve(*length);
    for (size_t i = 0; i < *length; ++i) {
      for (size_t k = 0; k < args.size(); ++k) {
        if (const auto* integers = std::get_if<Affines>(lists[k])) entries[k] = (*integers)[i];
        if (const auto* truths = std::get_if<std::vector<Expr>>(lists[k])) {
          entries[k] = (*truths)[i];
        }
      }
      results.push_back(std::get<Entry>(node.primitive->evaluate({*this, args})));
    }
    return results;
  };
  return node.sort == Sort::List ? collect(Affines{}) : collect(std::vector<Expr>{});
}

bool Evaluator::decide(const Expr& condition) {
  if (const auto answer = decided(condition)) return *answer;
  const Expr opposite = Expr::apply(ir::ScalarOp::Not, {condition});
  for (const Expr& earlier : instance_.conditions) {
    if (earlier == condition || earlier == opposite) return earlier == condition;
  }
  const bool choice = oracle_.decide(condition);
  instance_.conditions.push_back(choice ? condition : opposite);
  return choice;
}

const Affine& Evaluator::divisor(const Affine& value) {
  if (!value.is_constant()) {
    (is_left_done_ ? instance_.right_valid : instance_.left_valid).push_back(at_least(value, 1));
  }
  return value;
}

ir::Attribute Evaluator::attribute(NodeId node, const ir::OpDef& op,
                                   std::span<const SymbolicType> operands,
                                   std::span<const ir::Attribute> earlier) {
  const ir::AttrSpec& spec = op.attrs[earlier.size()];
  const Datum& datum = value(node);
  const auto* number = std::get_if<Affine>(&datum);
  if (spec.kind == ir::AttrKind::Map) return std::get<Affines>(datum);
  if (spec.kind != ir::AttrKind::Amounts) {
    if (number != nullptr) return as_number(*number);
    return as_numbers(std::get<Affines>(datum));
  }
  Affines repeated;
  if (number != nullptr) {
    const std::optional<int> count = op.amount_count(operands, earlier);
    if (!count) fail("the {} of {} must be a list", spec.name, op.name);
    repeated.assign(*count, *number);
  }
  const Affines& amounts = number != nullptr ? repeated : std::get<Affines>(datum);
  if (std::ranges::all_of(amounts, &Affine::is_constant)) return ir::to_ints(amounts);
  return amounts;
}

TermId Evaluator::add_term(Instance::Term term) {
  instance_.terms.push_back(std::move(term));
  return static_cast<TermId>(instance_.terms.size() - 1);
}

std::vector<SymbolicType> Evaluator::types(std::span<const TermId> terms) const {
  std::vector<SymbolicType> result;
  result.reserve(terms.size());
  for (const TermId term : terms) result.push_back(type(term));
  return result;
}

TermId Evaluator::add_op(const ir::OpDef& op, std::vector<TermId> operands,
                         std::vector<ir::Attribute> attrs) {
  if (op.canonicalize != nullptr) op.canonicalize(attrs);
  ir::Guard& needs = is_left_done_ ? instance_.right_valid : instance_.left_valid;
  SymbolicType result = ir::OpView(op, types(operands), attrs, &needs).infer();
  if (op.declared) {
    for (const Expr& condition : op.declared->conditions(types(operands), attrs)) assume(condition);
  }
  return add_term(
      {Instance::Term::Kind::Op, std::move(result), &op, std::move(operands), std::move(attrs)});
}

bool Evaluator::takes_type_from_place(NodeId id) const {
  const RuleNode& node = rule_[id];
  if (is_bound(id)) return false;
  if (node.kind == RuleNode::Kind::Splat) return true;
  const auto is_splat = [&](NodeId arg) { return rule_[arg].kind == RuleNode::Kind::Splat; };
  return node.kind == RuleNode::Kind::Op && node.op->has(ir::kElementwise) &&
         std::ranges::all_of(node.operands(), is_splat);
}

TermId Evaluator::tensor(NodeId id, const SymbolicType& expected) {
  const RuleNode& node = rule_[id];
  if (is_bound(id) || node.kind == RuleNode::Kind::Variable) return std::get<TermRef>(value(id)).id;
  if (node.kind == RuleNode::Kind::Splat) {
    // Not remembered, since each place and each turn gives it a type anew.
    const Expr fill = scalar(node.args[0], expected.element);
    return add_term(
        {.kind = Instance::Term::Kind::Splat, .type = {fill->type, expected.shape}, .value = fill});
  }
  const TermId term = build_op(node, expected);
  bind(id, TermRef{term});
  return term;
}

TermId Evaluator::build_op(const RuleNode& node, const SymbolicType& expected) {
  Operation operation{node.op};
  if (node.kind == RuleNode::Kind::Apply) operation = std::get<Operation>(value(node.args[0]));
  const ir::OpDef& op = *operation.op;
  const bool is_elementwise = node.kind == RuleNode::Kind::Apply || op.has(ir::kElementwise);
  const auto is_predicate = [&](size_t k) { return k == 0 && op.scalar == ir::ScalarOp::Select; };

  // Splats wait until their siblings have given them a type.
  std::vector<TermId> operands;
  std::vector<std::pair<size_t, NodeId>> waiting;
  SymbolicType place{expected.element, is_elementwise ? expected.shape : Affines{}};
  const auto add_operand = [&](NodeId operand) {
    if (op.next_operand)
      return operands.push_back(tensor(operand, op.next_operand(types(operands)).value_or(place)));
    if (!rule_[operand].repeats && takes_type_from_place(operand)) {
      waiting.emplace_back(operands.size(), operand);
      operands.push_back(-1);
      return;
    }
    operands.push_back(tensor(operand, place));
    const SymbolicType& sibling = type(operands.back());
    if (is_elementwise) place.shape = sibling.shape;
    if (is_elementwise ? !is_predicate(operands.size() - 1) : operands.size() == 1) {
      place.element = sibling.element;
    }
  };
  for (const NodeId operand : node.operands()) {
    if (rule_[operand].kind == RuleNode::Kind::Repeat) {
      for_each_turn(rule_[operand], add_operand);
    } else {
      add_operand(operand);
    }
  }
  for (const auto& [k, operand] : waiting) {
    operands[k] =
        tensor(operand, is_predicate(k) ? SymbolicType{ElementType::I1, place.shape} : place);
  }

  if (!node.attributes().empty()) {
    const std::vector<SymbolicType> operand_types = types(operands);
    for (const NodeId attr : node.attributes()) {
      operation.attrs.push_back(attribute(attr, op, operand_types, operation.attrs));
    }
  }
  return add_op(op, std::move(operands), std::move(operation.attrs));
}

bool Evaluator::assume_elements() {
  for (const Instance::Term& term : instance_.terms) {
    for (const Affine& size : term.type.shape) {
      if (const std::optional<bool> has_some = at_least(size, 1).decided()) {
        if (!*has_some) return false;
        continue;
      }
      const Expr is_positive = Expr::if_else({at_least(size, 1)}, truth(true), truth(false));
      if (std::ranges::count(instance_.conditions, is_positive) == 0) {
        instance_.conditions.push_back(is_positive);
      }
    }
  }
  return true;
}

bool Evaluator::assume(const Expr& condition) {
  const std::optional<bool> answer = decided(condition);
  if (!answer) instance_.conditions.push_back(condition);
  return answer != false;
}

bool Evaluator::assume_conditions() {
  is_left_done_ = true;
  if (rule_.needs_elements && !assume_elements()) return false;
  for (conditions_met_ = 0; conditions_met_ < std::ssize(rule_.conditions); ++conditions_met_) {
    if (!assume(std::get<Expr>(value(rule_.conditions[conditions_met_])))) return false;
  }
  const auto rounds = [](const Instance::Term& term) { return ir::is_float(term.type.element); };
  const auto is_open = [](const Instance::Term& term) { return ir::is_open(term.type.shape); };
  instance_.needs_stability = rule_.is_stable_anyway &&
                              std::ranges::any_of(instance_.terms, rounds) &&
                              !decided(std::get<Expr>(value(*rule_.is_stable_anyway)))
                                   .value_or(std::ranges::none_of(instance_.terms, is_open));
  return true;
}

std::pair<Expr, Expr> Evaluator::bounds(const RangePremise& premise) {
  const ElementType element = element_of(premise.variable);
  if (premise.bounds) {
    return {scalar(premise.bounds->first, element), scalar(premise.bounds->second, element)};
  }
  ir::Scalar low = ir::Scalar::lowest(element), high = ir::Scalar::highest(element);
  if (ir::is_float(element)) --low.bits, --high.bits;  // Next to the infinities.
  return {Expr::constant(low), Expr::constant(high)};
}

bool Evaluator::assume_range_premises() {
  using enum ir::ScalarOp;
  return std::ranges::all_of(rule_.range_premises, [&](const RangePremise& premise) {
    const TermId x = std::get<TermRef>(value(premise.variable)).id;
    const auto [low, high] = bounds(premise);
    return assume(apply_to_scalars(Ge, {ask({Fact::Lower, x}), low})) &&
           assume(apply_to_scalars(Le, {ask({Fact::Upper, x}), high})) &&
           (premise.bounds || assume(apply_to_scalars(Not, {ask({Fact::MayBeNan, x})})));
  });
}

void Evaluator::build_right() {
  for (size_t k = 0; k < rule_.right.size(); ++k) {
    const SymbolicType expected = type(instance_.left[k]);
    instance_.right.push_back(tensor(rule_.right[k], expected));
  }
}

}  // namespace isoform::rules
