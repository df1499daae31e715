#pragma once

// The way from a program to a kernel. The public functions and the commands all take it.

#include <string>
#include <vector>

#include "codegen/llvm/compile.h"
#include "driver/kernel.h"
#include "driver/optimize.h"
#include "isoform/options.h"
#include "verify/accuracy/rule_test.h"

namespace isoform::driver {

/// A user's rule, and what the prover said of it.
struct UserRule {
  std::string name;
  ir::Verdict verdict;
  std::string scope;
  verify::Accuracy accuracy;
};

/// A region that another back end could run, with the predicted seconds there and here.
struct Offer {
  std::string backend;
  int64_t ops = 0;
  double price = 0, own_price = 0;
  bool taken = false;
};

/// What became of a program: the matter of the report.
struct Outcome {
  extract::Pricing pricing;
  bool was_optimized = false;
  int64_t ops_before = 0;
  Optimized optimized;
  std::vector<UserRule> user_rules;
  std::vector<Offer> offers;
  std::vector<codegen::KernelInfo> kernels;
  int64_t workspace_bytes = 0;
  double prove_seconds = 0, compile_seconds = 0;
};

/// This machine, with the threads that the options allow.
ir::Target host_for(const Options& options);

/// Prices for our own kernels on the target, or for another compiler.
extract::Pricing kernel_pricing(const Options& options, const ir::Target& target);
extract::Pricing portable_pricing(const Options& options);

/// What only the commands ask for.
struct Extras {
  bool dump_egraph = false;
  /// Afterwards splits every pack and unpack into simpler ops, whatever it costs.
  bool decompose_pack = false;
  std::vector<ir::Step> banned_steps;
};

/// Proves the user's rules, then saturates, extracts and validates.
Outcome rewrite(const ir::Program& input, const Options& options, const extract::Pricing& pricing,
                const Extras& extras = {});

/// Plans and emits the optimized program, and completes the outcome.
KernelImage generate(Outcome& outcome, const Options& options, codegen::CompileOptions how = {});

}  // namespace isoform::driver
