#pragma once

// Stages that read their neighbours' neighbours, as stencils do, run in overlapped tiles. Each tile
// computes all that it needs of the stages before, so no whole image lies between them.

#include <span>

#include "codegen/plan/group.h"

namespace isoform::codegen {

struct Pipeline {
  std::vector<size_t> stages;  ///< Their positions, in order. They run in the place of the last.
  std::vector<Group> groups;   ///< The interior, and the borders at which guards change.
};

/// Those that are cheaper than their stages one by one. No stage is in two.
std::vector<Pipeline> find_pipelines(std::span<const Stage> stages,
                                     const std::vector<Buffer>& buffers,
                                     const std::vector<Usage>& usage, const ir::Target& target);

}  // namespace isoform::codegen
