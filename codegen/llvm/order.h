#pragma once

#include "codegen/llvm/arrays.h"

namespace isoform::codegen {

/// The routine `order` of ir/routine.h, for one row.
void emit_order(Module& m, const Array& keys, LLVMValueRef positions, int64_t length, int64_t count,
                LLVMValueRef scratch);

}  // namespace isoform::codegen
