#include "verify/rule/refute.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "ir/builder.h"
#include "ir/interpreter.h"
#include "rules/dsl/primitives.h"
#include "support/error.h"
#include "verify/counterexample.h"
#include "verify/index/solver.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Affines;
using ir::Expr;
using ir::Scalar;
using ir::SymbolicType;
using Term = rules::Instance::Term;

namespace {

/// Gives the answers that made an instance again, with a value for every symbol.
class ConcreteChooser : public rules::Chooser {
 public:
  ConcreteChooser(const Choices& choices, Affines symbols, const Suspect& suspect, int round)
      : choices_(choices), symbols_(std::move(symbols)), round_(round), random_(round + 1) {
    for (const auto& [source, value] : suspect.elements) {
      if (round < kFaithfulRounds || random_() % 3 != 0) values_[source] = value;
    }
  }

  int count() override { return choices_.counts.at(counts_++); }

  SymbolicType tensor(const rules::Place&) override {
    const SymbolicType& type = choices_.tensors.at(tensors_++);
    return {type.element, ir::to_affines(numbers(type.shape))};
  }

  ir::Attribute attribute(const ir::OpDef&, std::span<const SymbolicType>,
                          std::span<const ir::Attribute>) override {
    const ir::Attribute& value = choices_.attributes.at(attributes_++);
    const auto* amounts = std::get_if<Affines>(&value);
    return amounts ? numbers(*amounts) : value;
  }

  /// Another op that fits in each round.
  rules::Operation function(std::span<const SymbolicType> operands) override {
    const ElementType result = choices_.function_results.at(functions_++);
    std::vector<rules::Operation> fitting;
    for (const ir::OpDef* op : ir::all_ops()) {
      if (!op->has(ir::kElementwise) || op->operands.size() != operands.size()) continue;
      std::vector<ir::Attribute> attrs;
      if (op == &ir::kCompare) attrs = {ir::attribute(ir::ScalarOp::Lt)};
      if (op == &ir::kConvert) attrs = {ir::attribute(result)};
      try {
        ir::OpView(*op, {operands.begin(), operands.end()}, attrs).infer();
        fitting.push_back({op, attrs});
      } catch (const Error&) {
        continue;
      }
    }
    if (fitting.empty()) fail("no op takes these operands");
    return fitting[(round_ + functions_ - 1) % fitting.size()];
  }

  Expr scalar(ElementType) override { return value_of(choices_.scalars.at(scalars_++)); }

  Expr whole_number(ElementType element) override {
    return rules::as_scalar(numbers({choices_.whole_numbers.at(whole_numbers_++)})[0], element);
  }

  Expr fact(const rules::Question& question, const rules::Instance&) override {
    const auto known = choices_.facts.find(question);
    if (known == choices_.facts.end()) fail("the fact was not part of the instance");
    return value_of(known->second);
  }

  ir::Affine lanes(ElementType element) override {
    // The op that stands for a function variable may give a type that the instance never had.
    const auto known = choices_.lanes.find(element);
    return known == choices_.lanes.end() ? 1 : numbers({known->second})[0];
  }
  ir::Affine panel(ElementType, const ir::Affine&) override {
    return panels_ < choices_.panels.size() ? numbers({choices_.panels[panels_++]})[0] : 1;
  }
  bool decide(const Expr&) override { fail("a truth about numbers is undecided"); }

  /// What the facts promise of a variable. Nothing if no tensor could keep the promise.
  std::optional<ir::ValueRange> range_of(rules::TermId variable, ElementType element) {
    ir::ValueRange range = ir::ValueRange::any(element);
    for (const auto& [asked, symbol] : choices_.facts) {
      if (asked.term != variable) continue;
      const Scalar value = value_of(symbol)->value;
      if (asked.fact == rules::Fact::Lower) range.low = value;
      if (asked.fact == rules::Fact::Upper) range.high = value;
      if (asked.fact == rules::Fact::MayBeNan) range.may_be_nan = value.bits != 0;
    }
    const double low = range.low.to_float(), high = range.high.to_float();
    const bool is_ordered =
        low < high || range.low == range.high || (low == high && std::signbit(low));
    return is_ordered && !std::isnan(low) ? std::optional(range) : std::nullopt;
  }

 private:
  /// Later rounds drop some of the suspect's values.
  static constexpr int kFaithfulRounds = 4;
  /// The first tensors that are tried count up to less than this, so a constant stands out.
  static constexpr int kPastElements = 70;

