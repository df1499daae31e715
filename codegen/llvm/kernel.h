#pragma once

#include "codegen/llvm/module.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Defines a runtime::Task whose closure is the addresses of the kernel's parameters, and then,
/// if the plan has any open sizes, that of their i64s.
LLVMValueRef emit_kernel(Module& m, const Kernel& kernel, size_t open_sizes,
                         const std::string& name);

/// The i64s at an address.
std::vector<LLVMValueRef> load_sizes(Module& m, LLVMValueRef address, size_t count);

}  // namespace isoform::codegen
