#pragma once

#include <optional>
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

/// Whether some sizes and constants are known to satisfy the left side and the guard.
bool can_apply(const SymbolicInstance& instance);

/// Makes the instance concrete at a point where `suspect.where` holds, through the evaluator that
/// the matcher uses, and runs both sides. The suspect's sources are terms and symbolic scalars;
/// `symbols` gives each symbol in terms of those that `where` uses.
std::optional<std::string> refute(const rules::Rule& rule, const SymbolicInstance& instance,
                                  const Suspect& suspect, const ir::Affines& symbols);

}  // namespace isoform::verify
