#pragma once

// A transposed convolution reads its input with zeros between the elements. Each *phase* of its
// results meets elements at only some of the taps, so it becomes a plain sum over those.

#include <vector>

#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// Nests that make the same stores as `nest`, and multiply no inserted zero. The zeros would have
/// turned an infinite weight into NaN: a stage that finds this is added to `before`.
std::vector<Nest> split_into_phases(const Nest& nest, std::vector<Buffer>& buffers,
                                    std::vector<Stage>& before);

}  // namespace isoform::codegen
