#pragma once

#include <optional>

#include "verify/tensor/claim.h"
#include "verify/tensor/summand.h"

namespace isoform::verify {

/// Whether the root of `e` is something that expand_polynomial() looks into.
bool is_arithmetic(const ir::Expr& e, const Premises& premises);

/// `e` as a sum of products, with every sum moved outermost and every guard moved into a `where`.
/// Floats are taken as real numbers. Nothing if there would be too many.
std::optional<Summands> expand_polynomial(const ir::Expr& e, int depth, const Premises& premises);

/// The factors of that polynomial before anything cancels, one a summand: `e` is finite exactly if
/// they all are.
std::optional<Summands> expand_factors(const ir::Expr& e, int depth, const Premises& premises);

/// `e` as `combiner` of one factor a summand. Looks through applications of the combiner and
/// reductions by it, or with `only_terms`, takes just the terms of the reduction `e`.
std::optional<Summands> expand_operands(const ir::Expr& e, int depth, ir::ScalarOp combiner,
                                        bool only_terms);

bool is_idempotent(ir::ScalarOp combiner, ElementType type);

}  // namespace isoform::verify
