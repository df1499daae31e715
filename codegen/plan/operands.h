#pragma once

// Lays out the factors of a contraction so that a register tile can walk them: borders filled in,
// and the vector factor packed in panels where that is free or pays.

#include <vector>

#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// Stages that lay out the operands of the contraction in `nest`, which is changed to read them.
/// Each fills a buffer that is appended to `buffers`.
std::vector<Stage> prepare_operands(Nest& nest, std::vector<Buffer>& buffers,
                                    const ir::Target& target);

}  // namespace isoform::codegen
