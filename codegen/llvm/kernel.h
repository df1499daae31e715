#pragma once

#include "codegen/llvm/module.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Defines a runtime::Task whose closure is the addresses of the kernel's parameters.
LLVMValueRef emit_kernel(Module& m, const Kernel& kernel, const std::string& name);

}  // namespace isoform::codegen
