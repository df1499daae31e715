#pragma once

#include <optional>
#include <vector>

#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// What is fused after a contraction may split its loops into pieces too short for a tile. If it
/// is cheaper, this gives a stage that stores the bare sums, and makes the nest read them.
std::optional<Stage> split_off_bare_sum(Nest& nest, std::vector<Buffer>& buffers,
                                        const ir::Target& target);

}  // namespace isoform::codegen
