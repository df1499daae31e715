#include <algorithm>

#include "ir/interpreter.h"
#include "ir/ops/ops.h"
#include "rules/graph/graph.h"
#include "rules/graph/ranges.h"
#include "support/bytes.h"
#include "support/error.h"

namespace isoform::rules {

Match Match::State::begin(uint32_t new_cause) {
  cause = new_cause;
  ++serial;
  terms.clear();
  matched.clear();
  relied_on.clear();
  needs_stability = false;
  return Match(*this);
}

Match Match::State::begin(uint32_t new_cause, const GraphPattern& pattern,
                          std::span<const egraph::Binding> found) {
  const Match match = begin(new_cause);
  bindings = found;
  for (size_t k = 0; k < found.size(); ++k) {
    const GraphPattern::Node& wanted = pattern.nodes[k];
    if (wanted.head == GraphPattern::Head::Variable) {
      matched.push_back(variable(found[k].cls));
    } else if (wanted.rule == GraphPattern::Operands::Exactly) {
      Few<Term> operands;
      for (const int operand : wanted.operands) operands.push_back(matched[operand]);
      matched.push_back(existing(found[k].node, std::move(operands)));
    } else {
      matched.push_back(existing(found[k].node));
      if (wanted.operands.empty()) continue;
      (*this)[matched[k]].operands[found[k].position] = matched[wanted.operands[0]];
    }
  }
  return match;
}

Term Match::State::push(DraftTerm term) {
  terms.push_back(std::move(term));
  return static_cast<Term>(terms.size() - 1);
}

Term Match::State::variable(Id cls) {
  if (cls >= variables.size()) variables.resize(graph.nodes.id_count());
  Term& t = variables[cls];
  const bool is_known =
      static_cast<size_t>(t) < terms.size() && (*this)[t].is_variable() && (*this)[t].cls == cls;
  if (!is_known) t = push({.type = graph.facts(cls).type, .node = cls, .cls = cls});
  return t;
}

Term Match::State::existing(Id node, Few<Term> operands) {
  for (const Id own : graph.nodes.original_operands(node)) {
    for (const Term operand : operands) {
      DraftTerm& term = (*this)[operand];
      if (!term.is_variable() || term.has_user) continue;
      term.has_user = graph.nodes.find(term.cls) == graph.nodes.find(own);
      if (term.has_user) term.node = own;
    }
  }
  return push({graph.nodes.op(node).attributes, graph.facts(node).type, std::move(operands), node,
               graph.nodes.class_of(node)});
}

Term Match::State::existing(Id node) {
  Few<Term> operands;
  for (const Id operand : graph.nodes.operands(node)) operands.push_back(variable(operand));
  return existing(node, std::move(operands));
}

std::optional<Term> Match::State::build(LabelId label, std::span<const Term> operands) {
  Few<TypeId> types;
  for (const Term operand : operands) types.push_back((*this)[operand].type);
  const std::optional<TypeId> type = graph.vocabulary.infer(label, {types.data(), types.size()});
  if (!type) return std::nullopt;
  return push({label, *type, Few<Term>(operands.begin(), operands.end())});
}

std::optional<Term> Match::State::spell(Term t) {
  if ((*this)[t].spelling) return (*this)[t].spelling;
  const KnownConstant constant = graph.facts((*this)[t].cls).constant;
  if (constant.form == KnownConstant::Form::Unknown) return std::nullopt;
  Few<Term> operands;
  if (graph.label(constant.node).is(ir::kBroadcastInDim)) {
    operands.push_back(existing(constant.literal, {}));
  }
  const Term spelling = existing(constant.node, std::move(operands));
  return (*this)[t].spelling = spelling;
}

Term Match::State::definition(Id id, std::unordered_map<Id, Term>& made) {
  const Id node = graph.defining_node(id);
  if (const auto known = made.find(node); known != made.end()) return known->second;
  Few<Term> operands;
  for (const Id operand : graph.nodes.original_operands(node)) {
    operands.push_back(definition(operand, made));
  }
  return made[node] = existing(node, std::move(operands));
}

void Match::State::insert(Term t, const Descent& descent) {
  DraftTerm& term = (*this)[t];
  if (term.node != kNoId) return;
  Few<Id> operands;
  for (const Term operand : term.operands) {
    insert(operand, descent);
    operands.push_back((*this)[operand].node);
  }
  term.node = graph.add(term.label, term.type, {operands.data(), operands.size()}, descent);
  term.cls = graph.nodes.find(term.node);
}

void Match::State::list_nodes(Term t, std::vector<Id>& listed) {
  const DraftTerm& term = (*this)[t];
  for (const Term operand : term.operands) {
    if (!(*this)[operand].is_variable()) list_nodes(operand, listed);
  }
  listed.push_back(term.node);
}

Term Match::operator[](int pattern_node) const { return state_.matched[pattern_node]; }

int Match::position(int pattern_node) const {
  return static_cast<int>(state_.bindings[pattern_node].position);
}

const ir::Type& Match::type(Term t) const { return state_.graph.vocabulary.type(state_[t].type); }

const ir::OpDef* Match::op(Term t) const {
  return state_[t].is_variable() ? nullptr : state_.graph.vocabulary.label(state_[t].label).op;
}

const ir::Attributes& Match::attrs(Term t) const {
  expect(!state_[t].is_variable(), "a variable has no attributes");
  return state_.graph.vocabulary.label(state_[t].label).attrs;
}

Terms Match::operands(Term t) const {
  return {state_[t].operands.begin(), state_[t].operands.end()};
}

bool Match::same_class(Term a, Term b) const {
  return a == b || (state_[a].cls != kNoId && state_[a].cls == state_[b].cls);
}

bool Match::depends_only_on_weights(Term t) const {
  if (state_[t].node != kNoId) return state_.graph.facts(state_[t].node).depends_only_on_weights;
  if (type(t).is_open() || state_.graph.vocabulary.label(state_[t].label).is_open) return false;
  return std::ranges::all_of(state_[t].operands,
                             [&](Term operand) { return depends_only_on_weights(operand); });
}

bool Match::is_invariant(Term t) const { return state_.graph.facts(state_[t].node).is_invariant; }

// The claim spells an op out, so the facts of an op must follow from its operands there. Only a
// variable may use those of its class.

std::optional<ir::Scalar> Match::splat_value(Term t) {
  const TensorGraph& graph = state_.graph;
  if (state_[t].is_variable()) {
    if (graph.facts(state_[t].cls).constant.form != KnownConstant::Form::Splat) return std::nullopt;
    return splat_value(*state_.spell(t));
  }
  const Label& label = graph.vocabulary.label(state_[t].label);
  if (label.is(ir::kConstant)) return label.splat;
  if (!label.op->has(ir::kElementwise) && !label.op->has(ir::kMovesData)) return std::nullopt;

  Few<ir::Scalar> values;
  for (size_t k = 0; k < state_[t].operands.size(); ++k) {
    const std::optional<ir::Scalar> value = splat_value(state_[t].operands[k]);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  if (label.op->has(ir::kMovesData)) {
    if (std::ranges::count(values, values[0]) != std::ssize(values)) return std::nullopt;
    return values[0];
  }
  std::vector<ir::Tensor> scalars(values.begin(), values.end());
  std::vector<ir::Type> types;
  for (const ir::Tensor& scalar : scalars) types.push_back(scalar.type());
  return ir::interpret(ir::define(*label.op, types, label.attrs), {}, scalars).at(0);
}

std::optional<ir::Tensor> Match::constant_value(Term t) {
  if (type(t).count() > kMaxFoldedElements || type(t).is_open()) return std::nullopt;
  if (state_[t].is_variable()) {
    const std::optional<Term> spelling = state_.spell(t);
    return spelling ? constant_value(*spelling) : std::nullopt;
  }
  const Label& label = state_.graph.vocabulary.label(state_[t].label);
  if (label.is(ir::kConstant)) return label.value();
  if (!label.op->define || label.is_open) return std::nullopt;

  std::vector<ir::Tensor> values;
  std::vector<ir::Type> types;
  for (const Term operand : operands(t)) {
    std::optional<ir::Tensor> value = constant_value(operand);
    if (!value) return std::nullopt;
    types.push_back(value->type());
    values.push_back(std::move(*value));
  }
  return ir::interpret(ir::define(*label.op, types, label.attrs), type(t).shape, values);
}

ir::ValueRange Match::range(Term t) {
  if (state_[t].is_variable()) {
    // The claim assumes one range, so the first answer stands even if a merge improves the facts.
    DraftTerm& term = state_[t];
    if (term.range == kAbsent) term.range = state_.graph.facts(term.cls).range;
    return state_.graph.range(term.cls, term.range);
  }
  std::vector<RangedOperand> ranged;
  for (const Term operand : operands(t)) ranged.push_back({&type(operand), range(operand)});
  return result_range(*op(t), attrs(t), type(t), ranged);
}

bool Match::fits(Term variable, ElementType narrow) {
  DraftTerm& term = state_[variable];
  if (!term.is_variable() || state_.graph.narrowest(term.node) != narrow) return false;
  term.narrow = narrow;
  return true;
}

const WeightSample* Match::sample(Term t) {
  return depends_only_on_weights(t) ? state_.graph.sample(state_[t].cls) : nullptr;
}

std::optional<ir::Tensor> Match::whole_value(Term t) const {
  if (!depends_only_on_weights(t)) return std::nullopt;
  return state_.graph.whole_value(state_[t].cls);
}

bool Match::recall(const ir::Tensor& weights, int question, const std::function<bool()>& test) {
  const auto [entry, is_new] =
      state_.graph.findings.try_emplace({weights.data(), weights.type().shape, question});
  if (is_new) {
    entry->second = {weights, test()};
    weights.shared_bytes().page_out();
  }
  return entry->second.second;
}

bool Match::trusts_premises() const { return state_.graph.trusts_premises; }

bool Match::have_same_elements(Term a, Term b) const {
  return state_.graph.have_same_elements(state_[a].cls, state_[b].cls);
}

void Match::rely_on(std::string_view fact, Terms terms) {
  state_.relied_on.emplace_back(fact, std::move(terms));
}

bool Match::is_known_within(Term variable, const ir::ValueRange& required) const {
  const DraftTerm& term = state_[variable];
  const PoolIndex witness = term.range != kAbsent ? term.range : state_.graph.facts(term.cls).range;
  return range_contains(required, state_.graph.range(term.cls, witness));
}

void Match::require(Term variable, const ir::ValueRange& required) {
  const bool is_settled = is_known_within(variable, required);
  if (is_settled && (state_[variable].range != kAbsent || state_[variable].spelling)) return;
  if (is_settled) range(variable);
  state_[variable].premise = {required, is_settled};
}

void Match::require_stability() { state_.needs_stability = true; }

Terms Match::forms(Term t, const ir::OpDef* wanted) {
  const TensorGraph& graph = state_.graph;
  Terms found;
  if (!graph.nodes.is_indexed(state_[t].cls)) return found;
  for (const egraph::EGraph::Entry& member : graph.nodes.members(state_[t].cls)) {
    if ((!wanted || graph.label(member.node).is(*wanted)) && !graph.is_idle(member.node)) {
      found.push_back(state_.existing(member.node));
    }
  }
  return found;
}

void Match::refine(Term parent, int operand, Term form) {
  expect(same_class(state_[parent].operands[operand], form), "not a form of that operand");
  state_[parent].operands[operand] = form;
  state_.matched.push_back(form);
}

Term Match::definition(Term weight) {
  std::unordered_map<Id, Term> made;
  return state_.definition(state_[weight].cls, made);
}

bool Match::is_first_visit(Term t, int64_t purpose) {
  return state_.graph.visits.emplace(state_.cause, state_[t].cls, purpose).second;
}

std::optional<Term> Match::add(const ir::OpDef& op, std::span<const Term> operands,
                               std::vector<ir::Attribute> attrs) {
  try {
    const ir::Attributes canonical = ir::canonical_attributes(op, std::move(attrs));
    return state_.build(state_.graph.vocabulary.intern(op, canonical), operands);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Term> Match::copy(Term like, std::span<const Term> operands) {
  expect(!state_[like].is_variable(), "a variable has no op to copy");
  return state_.build(state_[like].label, operands);
}

Term Match::constant(const ir::Tensor& value) {
  if (value.type().rank() > 0 && value.is_splat()) return splat(value.at(0), value.type().shape);
  return add(ir::kConstant, {}, {value}).value();
}

Term Match::splat(ir::Scalar value, const ir::Amounts& shape) {
  const Term scalar = constant(ir::Tensor(value));
  if (shape.empty()) return scalar;
  return add(ir::kBroadcastInDim, {&scalar, 1}, {shape, ir::Ints{}}).value();
}

bool Match::is_watched() const { return state_.graph.causes[state_.cause].is_watched; }

void Match::missed(Term root, int progress, const std::function<std::string()>& reason) {
  TensorGraph& graph = state_.graph;
  std::optional<Trace::Miss>& furthest = graph.causes[state_.cause].furthest_miss;
  if (!is_watched() || (furthest && furthest->progress >= progress)) return;
  furthest = {progress, reason(), graph.input[graph.origin(state_[root].node)].location};
}

void Match::equate(Term left, Term right) {
  TensorGraph& graph = state_.graph;
  expect(state_[left].node != kNoId, "the left side must have been matched");
  if (state_[left].type != state_[right].type) {
    throw CheckFailed(fmt::format("rule '{}' turns {} into {}", graph.causes[state_.cause].name,
                                  type(left).str(), type(right).str()));
  }
  Descent descent{graph.origin(state_[left].node), state_.needs_stability};
  std::optional<Precision> asked;
  const auto inherit = [&](Term t) {
    if (state_[t].is_variable()) return;
    const Id node = state_[t].node;
    descent.is_regrouped |= graph.is_regrouped(node);
    if (graph.label(node).is_contraction()) asked = std::max(asked, {graph.facts(node).precision});
  };
  inherit(left);
  std::ranges::for_each(state_.matched, inherit);
  // Products that were written one by one had all their digits.
  descent.precision = asked.value_or(Precision::Highest);
  state_.insert(right, descent);
  constexpr size_t kMostTraced = 4;
  if (Cause& cause = graph.causes[state_.cause];
      cause.is_watched && cause.right_sides.size() < kMostTraced) {
    state_.list_nodes(right, cause.right_sides.emplace_back());
  }
  graph.merge(state_, left, right);
}

}  // namespace isoform::rules
