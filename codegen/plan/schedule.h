#pragma once

// Chooses the order of a nest's loops, which of them fills the vectors, and what is unrolled.

#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Nests that make the stores of `nest` between them, each with its `lanes` chosen.
std::vector<Nest> schedule_loops(const Nest& nest, const ir::Bounds& grid,
                                 const ir::Target& target);

/// The loop that `shares` threads would divide most evenly, the outermost among equals.
int choose_parallel_loop(const Nest& nest, int shares);

}  // namespace isoform::codegen
