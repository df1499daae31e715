#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attributes.h"
#include "ir/expr.h"

namespace isoform::ir {

enum class AttrKind : uint8_t {
  // These shape an op's definition, so the prover enumerates them.
  Axis,         ///< int64_t.
  Axes,         ///< Ints: distinct axes.
  Permutation,  ///< Ints.
  Labels,       ///< Ints: see kDot.
  Number,       ///< int64_t.
  Element,      ///< An ElementType.
  Combiner,     ///< A ScalarOp for which is_combiner().
  Direction,    ///< A ScalarOp for which is_comparison().
  // These only enter index arithmetic, so the prover keeps them symbolic.
  Amounts,  ///< Ints, or Affines over symbols or open sizes.
  // These are opaque.
  Map,      ///< Affines over the result's dimensions.
  Value,    ///< A Tensor.
  Regions,  ///< Bodies.
};

/// How many entries a list of Amounts has.
enum class Length : uint8_t {
  Rank,      ///< One for each axis of the first operand, if there is one.
  Space,     ///< Likewise, but for its batch and its features.
  Previous,  ///< As many as the attribute before it.
  One,
  Two,
  Free,
};

struct AttrSpec {
  std::string_view name;
  AttrKind kind;
  Length length = Length::Rank;
};

struct OperandSpec {
  enum class Role : uint8_t {
    Data,
    Filler,    ///< A padding or an initial value: one element of the first operand's type.
    Start,     ///< One integer.
    Indices,   ///< Integers, in any shape.
    Segments,  ///< A list of i64.
  };

  OperandSpec(const char* text) : name(text) {}
  OperandSpec(std::string_view text, Role part = Role::Data) : name(text), role(part) {}

  std::string_view name;
  Role role = Role::Data;
};
using Role = OperandSpec::Role;

enum Trait : uint8_t {
  kElementwise = 1,  ///< Operands and result have one shape, and each reads the same index.
  kCommutative = 2,
  kMovesData = 4,  ///< Each element is a copy of an operand's element.
  kVariadic = 8,   ///< The last operand name stands for any number of operands.
  kOpaque = 16,    ///< Has no element definition, and its results are taken with kResult.
};

/// A Type whose sizes may be symbolic.
struct SymbolicType {
  ElementType element;
  Affines shape;

  int rank() const { return static_cast<int>(shape.size()); }
  friend bool operator==(const SymbolicType&, const SymbolicType&) = default;
};

inline SymbolicType symbolic(const Type& type) { return {type.element, type.extents()}; }

class OpView;
using Evaluator = std::vector<Tensor> (*)(const OpView& op, std::span<const Tensor> operands);

/// What a rule file says of an op of the user's own.
struct Declaration {
  std::string full_name;  ///< With its dialect, as it is printed.
  /// What it computes, in other ops.
  std::function<Body(std::span<const Type> operands, const Attributes&)> meaning;
  /// What else must hold of symbolic sizes for it to be available.
  std::function<std::vector<Expr>(std::span<const SymbolicType>, std::span<const Attribute>)>
      conditions;
};

/// All that isoform knows of an op. Sizes and amounts are Affines, so that one definition serves
/// both a program's real shapes and a proof for all shapes.
struct OpDef {
  std::string_view name;
  std::vector<OperandSpec> operands;
  std::vector<AttrSpec> attrs;
  uint8_t traits = 0;
  /// The type rule. States what makes the op valid through OpView::require.
  std::function<SymbolicType(const OpView&)> infer;
  /// The element at `out`, which is dims(rank). A Read's source is an operand's position.
  std::function<Expr(const OpView&, const Affines& out)> define;
  /// Picks one spelling among attribute lists that mean the same. Optional.
  void (*canonicalize)(std::vector<Attribute>&) = nullptr;
  /// The function that a plain elementwise op applies.
  std::optional<ScalarOp> scalar;
  /// An opaque op has these in place of `infer` and `define`.
  std::vector<Type> (*infer_results)(const OpView&) = nullptr;
  Evaluator evaluate = nullptr;
  const Declaration* declared = nullptr;
  /// The only type that the next operand can have after these, if there is just one. Optional.
  std::optional<SymbolicType> (*next_operand)(std::span<const SymbolicType> earlier) = nullptr;

  /// Whether what it makes of a `stored` still lies as that does.
  bool keeps_layout() const { return has(kMovesData) || has(kElementwise); }
  bool has(Trait trait) const { return (traits & trait) != 0; }
  size_t attr_index(std::string_view attr) const;
  Role role(size_t operand) const;
  /// The length of the list of amounts that follows `earlier`, unless it is free.
  std::optional<int> amount_count(std::span<const SymbolicType> types,
                                  std::span<const Attribute> earlier) const;
};

/// An op at its operand types, as its definition sees it.
class OpView {
 public:
  /// Requirements that depend on symbols are appended to `assumptions`. Without those, one that
  /// holds only for some open sizes throws Undecided.
  OpView(const OpDef& def, std::vector<SymbolicType> operands, std::span<const Attribute> attrs,
         Guard* assumptions = nullptr);

  const OpDef& def() const { return def_; }
  int operand_count() const { return static_cast<int>(operands_.size()); }
  const SymbolicType& type(int operand) const { return operands_[operand]; }
  const Affines& shape(int operand) const { return type(operand).shape; }
  ElementType element(int operand) const { return type(operand).element; }
  int rank(int operand) const { return type(operand).rank(); }

  const Attribute& attr(std::string_view name) const { return attrs_[def_.attr_index(name)]; }
  int64_t number(std::string_view name) const { return std::get<int64_t>(attr(name)); }
  const Ints& ints(std::string_view name) const { return std::get<Ints>(attr(name)); }
  Affines amounts(std::string_view name) const;

  Expr read(int operand, Affines index) const;

  /// Refuses the op, naming it and its operand types, unless the condition holds.
  void require(bool condition, std::string_view otherwise) const;
  void require(const Constraint& condition, std::string_view otherwise) const;

  /// Checks the operand count and the attributes' kinds, then runs the type rule.
  SymbolicType infer() const;
  /// The element definition of an op that infer() accepts, whose result has this rank.
  Expr define(int result_rank) const { return def_.define(*this, dims(result_rank)); }

 private:
  const OpDef& def_;
  std::vector<SymbolicType> operands_;
  std::span<const Attribute> attrs_;
  Guard* assumptions_;
};

/// The result's type, or an Error that says what is wrong. An opaque op's own type is i1[].
Type infer(const OpDef& def, std::span<const Type> operands, const Attributes& attrs);
Expr define(const OpDef& def, std::span<const Type> operands, const Attributes& attrs);
/// Interns the canonical spelling of the attributes.
Attributes canonical_attributes(const OpDef& def, std::vector<Attribute> values);

/// Every built-in op, in a fixed order.
std::span<const OpDef* const> all_ops();
const OpDef* find_op(std::string_view name);

}  // namespace isoform::ir
