#pragma once

// Instructions that add several products of narrow integers to each lane. All sums are exact.

#include "codegen/llvm/scalar.h"

namespace isoform::codegen {

std::vector<ir::DotInstruction> dot_instructions(const ir::Target& target);

/// Lane k of `sums` plus the kth run of `terms` products. `run` is one run, which all lanes take.
Lanes add_products(Module& m, Lanes run, Lanes runs, const std::array<ir::DotOperand, 2>& kinds,
                   Lanes sums);

}  // namespace isoform::codegen
