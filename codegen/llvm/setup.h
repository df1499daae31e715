#pragma once

#include "codegen/llvm/constants.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// The search has read them all.
void page_out_weights(const Plan& plan);

/// Copies in the weights that kernels read as they are, and runs the plan's setup for the rest.
/// Each weight's source is paged out as soon as it has been read.
Constants evaluate_constants(const Plan& plan, Numerics numerics);

}  // namespace isoform::codegen
