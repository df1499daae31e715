#pragma once

// Integer elements that are positions, read as index arithmetic.

#include "verify/tensor/judge.h"

namespace isoform::verify {

/// Gives a symbol for an integer that is no arithmetic on indices, or nothing.
using NameDatum = std::function<std::optional<ir::Affine>(const ir::Expr&)>;

/// Arithmetic counts only where the context shows that it does not wrap.
std::optional<ir::Affine> as_index(const ir::Expr& value, const Context& context,
                                   const NameDatum& name);

/// Tries a proof with comparisons of indices as guards, under sums too, which a mask then shortens.
/// Integers that are read at one place for the whole element become symbols.
bool equal_by_masks(Judge& judge, const ir::Expr& a, const ir::Expr& b, const Context& context);

}  // namespace isoform::verify
