#pragma once

// The parts of an element that are under no reduction, and so are evaluated at most once.

#include <functional>

#include "ir/expr.h"

namespace isoform::verify {

/// The first If or Bind of `e` that is evaluated.
ir::Expr first_choice(const ir::Expr& e);
ir::Expr first_reduction(const ir::Expr& e);

ir::Expr replace_outer(const ir::Expr& root, const ir::Expr& old, const ir::Expr& fresh);
/// `e` with the Ifs of this guard decided.
ir::Expr take_branch(const ir::Expr& e, const ir::Guard& guard, bool holds);

}  // namespace isoform::verify
