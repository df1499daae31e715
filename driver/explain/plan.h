#pragma once

#include <string>

#include "driver/pipeline.h"

namespace isoform::driver {

/// The plan of the optimized program, for a person: the kernels of a call in order, with their
/// loops, tiles and buffers, and why each was chosen. With `stores`, what each nest computes too.
std::string plan_text(const Outcome& outcome, bool with_stores = false);

}  // namespace isoform::driver
