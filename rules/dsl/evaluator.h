#pragma once

#include <optional>
#include <span>
#include <vector>

#include "rules/dsl/instance.h"
#include "rules/dsl/primitives.h"

namespace isoform::rules {

/// Evaluates a rule's expressions once its variables are bound, and collects the terms that they
/// build in an Instance. What cannot be evaluated, such as an invalid op, is an Error.
class Evaluator {
 public:
  Evaluator(const Rule& rule, Oracle& oracle);

  Instance& instance() { return instance_; }
  Oracle& oracle() { return oracle_; }
  const ir::SymbolicType& type(TermId term) const { return instance_.terms[term].type; }

  /// Which turn of a Repeat the nodes that repeat are bound and evaluated at.
  int turn() const { return turn_; }
  void set_turn(int turn) { turn_ = turn; }
  bool is_bound(NodeId node) const;
  void bind(NodeId node, Datum value);
  void bind(NodeId node, const ir::Attribute& value);
  /// How many turns of a variable that repeats are bound; -1 before set_length.
  int length(NodeId variable) const { return lengths_[variable]; }
  void set_length(NodeId variable, int length) { lengths_[variable] = length; }

  const Datum& value(NodeId node);
  /// A Scalar as it is; a number in the given type.
  ir::Expr scalar(NodeId node, ElementType element);
  /// The value of `node` as the attribute of `op` that follows `earlier`.
  ir::Attribute attribute(NodeId node, const ir::OpDef& op,
                          std::span<const ir::SymbolicType> operands,
                          std::span<const ir::Attribute> earlier);

  TermId add_term(Instance::Term term);
  TermId add_op(const ir::OpDef& op, std::vector<TermId> operands,
                std::vector<ir::Attribute> attrs);
  std::vector<ir::SymbolicType> types(std::span<const TermId> terms) const;

  /// Ends the left side, and evaluates the conditions in order. False if one cannot hold.
  bool assume_conditions();
  /// How many held before one did not. -1 if a tensor was empty, where the rule needs elements.
  int conditions_met() const { return conditions_met_; }
  /// Adds the range premises to the conditions, as facts. False if one cannot hold.
  bool assume_range_premises();
  /// The least and the greatest element that a premise allows.
  std::pair<ir::Expr, ir::Expr> bounds(const RangePremise& premise);
  /// Fills in the right side of the instance. Its left side gives splats their types.
  void build_right();

  /// For primitives.
  ir::Expr ask(const Question& question) { return oracle_.fact(question, instance_); }
  bool decide(const ir::Expr& truth);
  const ir::Affine& divisor(const ir::Affine& value);

 private:
  bool assume(const ir::Expr& condition);
  bool assume_elements();
  Datum evaluate(NodeId node);
  Datum call(const RuleNode& node);
  Datum call_on_each(const RuleNode& node, std::span<const Datum*> args);
  ElementType element_of(NodeId node);
  TermId tensor(NodeId node, const ir::SymbolicType& expected);
  TermId build_op(const RuleNode& node, const ir::SymbolicType& expected);
  bool takes_type_from_place(NodeId node) const;
  template <class Action>
  void for_each_turn(const RuleNode& repeat, Action action);

  const Rule& rule_;
  Oracle& oracle_;
  Instance instance_;
  bool is_left_done_ = false;
  int conditions_met_ = -1;
  int turn_ = 0;
  /// By turn, then node. A node that does not repeat has only turn 0.
  std::vector<std::vector<Datum>> values_;
  std::vector<int> lengths_;
};

}  // namespace isoform::rules
