#pragma once

#include <string>

#include "codegen/llvm/compile.h"
#include "codegen/llvm/module.h"

namespace isoform::codegen {

/// Makes LLVM's x86 and AArch64 back ends available. May be called again, from any thread.
void initialize_llvm();

/// Tidies a finished module and translates it for its target.
std::string translate(Module& m, CodeFormat format);

/// Takes a string that LLVM allocated.
std::string take_message(char* message);

}  // namespace isoform::codegen
