#pragma once

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// In a kernel of row tiles, the first nest waits for its input and the last for room for its
/// output, while the nests between them leave memory idle. This has the busiest nest fetch both.
void add_prefetches(Kernel& kernel, const ir::Target& target);

}  // namespace isoform::codegen
