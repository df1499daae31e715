#pragma once

// What the readers of single ops are written against.

#include <algorithm>
#include <array>
#include <string>
#include <tuple>

#include "formats/mlir/importer.h"
#include "formats/term.h"
#include "support/error.h"

namespace isoform::formats::mlir {

inline constexpr std::string_view kSymbolicAdvice = "export the program with concrete shapes";

/// What reading an op gives: nodes of the current builder, or bindings.
class Results {
 public:
  Results(Value v) : values_{v} {}
  Results(Term term) : values_{term.value()} {}
  Results(Values values) : values_(std::move(values)) {}
  Results(Binding binding) : bindings_{std::move(binding)} {}
  Results(Bindings bindings) : bindings_(std::move(bindings)) {}

  Bindings bindings(const Importer& importer) && {
    return values_.empty() ? std::move(bindings_) : importer.bind(values_);
  }

 private:
  Values values_;
  Bindings bindings_;
};

using Keys = std::initializer_list<std::string_view>;

/// One op as it is being read.
struct Site {
  Importer& in;
  const Op& op;
  ir::Builder& b;
  const Bindings* given = nullptr;  ///< Operands that stand in for those of the text.

  // Operands.
  Bindings bindings() const;
  Values operands() const;
  /// Refuses any other number.
  template <size_t N>
  std::array<Value, N> operands() const {
    require_operands(N);
    std::array<Value, N> values;
    std::ranges::copy(operands(), values.begin());
    return values;
  }
  template <size_t N>
  std::array<Term, N> terms() const {
    return std::apply([&](auto... values) { return std::array{Term(b, values)...}; },
                      operands<N>());
  }
  /// An operand that may be real or complex.
  Complex complex(size_t position) const;
  /// Two operands of one type.
  std::array<Term, 2> operands_alike() const;
  Term only_operand() const { return {b, operands<1>()[0]}; }
  void require_operands(size_t count) const;
  /// The operands of a clause such as `ins(...)`, which are a segment of them in the generic form.
  Bindings operand_group(std::string_view clause, size_t segment) const;
  /// The elements of an operand that gives sizes.
  Affines amounts(Value operand) const;
  Ints known_ints(Value operand) const { return ir::to_ints(amounts(operand)); }

  /// The operands of a scalar op, all with lanes if any has them.
  Terms spread_operands() const;
  /// Likewise, and refuses operands that then differ in shape.
  Terms lane_operands() const;
  /// A list in which numbers and index operands mix, as in `[%i, 0]`. The generic form keeps the
  /// numbers in `numbers` and the operands in a segment.
  ir::Affines mixed_list(const Attr& numbers, size_t segment) const;
  /// Throws UnknownSize for one that varies.
  Ints sizes(const ir::Affines& list) const;

  // Declared types.
  const TypeSyntax& result_syntax() const;
  ir::Type result_type() const { return in.static_type(result_syntax()); }
  ElementType result_element() const;

  // Attributes.
  const Attr* find(Keys keys) const { return mlir::find(op.attrs, keys); }
  const Attr& attr(Keys keys) const;
  /// The attribute that the pretty form gives without its key.
  const Attr& positional(size_t position, Keys keys) const;
  int64_t number(const Attr& attr) const;
  int64_t number(Keys keys) const { return number(attr(keys)); }
  /// Also takes the number in brackets, as in `dim(1)`.
  int64_t bracketed_number(const Attr& attr) const;
  int64_t number_or(Keys keys, int64_t otherwise) const;
  /// Nested lists and dense arrays are flattened.
  Ints ints(const Attr& attr) const;
  Ints ints(Keys keys) const { return ints(attr(keys)); }
  /// Empty if `attr` is null.
  Ints optional_ints(const Attr* attr) const { return attr ? ints(*attr) : Ints{}; }
  /// The case of an enumeration, however it is spelled: `GT`, `"GT"` or `#dialect<direction GT>`.
  std::string word(const Attr& attr) const;
  /// The position of that word among `cases`. Refuses any other.
  size_t choice(const Attr& attr, Keys cases) const;
  const ir::AffineMap& map(const Attr& attr) const;

  // Regions.
  const Region& region(size_t position) const;
  /// A region over scalars that uses no outer value but constants.
  ir::Body scalar_body(const Region& body) const;
  ir::Body scalar_body(size_t position) const { return scalar_body(region(position)); }

  /// Refuses axes that repeat or are not below `rank`.
  void check_axes(const Ints& axes, int rank, std::string_view what) const;
};

}  // namespace isoform::formats::mlir
