#pragma once

// Structured control flow, emitted where the module's builder stands.

#include <functional>
#include <string>
#include <vector>

#include "codegen/llvm/module.h"

namespace isoform::codegen {

using Registers = std::vector<LLVMValueRef>;

/// Starts a function that returns nothing and that only this module can call, and puts the builder
/// in it.
LLVMValueRef begin_function(Module& m, const std::string& name,
                            std::vector<LLVMTypeRef> parameters);

/// Calls a function that returns nothing.
void emit_call(Module& m, LLVMValueRef function, Registers arguments);

/// A new block at the end of the current function.
LLVMBasicBlockRef add_block(Module& m, const char* name);

/// Memory on the stack, reserved once at the function's start.
LLVMValueRef stack_slot(Module& m, LLVMTypeRef type, int alignment = 8);

/// The address of entry k in an array of pointers, and what it holds.
LLVMValueRef slot_address(Module& m, LLVMValueRef pointers, size_t k);
LLVMValueRef load_slot(Module& m, LLVMValueRef pointers, size_t k);

/// Runs `body` for the i64s begin, begin + step, ... below `end`, which may be none. Each round
/// turns the carried values into the next ones; the last are returned. One round that is known to
/// be the only one is emitted without a loop.
Registers emit_loop(Module& m, LLVMValueRef begin, LLVMValueRef end, int64_t step,
                    const Registers& initial,
                    const std::function<Registers(LLVMValueRef index, const Registers&)>& body);
void emit_loop(Module& m, LLVMValueRef begin, LLVMValueRef end, int64_t step,
               const std::function<void(LLVMValueRef index)>& body);

void emit_when(Module& m, LLVMValueRef condition, const std::function<void()>& body);

/// The digits of a number in a box of these sizes, which are not 0.
Registers digits_of(Module& m, LLVMValueRef number, const Registers& sizes);

/// The values of whichever side runs.
Registers emit_if(Module& m, LLVMValueRef condition, const std::function<Registers()>& then,
                  const std::function<Registers()>& otherwise);

/// A select whose scalar condition nearly always holds. It moves out of loops like any value, and
/// becomes a branch at the end, which keeps the work on `rare` off the usual path.
LLVMValueRef select_usual(Module& m, LLVMValueRef condition, LLVMValueRef usual, LLVMValueRef rare);

}  // namespace isoform::codegen
