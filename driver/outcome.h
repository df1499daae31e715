#pragma once

#include <string>
#include <vector>

#include "driver/optimize.h"
#include "isoform/isoform.h"
#include "verify/plan/check.h"

namespace isoform::driver {

/// A region that another back end could run, with the predicted seconds there and here.
struct Offer {
  std::string backend;
  int64_t ops = 0;
  double price = 0, own_price = 0;
  bool taken = false;
};

struct KernelOutcome {
  std::string name;
  double predicted_seconds = 0;
  verify::KernelProof proof;
};

/// What became of a program: the matter of the report.
struct Outcome {
  extract::Pricing pricing;
  bool was_optimized = false;
  int64_t ops_before = 0;
  Optimized optimized;
  std::vector<RuleProof> user_rules;
  std::vector<Offer> offers;
  std::vector<KernelOutcome> kernels;
  std::vector<std::string> plan_faults;  ///< Of plans that were refuted, and replaced.
  std::vector<bool> results_in_place;    ///< As codegen::Port has it.
  int64_t workspace_bytes = 0;
  double prove_seconds = 0, plan_proof_seconds = 0, compile_seconds = 0;
};

}  // namespace isoform::driver
