#pragma once

#include "codegen/llvm/module.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// The type of a runtime::Task.
LLVMTypeRef task_type(const Module& m);

/// Starts a function that only this module can call, and puts the builder in it.
LLVMValueRef begin_function(Module& m, const std::string& name, LLVMTypeRef type);

/// Defines a runtime::Task whose closure is the addresses of the kernel's parameters.
LLVMValueRef emit_kernel(Module& m, const Kernel& kernel, const std::string& name);

}  // namespace isoform::codegen
