#pragma once

// Equalities that follow from the laws of a combiner. Both sides are expanded into summands, which
// must cancel one another point for point, or, where repetition does not count, cover one another.

#include "verify/tensor/judge.h"

namespace isoform::verify {

/// By the laws of a commutative ring: for integers, and for relaxed floats, which must also be
/// finite on one side exactly where they are on the other.
bool equal_polynomials(Judge& judge, const ir::Expr& a, const ir::Expr& b, const Context& context);

/// By those, or by the laws of the combiner at the root of either side.
bool equal_reductions(Judge& judge, const ir::Expr& a, const ir::Expr& b, const Context& context);

}  // namespace isoform::verify
