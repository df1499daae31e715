#pragma once

// Where a plan meets its caller's arrays: which are copied for their gaps, and which may be one.

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Makes a buffer the argument or the result at this position.
Port open_port(std::vector<Buffer>& buffers, BufferId id, Buffer::Place place, size_t position,
               const ir::Program& program);

/// Finds the donations that the steps honour in place, and gives the other ports that may need one
/// their room in the workspace. After the buffers are placed.
void settle_ports(Plan& plan);

}  // namespace isoform::codegen
