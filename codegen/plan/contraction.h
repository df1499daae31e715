#pragma once

// Where register-tiled contractions enter the plan.

#include <memory>
#include <vector>

#include "codegen/plan/estimate.h"
#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// Stages that lay out the operands of the contraction in `nest`, which is changed to read them.
/// Each fills a buffer that is appended to `buffers`. One that reads only Constants is moved to the
/// setup, and its buffer to the Constants.
std::vector<Stage> prepare_operands(Nest& nest, std::vector<Buffer>& buffers,
                                    const ir::Target& target);

/// Gives the nest a `contraction`, unless plain loops would serve it as well. It may rearrange the
/// nest, and give the kernel private parameters. Without a grid, it divides its own work among the
/// kernel's shares.
bool schedule_contraction(Nest& nest, Kernel& kernel, const ir::Target& target);

/// What one run of a nest with a `contraction` does, bytes aside.
Work count_contraction(const Nest& nest, const Kernel& kernel, const ir::Target& target);

}  // namespace isoform::codegen
