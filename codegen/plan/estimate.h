#pragma once

// Predicted seconds of a plan: what its kernels do, divided by what the machine does in a second.

#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// What one run of a kernel reads and writes, its private parameters aside.
double touched_bytes(const Kernel& kernel);

/// `working_set` is the bytes that the whole program touches, which decides the level of the cache
/// that a kernel finds its constants in.
double estimate(const Kernel& kernel, const ir::Target& target, double working_set);

struct Estimate {
  std::vector<double> runs;     ///< Of each kernel in one call.
  std::vector<double> kernels;  ///< The seconds of each kernel, over all of those runs.
  double seconds = 0;
};

/// Of one call. The setup costs nothing, and no fallback runs. Between two calls,
/// `other_bytes` pass through the caches.
Estimate estimate(const Plan& plan, const ir::Rates& rates, double other_bytes = 0);

/// Of a nest whose loops are not chosen yet, with its data at hand.
double least_seconds(const Nest& nest, const ir::Target& target);

}  // namespace isoform::codegen
