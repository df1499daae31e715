#pragma once

#include "verify/tensor/judge.h"

namespace isoform::verify {

/// `e` with each integer sum that it converts to a real number as a sum of real numbers, where that
/// sum provably does not wrap.
ir::Expr with_real_sums(Judge& judge, const ir::Expr& e, const Context& context);

}  // namespace isoform::verify
