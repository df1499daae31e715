#pragma once

#include "codegen/plan/plan.h"

namespace isoform::verify {

/// Shows that a contraction's walk does what the plain loops of its nest would: its tiles cover the
/// nest and stay inside it, and each sums every term once, from the places that the sum names.
/// Returns that sum.
ir::Expr prove_tiles(const codegen::Nest& nest, const codegen::Kernel& kernel);

}  // namespace isoform::verify
