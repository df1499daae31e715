#pragma once

// Proves a rule at every rank, from its instances with a few strands.

#include <optional>

#include "verify/rule/choices.h"
#include "verify/trust.h"

namespace isoform::verify {

/// Gives what the proof trusts, for these element types. Nothing says only that the argument does
/// not fit the rule, or would take more than `budget` instances.
std::optional<Trusted> prove_at_every_rank(const rules::Rule& rule, Family::Types types,
                                           ElementType type, int64_t budget);

}  // namespace isoform::verify
