#pragma once

// Chooses the order of a nest's loops, which of them fills the vectors, and what is unrolled.

#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Nests that make the stores of `nest` between them, each with its `lanes` chosen.
std::vector<Nest> schedule_loops(const Nest& nest, const Kernel& kernel, const ir::Target& target);

/// The loop that `shares` threads would divide most evenly, the outermost among equals.
int choose_parallel_loop(const Nest& nest, int shares);

/// Makes a nest [..., panel, depth, column] that packs a wide matrix take a few whole rows at a
/// time, since memory is slow to serve one cache line from each of many pages.
Nest in_bands(Nest nest);

}  // namespace isoform::codegen
