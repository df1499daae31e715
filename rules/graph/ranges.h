#pragma once

// Interval analysis. Proofs assume what it says, so it is kept small and errs on the wide side.

#include <span>

#include "ir/step.h"

namespace isoform::rules {

struct RangedOperand {
  const ir::Type* type;
  ir::ValueRange range;
};

/// Holds every element of the op's result. Narrower operands never give a wider result.
ir::ValueRange result_range(const ir::OpDef& op, const ir::Attributes& attrs, const ir::Type& type,
                            std::span<const RangedOperand> operands);

bool range_contains(const ir::ValueRange& outer, const ir::ValueRange& inner);

}  // namespace isoform::rules
