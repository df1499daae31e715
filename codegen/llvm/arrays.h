#pragma once

// Moves vectors between registers and elements that lie a constant distance apart. Nothing here
// touches memory below the first element that it is asked for, or above the last.

#include <span>
#include <vector>

#include "codegen/llvm/scalar.h"
#include "ir/affine/affine.h"

namespace isoform::codegen {

struct Array {
  LLVMValueRef address = nullptr;
  ElementType element = ElementType::F32;
  ir::Affine count;
  bool has_zero_runs = false;
};

/// Lane k of the first `active` is the element at position + k * stride.
struct Walk {
  LLVMValueRef position = nullptr;
  int64_t stride = 1;
  int width = 1;
  int active = 1;
};

/// The first `count` lanes of `x` from lane `first` on; zeros where it has too few.
Lanes slice_lanes(Module& m, Lanes x, int first, int count);

/// One vector for each of the ascending `offsets` from the walk. Neighbours are loaded in runs, and
/// then transposed in registers.
std::vector<Lanes> load_strided(Module& m, const Array& array, const Walk& walk,
                                std::span<const int64_t> offsets);
void store_strided(Module& m, const Array& array, const Walk& walk,
                   std::span<const int64_t> offsets, std::span<const Lanes> values);

/// At a vector of i64 positions, one lane at a time.
Lanes load_scattered(Module& m, const Array& array, LLVMValueRef positions, int width, int active);
void store_scattered(Module& m, const Array& array, LLVMValueRef positions, int active, Lanes x);

}  // namespace isoform::codegen
