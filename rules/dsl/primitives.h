#pragma once

// The functions and operators that rules use on attributes and constants.

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "rules/dsl/instance.h"

namespace isoform::rules {

struct TermRef {
  TermId id;
};

/// The value of a RuleNode. An enumerator is an Affine, and a truth is an Expr of type i1.
using Datum = std::variant<std::monostate, TermRef, ir::Affine, ir::Affines, ir::Expr,
                           std::vector<ir::Expr>, Operation>;

class Evaluator;

/// The arguments of a primitive, already converted to the sorts of its parameters.
struct Call {
  Evaluator& evaluator;
  std::span<const Datum* const> args;

  const ir::Affine& integer(int k) const { return std::get<ir::Affine>(*args[k]); }
  const ir::Affines& list(int k) const { return std::get<ir::Affines>(*args[k]); }
  const ir::Expr& scalar(int k) const { return std::get<ir::Expr>(*args[k]); }
  const std::vector<ir::Expr>& truths(int k) const {
    return std::get<std::vector<ir::Expr>>(*args[k]);
  }
  TermId term(int k) const { return std::get<TermRef>(*args[k]).id; }
  ElementType element(int k) const { return static_cast<ElementType>(integer(k).constant()); }
};

struct Primitive {
  enum class Form : uint8_t {
    Plain,
    Lifts,       ///< Given lists for some arguments, it works entry by entry.
    AsksType,    ///< A tensor or a scalar may stand for its element type.
    OfVariable,  ///< Its argument must be a variable of the left side.
    AsksTerms,   ///< Its arguments may be any parts of the left side.
    Variadic,    ///< Takes any number of its one parameter.
  };

  std::string_view name;
  std::vector<Sort> parameters;
  Sort result;
  Form form;
  Datum (*evaluate)(const Call&);
};

/// What a combiner's variable becomes when it is called. No rule can spell this name.
inline constexpr std::string_view kCombinerAsFunction = "()";
inline constexpr std::string_view kScalarAsInteger = "integer";
/// The largest magnitude for which that has a value.
inline constexpr int64_t kLargestInteger = int64_t{1} << 50;

/// Overloads share a name; the first that fits is taken.
std::span<const Primitive> primitives();

const ir::Expr& truth(bool value);
/// The answer, if it does not depend on symbols.
std::optional<bool> decided(const ir::Expr& truth);
/// `op` of scalars of one type, folded where they are known.
ir::Expr apply_to_scalars(ir::ScalarOp op, std::vector<ir::Expr> args);
ir::Expr both(const ir::Expr& a, const ir::Expr& b);
/// Throws NeedsNumber for a symbolic value.
int64_t as_number(const ir::Affine& value);
ir::Ints as_numbers(const ir::Affines& values);
/// As Convert from i64 would give.
ir::Expr as_scalar(const ir::Affine& value, ElementType element);

}  // namespace isoform::rules
