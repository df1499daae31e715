#pragma once

#include <vector>

#include "ir/expr.h"

namespace isoform::verify {

/// Function number `number`, of which nothing is known but that it is a function.
ir::Expr unknown_function(int number, ElementType result, std::vector<ir::Expr> args);
bool is_unknown_function(const ir::Expr& e);

/// Whether `e` is an application of the known function `op`.
bool applies(const ir::Expr& e, ir::ScalarOp op);
bool is_constant(const ir::Expr& e, double value);
ir::Expr boolean(bool value);

/// Whether every value of `narrow` is one of `wide`.
bool holds_every(ElementType wide, ElementType narrow);

/// `e` on other arguments, with constants evaluated, exact conversions fused, and one spelling for
/// mirrored comparisons and for the ops that coincide on i1. Keeps every bit.
ir::Expr fold(const ir::Expr& e, std::vector<ir::Expr> args);

/// Folds all of `e`, innermost first. Where `replace` returns an expression, that takes the place
/// of the subexpression and is not looked into.
ir::Expr fold_all(const ir::Expr& e, const std::function<ir::Expr(const ir::Expr&)>& replace = {});

/// `e` in a form that shows the commonest exact identities without a solver: no neutral operand, no
/// subtraction, no double negation, no division by a power of two, and sorted operands.
ir::Expr normalize_arithmetic(const ir::Expr& e);

}  // namespace isoform::verify
