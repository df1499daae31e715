#pragma once

#include "ir/expr.h"
#include "verify/plan/meanings.h"
#include "verify/plan/region.h"

namespace isoform::verify {

/// Whether two unfolded elements differ by more than rounding somewhere in the region, on made-up
/// arrays. It tries the suspects, the corners and points at random.
bool can_differ(const ir::Expr& a, const ir::Expr& b, const Region& region,
                const std::vector<Point>& suspects, Meanings& meanings);

}  // namespace isoform::verify
