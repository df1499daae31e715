#pragma once

// The way from a program to a kernel. The public functions and the commands all take it.

#include <string>
#include <vector>

#include "codegen/llvm/compile.h"
#include "codegen/plan/plan.h"
#include "driver/kernel.h"
#include "driver/outcome.h"
#include "isoform/isoform.h"

namespace isoform::driver {

/// This machine, with the threads that the options allow.
ir::Target host_for(const Options& options);
ir::Target target_of(const Machine& machine, const Options& options);

/// Prices for our own kernels on the target, or for another compiler. They refer to the options.
extract::Pricing kernel_pricing(const Options& options, const ir::Target& target);
extract::Pricing portable_pricing(const Options& options);

/// What only the commands ask for.
struct Extras {
  bool dump_egraph = false;
  bool decompose_pack = false;
  std::vector<ir::Step> banned_steps;
};

/// Adds what another search of the same job found and took, but for its program and costs.
void add_search(Outcome& whole, const Outcome& part);
/// Makes it an outcome whose program was not taken, since it costs no less once printed.
void discard_result(Outcome& outcome);
/// Splits every pack and unpack into simpler ops, whatever it costs.
void decompose_packs(Outcome& outcome);

/// Adds the user's rules, once they are proved, to how the options ask for a search.
OptimizeOptions search_options(const Options& options, const extract::Pricing& pricing,
                               std::vector<RuleProof>& proofs);

/// Proves the user's rules, then saturates, extracts and validates.
Outcome rewrite(const ir::Program& input, const Options& options, const extract::Pricing& pricing,
                const Extras& extras = {});

/// Plans the optimized program, proves the plan, and adds its kernels to the outcome.
codegen::Plan plan_kernels(Outcome& outcome, const Options& options);

/// Emits that plan, and completes the outcome.
KernelImage generate(const codegen::Plan& plan, Outcome& outcome, const Options& options,
                     codegen::CompileOptions how = {});
KernelImage generate(Outcome& outcome, const Options& options);

}  // namespace isoform::driver
