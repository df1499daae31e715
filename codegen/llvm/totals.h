#pragma once
// The second level of a long sum: see codegen/plan/sum_blocks.h.

#include "codegen/llvm/control.h"
#include "codegen/llvm/scalar.h"
#include "codegen/plan/sum_blocks.h"

namespace isoform::codegen {

/// The totals of the blocks that some accumulators have finished. They wait in memory, so that the
/// loop over a block has all the registers.
class Totals {
 public:
  Totals(Module& m, const SumBlocks& blocks) : m_(m), blocks_(blocks) {}

  const SumBlocks& blocks() const { return blocks_; }

  /// Keeps a total at `address` for the register at `position`, which has this type and lanes.
  void add(size_t position, ElementType type, int lanes, LLVMValueRef address);
  void clear() const;

  /// Ends a block. The accumulators go on from what the totals could not take.
  Registers take(Registers sums) const;
  /// The whole sums.
  Registers finish(Registers sums) const;

  using Round = std::function<Registers(LLVMValueRef index, const Registers&)>;
  /// As emit_loop from 0, with take() after each block.
  Registers loop(LLVMValueRef end, int64_t step, const Registers& sums, const Round& round) const;

 private:
  struct Total {
    size_t position;
    ElementType type;
    int lanes;
    LLVMValueRef address;
  };

  Module& m_;
  SumBlocks blocks_;
  std::vector<Total> totals_;
};

}  // namespace isoform::codegen
