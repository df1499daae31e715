#pragma once

// Constants inside a standalone kernel. LLVM would hold several copies of them,
// so an object only gets a section for them, which is filled as it is written.

#include "codegen/llvm/compile.h"
#include "codegen/llvm/module.h"

namespace isoform::codegen {

/// Makes the entry read its constants from the module. Without `in_text`, it leaves room for
/// write_with_constants to add them.
void embed_constants(Module& m, LLVMValueRef entry, const Constants* in_text);

}  // namespace isoform::codegen
