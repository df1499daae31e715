#pragma once
// A chain of n additions can be wrong by n roundings. So a long sum is taken in short blocks, and
// each block is added to a total that keeps what its rounding lost. The blocks follow from the
// sizes alone, never from the threads.

#include <optional>

#include "ir/type.h"

namespace isoform::codegen {

/// The longest chain in plain loops, and in a register tile, where ending a block costs more.
inline constexpr int64_t kLoopChain = 64;
inline constexpr int64_t kTileChain = 256;

struct SumBlocks {
  int loop = 0;  ///< A block is some rounds of this loop, with all the loops inside it.
  int64_t rounds = 1;
  int64_t count = 1;  ///< Of blocks in the whole sum.
};

/// For nested loops with these numbers of rounds. Nothing, if the sum is not of floats or is little
/// longer than `chain`.
std::optional<SumBlocks> sum_blocks(ElementType type, const ir::Ints& rounds, int64_t chain);

}  // namespace isoform::codegen
