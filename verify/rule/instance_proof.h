#pragma once

#include <string>

#include "verify/rule/choices.h"
#include "verify/tensor/claim.h"

namespace isoform::verify {

struct InstanceResult {
  ir::Verdict verdict = ir::Verdict::Proved;
  Trusted trusted = 0;
  std::string detail;
  /// How many loose axes a counterexample could need to keep its guards false and its reads apart.
  int telling_axes = 0;
};

struct InstanceQuestion {
  std::vector<bool> is_loose;  ///< Of the result's axes.
  bool refutes = true;         ///< Without a proof, it looks for a counterexample.
};

InstanceResult prove_instance(const rules::Rule& rule, const SymbolicInstance& instance,
                              const InstanceQuestion& question = {});

}  // namespace isoform::verify
