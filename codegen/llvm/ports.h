#pragma once

// The code between a caller's arrays and sizes, and those of a plan.

#include <string>

#include "codegen/llvm/module.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Defines `name` as the runtime::Entry of a plan's call: that of emit_entry, with the copies that
/// its ports need. Its last argument is the i64s of the program's dimensions, if it has any.
LLVMValueRef emit_call_entry(Module& m, const Plan& plan, const std::string& name, bool profile);

/// Defines a function (const i64* dimensions, i32* failure), which stores the number, counted from
/// `first`, of the first of ir::size_checks that fails.
LLVMValueRef emit_size_checks(Module& m, const ir::Boundary& boundary, int first,
                              const std::string& name);

}  // namespace isoform::codegen
