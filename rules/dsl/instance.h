#pragma once

// The meaning of a rule. One evaluator serves the matcher, where every size is a constant, and the
// prover, where sizes, amounts and splat constants are symbols.

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "ir/expr.h"
#include "rules/dsl/rule.h"

namespace isoform::rules {

/// The position of a term in its instance.
using TermId = int32_t;
inline constexpr TermId kNoTerm = -1;

/// A rule at fixed ranks, element types and structural attributes. It claims: wherever
/// `left_valid` and `conditions` hold, so does `right_valid`, and left[k] equals right[k].
struct Instance {
  struct Term {
    enum class Kind : uint8_t { Variable, Splat, Op };

    Kind kind;
    ir::SymbolicType type;
    const ir::OpDef* op = nullptr;
    std::vector<TermId> operands;
    std::vector<ir::Attribute> attrs;   ///< Canonical. Amounts are Ints when all are constant.
    ir::Expr value;                     ///< Every element of a Splat.
    std::string_view name;              ///< Of a Variable. Those of a `...` share one.
    std::optional<ElementType> narrow;  ///< Holds each element of a Variable, if the rule asked.
  };

  std::vector<Term> terms;  ///< Operands come before their users.
  std::vector<TermId> left, right;
  ir::Guard left_valid;
  std::vector<ir::Expr> conditions;  ///< Of type i1. A comparison of sizes is an If.
  bool needs_stability = false;      ///< False too where that hangs on a symbol.
  ir::Guard right_valid;
  /// If not empty, why the right side cannot be built; `right` is then empty.
  std::string right_error;
  /// The rule's `via` maps between summation indices, if any. They use the rule and the Chooser.
  std::function<ir::Affines(const ir::Affines&)> to_right, to_left;
};

/// What a guard may ask about the tensors of a left side.
enum class Fact : uint8_t {
  Lower,     ///< A scalar, not NaN. No element is below it, where -0 is below +0.
  Upper,     ///< Likewise.
  MayBeNan,  ///< An i1. If false, no element is NaN.
  Fits,      ///< An i1. If true, every element is a value of the question's type too.
  // These i1 values steer the search and say nothing of the elements.
  IsWeight,
  IsBroadcast,
  IsConcatenation,
  IsStructured,
  IsQuantized,
  IsInvariant,
  IsLaidOut,
  // These i1 values bear on rounding alone, which no proof sees. facts.h says what they mean.
  IsRounded,
  IsNearOne,
  IsPowerOfTwo,
  IsSoftmaxSum,
  HasAllTaps,
  AreComparable,
  AreDistinct,
  AreDisjoint,
};

struct Question {
  Fact fact;
  TermId term;
  TermId other = kNoTerm;  ///< For a fact of two terms.
  ElementType type = ElementType::I1;
  friend auto operator<=>(const Question&, const Question&) = default;
};

/// What a rule's expressions ask of the world. A scalar is an Expr of rank 0.
class Oracle {
 public:
  virtual ~Oracle() = default;

  /// Asked again, it must give the same answer.
  virtual ir::Expr fact(const Question& question, const Instance& so_far) = 0;
  /// How many elements fill one of the target's vectors: at least 1.
  virtual ir::Affine lanes(ElementType element) = 0;
  /// The width of a register tile for so many columns of such sums: at least 1.
  virtual ir::Affine panel(ElementType element, const ir::Affine& columns) = 0;
  /// Picks a branch where the length or content of a list hangs on a symbolic truth. The choice is
  /// added to the conditions, so a proof must try both.
  virtual bool decide(const ir::Expr& truth) = 0;
};

/// Where a tensor stands on the left side. `op` is null at a root and under a function variable.
struct Place {
  const ir::OpDef* op = nullptr;
  bool is_elementwise = false;
  int position = 0;
  std::span<const ir::SymbolicType> earlier;  ///< The operands of `op` that are already known.
  // What the rule's conditions say outright of the variable there. No other choice would meet them.
  std::optional<ElementType> element;
  std::optional<int> rank;
};

struct Operation {
  const ir::OpDef* op = nullptr;
  std::vector<ir::Attribute> attrs;
};

/// Supplies the variables of a left side, operands before attributes and from left to right, but
/// splats after their siblings. It may answer badly: the instance is then dropped at once.
class Chooser : public Oracle {
 public:
  /// How many operands a `...` stands for, from 0 up.
  virtual int count() = 0;
  /// For a variable, or a splat whose place does not give its type. A padding value or an initial
  /// value is not asked for.
  virtual ir::SymbolicType tensor(const Place& place) = 0;
  /// Attribute number `earlier.size()` of `op`.
  virtual ir::Attribute attribute(const ir::OpDef& op, std::span<const ir::SymbolicType> operands,
                                  std::span<const ir::Attribute> earlier) = 0;
  /// For a function variable. The op must outlive the instance.
  virtual Operation function(std::span<const ir::SymbolicType> operands) = 0;
  /// The c of splat(c).
  virtual ir::Expr scalar(ElementType element) = 0;
  /// Likewise where the rule takes integer(c). One that is symbolic is an Index, converted.
  virtual ir::Expr whole_number(ElementType element) { return scalar(element); }
};

/// A rule used a symbolic size where it needs a number, as in range(shape(x)[0]).
class NeedsNumber : public Error {
 public:
  using Error::Error;
};

class Evaluator;
/// Sees the evaluator of a valid left side when it has stopped, and whether the conditions held.
using Review = std::function<void(Evaluator&, bool applies)>;

/// Its range premises are among its conditions.
/// Nothing if the left side is invalid or a condition is false whatever the symbols are.
std::optional<Instance> instantiate(const Rule& rule, Chooser& chooser, const Review& review = {});

/// Each term of an instance without symbols, as a value of `b`.
ir::Values build_terms(const Instance& instance, ir::Builder& b,
                       const std::function<ir::Value(TermId)>& variable);

}  // namespace isoform::rules
