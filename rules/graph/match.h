#pragma once

// The e-graph of tensor programs, as a rewrite sees it.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/step.h"

namespace isoform::rules {

struct WeightSample {
  ir::Tensor elements;              ///< At even steps along each axis; all, if there are few.
  std::vector<ir::Tensor> sources;  ///< The constants that it is made of.
};

/// The ops on a left side. Attributes, types and constants are for Rewrite::apply to check.
/// A commutative op with two operand patterns matches in either order.
struct GraphPattern {
  enum class Head : uint8_t { Variable, Op, AnyElementwise };
  enum class Operands : uint8_t {
    Exactly,    ///< As many as are listed, in order.
    Any,        ///< Any number; none is listed.
    Including,  ///< Any number, of which one matches the only one listed. A match for each such.
  };
  struct Node {
    Head head = Head::Variable;
    const ir::OpDef* op = nullptr;
    std::vector<int> operands;  ///< Earlier nodes. One that is used twice matches one value.
    Operands rule = Operands::Exactly;
  };

  /// Those that no node uses are the roots. Roots are ops, and several must share a value.
  std::vector<Node> nodes;

  int add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<int>(nodes.size()) - 1;
  }
};

/// A value in one Match, and good for that match alone. It is either an op on other terms, or a
/// variable: a whole class. Two variables are the same class exactly when they are equal.
enum class Term : int32_t {};
using Terms = std::vector<Term>;

class TensorGraph;

/// One place where a pattern matched. It notes each fact that it is asked for, so that the step
/// which equate() records holds on its own: a constant that was read is written into the claim,
/// and a range is assumed. Nothing enters the graph before equate().
class Match {
 public:
  /// What a node of the pattern matched.
  Term operator[](int pattern_node) const;
  /// For a node with Operands::Including, which operand it was.
  int position(int pattern_node) const;

  const ir::Type& type(Term t) const;
  /// Null for a variable.
  const ir::OpDef* op(Term t) const;
  const ir::Attributes& attrs(Term t) const;
  /// In the order that matched. Those that the pattern left open are variables.
  Terms operands(Term t) const;
  bool same_class(Term a, Term b) const;

  // Facts, of terms that were matched or built.
  bool depends_only_on_weights(Term t) const;
  /// Whether a term that was matched is alike in every turn of the loop around it.
  bool is_invariant(Term t) const;
  /// The value of every element, if they are known to be all the same.
  std::optional<ir::Scalar> splat_value(Term t);
  /// The value of a small constant. Ask for the range of a large one.
  std::optional<ir::Tensor> constant_value(Term t);
  ir::ValueRange range(Term t);
  /// Whether a variable's elements are known to have this narrowest type.
  bool fits(Term variable, ElementType narrow);

  // Facts of terms that were matched. The claim does not rest on these.

  /// Null for a value that is no weight, and where its elements would take long to work out.
  const WeightSample* sample(Term t);
  /// All its elements, under the same conditions. Nothing is kept, so ask once.
  std::optional<ir::Tensor> whole_value(Term t) const;
  /// What `test` finds in the elements. It runs once for each tensor and `question`.
  bool recall(const ir::Tensor& weights, int question, const std::function<bool()>& test);
  /// Whether the two are one value, or transposes or reshapes of one.
  bool have_same_elements(Term a, Term b) const;
  /// Notes for the report that the rewrite relies on a fact of some terms.
  void rely_on(std::string_view fact, Terms terms);

  // Premises. The step holds only where they do, which a call must check.

  /// Whether the user has promised that they hold.
  bool trusts_premises() const;
  /// Whether range analysis settles it.
  bool is_known_within(Term variable, const ir::ValueRange& range) const;
  /// Once for a variable, after any call of range(). If it is settled, the step assumes it.
  void require(Term variable, const ir::ValueRange& range);
  /// That the new intermediates stay in range, and that nothing cancels after them.
  void require_stability();

  // Looking past the pattern. A change out there does not make the pattern match again.
  /// The nodes in the class of `t` with this op (any, if null), each over variables.
  Terms forms(Term t, const ir::OpDef* op);
  /// Makes one of the forms() of an operand part of the left side.
  void refine(Term parent, int operand, Term form);
  /// A weight that has a whole_value(), as the ops that gave it. It can be a left side.
  Term definition(Term weight);
  /// False if this rewrite has asked before, of the same class and for the same purpose.
  bool is_first_visit(Term t, int64_t purpose);

  // Building.
  /// Nothing, if the op's type rule refuses.
  std::optional<Term> add(const ir::OpDef& op, std::span<const Term> operands,
                          std::vector<ir::Attribute> attrs = {});
  /// The op and attributes of `like`, on other operands. Quicker than add().
  std::optional<Term> copy(Term like, std::span<const Term> operands);
  Term constant(const ir::Tensor& value);
  Term splat(ir::Scalar value, const ir::Amounts& shape);

  /// Whether the user wants to know what became of this rewrite's matches.
  bool is_watched() const;
  /// Says why a watched match gave nothing. The one that got the furthest is kept.
  void missed(Term root, int progress, const std::function<std::string()>& reason);

  /// Adds `right` to the class of `left`. Call it once for each root, after every guard. Sides of
  /// different types are a CheckFailed that names the rule.
  void equate(Term left, Term right);

 private:
  friend class TensorGraph;
  struct State;
  explicit Match(State& state) : state_(state) {}

  State& state_;
};

struct Rewrite {
  std::string name;  ///< Several rewrites may share one, such as the two directions of a rule.
  Numerics numerics = Numerics::Strict;
  /// False if the right side is simpler than the left. Such rewrites run to a fixed point between
  /// budgeted rounds of those that grow.
  bool grows = true;
  GraphPattern pattern;
  /// Checks the guards, builds the right side and calls equate(). Called from many threads.
  std::function<void(Match&)> apply;
  bool is_one_way = false;  ///< As in ir::Step.
  bool is_watched = false;
};

}  // namespace isoform::rules
