#pragma once

#include <functional>
#include <vector>

#include "ir/affine/affine.h"
#include "ir/affine/simplify.h"

namespace isoform::verify {

/// A Boolean combination of constraints on indices and sizes, with negations pushed to the leaves.
/// The functions below fold constants and flatten nests.
struct Condition {
  enum class Kind : uint8_t { All, Any, Leaf };

  Kind kind = Kind::All;
  ir::Constraint constraint;
  std::vector<Condition> parts;

  bool is_true() const { return kind == Kind::All && parts.empty(); }
  bool is_false() const { return kind == Kind::Any && parts.empty(); }

  friend bool operator==(const Condition&, const Condition&) = default;
};

Condition truth(bool value);
Condition holds(const ir::Constraint& constraint);
Condition holds(const ir::Guard& guard);
Condition operator&&(Condition a, Condition b);
Condition operator||(Condition a, Condition b);
Condition operator!(const Condition& c);

/// 0 <= index[k] < sizes[k] for each k.
Condition within(const ir::Affines& index, const ir::Affines& sizes);
/// a[k] == b[k] for each k.
Condition same(const ir::Affines& a, const ir::Affines& b);
/// What Affine takes for granted of each quotient and remainder in the list.
Condition has_positive_divisors(const ir::Affines& list);

Condition transform(const Condition& c,
                    const std::function<Condition(const ir::Constraint&)>& leaf);
Condition substitute(const Condition& c, const ir::Affines& dims, const ir::Affines& symbols = {});
Condition simplify(const Condition& c, const ir::Bounds& bounds);
/// The constraints that stand directly in the conjunction `c`.
ir::Guard conjuncts(const Condition& c);

/// `e` with each compound atom rebuilt by `atom` from its rewritten operands, innermost first.
ir::Affine rewrite(const ir::Affine& e,
                   const std::function<ir::Affine(ir::AffineAtom::Kind, const ir::Affine&,
                                                  const ir::Affine&)>& atom);

/// `e` as a polynomial over variables and quotients, in which a remainder is its dividend less a
/// multiple of the quotient. Splitting an index and joining it again cancels in this form.
ir::Affine as_polynomial(const ir::Affine& e);

}  // namespace isoform::verify
