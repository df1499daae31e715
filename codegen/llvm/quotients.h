#pragma once
// A division takes several times as long as a multiplication, but a product with the rounded
// reciprocal is not the rounded quotient. For most divisors, one with a reciprocal in two parts is.

#include <optional>
#include <span>

#include "codegen/llvm/scalar.h"
#include "ir/expr.h"

namespace isoform::codegen {

/// Whether a loop that computes these waits for the divider, with the other units idle.
bool waits_for_divider(std::span<const ir::Expr> exprs);

/// The value of `e` without the divider, if it divides f32 by a suitable constant. `x` is its
/// dividend.
std::optional<Lanes> multiplied_quotient(Module& m, const ir::Expr& e, Lanes x);

}  // namespace isoform::codegen
