#pragma once
// The ops by which a call tells whether a premise holds. Each gives an i1 scalar, and errs toward
// false: a call then only takes longer.

#include <functional>

#include "ir/builder.h"
#include "ir/step.h"
#include "rules/premises/magnification.h"

namespace isoform::rules {

/// Whether every element of `x` lies in the range.
ir::Value check_range(ir::Builder& b, ir::Value x, const ir::ValueRange& range);

/// Whether `root` is accurate, given that the values for which `is_given` holds are: everything
/// between stays in range, and no result lies far below the size of its terms.
ir::Value check_stability(ir::Builder& b, ir::Value root, Magnified magnified,
                          const std::function<bool(ir::Value)>& is_given);

}  // namespace isoform::rules
