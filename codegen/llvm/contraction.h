#pragma once

#include "codegen/llvm/emitter.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Emits a nest that has a `contraction`: this share's part of it, or under a grid all of it.
void emit_contraction(Emitter& emitter, const Kernel& kernel, const Nest& nest, LLVMValueRef share);

}  // namespace isoform::codegen
