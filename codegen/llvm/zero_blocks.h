#pragma once

// The test by which a tile leaves out a part of its sums: all of a is zero there, and b is finite.

#include "codegen/llvm/control.h"
#include "codegen/llvm/scalar.h"

namespace isoform::codegen {

/// The elements of a factor that a tile reads in the steps from `begin` to `end`.
struct FactorBlock {
  ElementType element;
  Registers starts;  ///< The address of each row or vector, at step zero.
  int64_t stride;
  int lanes;
};

/// An i1. The i64 at `checked` names the last block of b that was found finite.
LLVMValueRef adds_nothing(Module& m, const FactorBlock& a, const FactorBlock& b, LLVMValueRef begin,
                          LLVMValueRef end, LLVMValueRef checked);

}  // namespace isoform::codegen
