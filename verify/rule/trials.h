#pragma once

#include <optional>
#include <string>

#include "rules/dsl/rule.h"

namespace isoform::verify {

struct Trials {
  int count = 0;
  std::optional<std::string> counterexample;
};

/// Runs both sides of a rule at random places, some with a long axis or with awkward constants. It
/// needs nothing of the prover, so it serves wherever that gives up.
Trials try_at_random(const rules::Rule& rule);

}  // namespace isoform::verify
