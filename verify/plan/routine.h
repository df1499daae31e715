#pragma once

#include "verify/plan/element.h"

namespace isoform::verify {

/// Follows a step that calls a routine. The routine is trusted. What is checked is that it is the
/// program's, on the program's operands, and that nothing which it writes is anything else too.
void follow_routine(const codegen::Step& step, Progress& progress, KernelProof& proof);

}  // namespace isoform::verify