  ir::Ints numbers(Affines list) const {
    for (ir::Affine& e : list) e = e.substitute({}, symbols_);
    return ir::to_ints(list);
  }

  Expr value_of(const Expr& symbol) {
    if (!values_.contains(symbol->source)) {
      const std::vector<Scalar> edges = edge_values(symbol->type, true);
      const Scalar distinct = Scalar::of_int(symbol->type, kPastElements + std::ssize(values_));
      values_[symbol->source] = round_ == 0 ? distinct : edges[random_() % edges.size()];
    }
    return Expr::constant(values_[symbol->source]);
  }

  const Choices& choices_;
  Affines symbols_;
  int round_;
  std::mt19937 random_;
  std::map<int, Scalar> values_;
  size_t counts_ = 0, tensors_ = 0, attributes_ = 0, functions_ = 0, scalars_ = 0,
         whole_numbers_ = 0, panels_ = 0;
};

/// Prefers a point at which no tensor is empty: it makes a better example.
std::optional<Affines> symbol_values(const SymbolicInstance& instance, const Condition& where,
                                     Affines symbols) {
  Condition has_elements;
  for (const ir::SymbolicType& type : instance.choices.tensors) {
    has_elements = std::move(has_elements) && within(Affines(type.rank(), 0), type.shape);
  }
  Point point;
  if (find_point(where && substitute(has_elements, {}, symbols), point) != Answer::Satisfiable &&
      find_point(where, point) != Answer::Satisfiable) {
    return {};
  }
  point.symbols.resize(std::max(point.symbols.size(), symbols.size()));
  for (ir::Affine& symbol : symbols) symbol = symbol.evaluate({}, point.symbols);
  return symbols;
}

std::optional<std::string> run_both_sides(const rules::Rule& rule, ConcreteChooser& chooser,
                                          const Suspect& suspect) {
  const std::optional<rules::Instance> instance = rules::instantiate(rule, chooser);
  if (!instance || !instance->conditions.empty()) return {};
  ir::Builder builder;
  std::vector<ir::ValueRange> assumed;
  Suspect hint{truth(false)};
  std::map<std::string_view, int> uses;
  std::string types;
  bool keeps_promises = true;
  const ir::Values values = build_terms(*instance, builder, [&](rules::TermId id) {
    const Term& term = instance->terms[id];
    const ir::Type type{term.type.element, ir::to_ints(term.type.shape)};
    for (const auto& [source, value] : suspect.elements) {
      if (source == id) hint.elements.emplace_back(static_cast<int>(assumed.size()), value);
    }
    const std::optional<ir::ValueRange> range = chooser.range_of(id, type.element);
    keeps_promises &= range.has_value();
    assumed.push_back(range.value_or(ir::ValueRange::any(type.element)));
    const std::string name = std::string(term.name) + std::string(uses[term.name]++, '\'');
    types += fmt::format("{} = any {}\n", name, type.str());
    return builder.argument(type, name);
  });
  if (!keeps_promises) return {};
  if (!instance->right_error.empty()) {
    const ir::Program left = builder.finish({values[instance->left[0]]});
    return fmt::format("{}left:  {}\nthe right side is not valid: {}", types,
                       spell(left, left.results()[0]), instance->right_error);
  }
  for (size_t k = 0; k < instance->left.size(); ++k) {
    const ir::Program claim =
        builder.finish({values[instance->left[k]], values[instance->right[k]]});
    if (auto found = find_counterexample(claim, assumed, rule.numerics, {hint})) return found;
  }
  return {};
}

}  // namespace

std::optional<std::string> refute(const rules::Rule& rule, const SymbolicInstance& instance,
                                  const Suspect& suspect, const Affines& symbols) {
  constexpr int kRounds = 24;
  const Choices& choices = instance.choices;
  const bool has_values =
      !choices.scalars.empty() || !choices.facts.empty() || !choices.function_results.empty();
  for (int round = 0; round < (has_values ? kRounds : 1); ++round) {
    try {
      const std::optional<Affines> point = symbol_values(instance, suspect.where, symbols);
      if (!point) return {};
      ConcreteChooser chooser(choices, *point, suspect, round);
      if (auto found = run_both_sides(rule, chooser, suspect)) return found;
    } catch (const Error&) {
      return {};  // The point is past a limit on sizes.
    }
  }
  return {};
}

}  // namespace isoform::verify
