#pragma once

#include <string>

#include "verify/rule/choices.h"
#include "verify/tensor/claim.h"

namespace isoform::verify {

struct InstanceResult {
  ir::Verdict verdict = ir::Verdict::Proved;
  Trusted trusted = 0;
  std::string detail;
  /// How many axes a counterexample could need to keep its guards false and its reads apart.
  int telling_axes = 0;
};

InstanceResult prove_instance(const rules::Rule& rule, const SymbolicInstance& instance);

}  // namespace isoform::verify
