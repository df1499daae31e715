#pragma once

#include <string>

#include "codegen/llvm/module.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Defines `name` as a runtime::Entry that runs one of the plan's routines, with the kernels that
/// it needs. The setup takes the Weight buffers as its arguments, and writes to the constants. A
/// call takes the open sizes as one more argument, and its arrays as the plan lays them out. With
/// `profile`, each step reports its place in Plan::kernels to the host.
LLVMValueRef emit_entry(Module& m, const Plan& plan, const Routine& routine,
                        const std::string& name, bool profile);

}  // namespace isoform::codegen
