#pragma once

// Gathers stages into kernels. Stages that go row by row share a loop over tiles of rows, so that
// what one writes is still in the cache when the next reads it.

#include <vector>

#include "codegen/plan/group.h"

namespace isoform::codegen {

/// The groups of consecutive stages, in an order in which they may run.
std::vector<Group> group_stages(std::vector<Stage> stages, const std::vector<Buffer>& buffers,
                                const std::vector<Usage>& usage, const ir::Target& target);

}  // namespace isoform::codegen
