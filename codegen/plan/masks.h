#pragma once

#include "ir/program.h"

namespace isoform::codegen {

/// Whether `v` looks like the weights of a masked softmax. Only speed depends on the answer.
bool has_zero_runs(const ir::Program& program, ir::Value v);

}  // namespace isoform::codegen
