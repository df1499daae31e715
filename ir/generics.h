#pragma once

#include <vector>

#include "ir/program.h"

namespace isoform::ir {

/// For each node, whether linalg computes it inside the `linalg.generic` of its users, so that it
/// is never stored. The printer follows this, and so does the price of what it prints.
std::vector<bool> fused_into_generics(const Program& program);

}  // namespace isoform::ir
