#pragma once

#include "codegen/plan/plan.h"

namespace isoform::verify {

/// Objects unless the plan keeps within the caller's arrays, and is still right where the caller
/// gives one array for a donated argument and its result. The rest of the proof takes them as two.
void check_ports(const codegen::Plan& plan, const ir::Program& program);

}  // namespace isoform::verify
