#pragma once

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Gives each buffer its offset. Buffers that are never needed at the same time share the
/// workspace, and constants that only the setup reads are not kept.
void place_buffers(Plan& plan, bool reuses_memory = true);

}  // namespace isoform::codegen
