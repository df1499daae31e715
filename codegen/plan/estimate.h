#pragma once

// Predicted seconds of a plan: what its kernels do, divided by what the machine does in a second.

#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// One core's speeds. Instructions work on whole vectors, or on scalars at the same rate.
struct Rates {
  double operations = 8e9;  ///< Arithmetic instructions a second.
  double fmas = 5.5e9;      ///< Multiply-adds a second, in a register tile.
  double accesses = 5e9;    ///< Loads and stores a second.
  double l2_bytes = 60e9;   ///< Bytes a second, read or written.
  double l3_bytes = 40e9;
  double memory_bytes = 18e9;
  double kernel_seconds = 5e-9;  ///< To enter a kernel.
  double fork_seconds = 8e-6;    ///< To hand a kernel to other threads and wait for them.
};

Rates default_rates(const ir::Target& target);

/// The instructions of one run of a kernel, over all of its shares.
struct Work {
  double operations = 0;
  double fmas = 0;
  double accesses = 0;
};

/// The instructions that one application takes, on a vector of the target's width.
double instructions(ir::ScalarOp op, ElementType type);

/// What one run of a kernel reads and writes, its private parameters aside.
double touched_bytes(const Kernel& kernel);

/// `working_set` is the bytes that the whole program touches, which decides the level of the cache
/// that a kernel finds its data in.
double estimate(const Kernel& kernel, const ir::Target& target, const Rates& rates,
                double working_set);

struct Estimate {
  std::vector<double> kernels;  ///< The seconds of each kernel, over all of its runs in one call.
  double seconds = 0;
};

/// Of one call. The setup costs nothing, and no fallback runs.
Estimate estimate(const Plan& plan, const Rates& rates);

}  // namespace isoform::codegen
