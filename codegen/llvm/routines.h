#pragma once

#include "codegen/llvm/arrays.h"
#include "ir/routine.h"

namespace isoform::codegen {

/// One call. `arrays` has the address of this point's part of each parameter.
void emit_routine(Module& m, const ir::RoutineCall& call, std::span<const Array> arrays);

}  // namespace isoform::codegen
