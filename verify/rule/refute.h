#pragma once

#include <optional>
#include <string>

#include "verify/rule/choices.h"
#include "verify/tensor/claim.h"

namespace isoform::verify {

/// Makes the instance concrete at a point where `suspect.where` holds, through the evaluator that
/// the matcher uses, and runs both sides. The suspect's sources are terms and symbolic scalars;
/// `symbols` gives each symbol in terms of those that `where` uses.
std::optional<std::string> refute(const rules::Rule& rule, const SymbolicInstance& instance,
                                  const Suspect& suspect, const ir::Affines& symbols);

}  // namespace isoform::verify
