#include "codegen/plan/sum_blocks.h"

#include "codegen/plan/sizes.h"

namespace isoform::codegen {

std::optional<SumBlocks> sum_blocks(ElementType type, const ir::Ints& rounds, int64_t chain) {
  if (!ir::is_float(type) || 2 * ir::product(rounds) <= 3 * chain) return std::nullopt;
  int loop = static_cast<int>(rounds.size()) - 1;
  for (; loop > 0 && rounds[loop] <= chain; --loop) chain /= rounds[loop];
  const int64_t blocks = blocks_of(rounds[loop], chain);
  return SumBlocks{loop, blocks_of(rounds[loop], blocks),
                   blocks * ir::product(ir::Ints(rounds.begin(), rounds.begin() + loop))};
}

}  // namespace isoform::codegen
