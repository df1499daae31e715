#pragma once

#include <cstdint>
#include <string_view>

#include "codegen/llvm/module.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Exports what a standalone kernel's header declares, in place of `entry`:
///
///   int NAME_call(const void* const* arguments, void* const* results, const isoform_context*);
///   const int NAME_interface_version;
///   const int64_t NAME_workspace_bytes;
///   const char isoform_kernel_description[];  // Weak, so that two kernels link together.
///
/// NAME_call runs on any CPU of the architecture, and checks for the target's instructions first.
/// It returns the status that the entry may write after its visible results.
void add_c_interface(Module& m, LLVMValueRef entry, std::string_view name, const Plan& plan,
                     size_t visible_results, size_t assertions, std::string_view description);

}  // namespace isoform::codegen
