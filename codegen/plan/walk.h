#pragma once

// The order in which a contraction visits its tiles, so that its operands stay in the caches.

#include "codegen/plan/contraction.h"

namespace isoform::codegen {

/// Fills in the `blocking` and the `walk`, for a nest of this shape.
void plan_walk(Contraction& c, const ir::Ints& shape, const Kernel& kernel,
               const ir::Target& target);

/// Too large to be found in the second level, and so worth fetching ahead.
inline bool is_distant(const Parameter& array, const ir::Target& target) {
  return array.bytes() > target.l2_bytes / 2;
}

}  // namespace isoform::codegen
