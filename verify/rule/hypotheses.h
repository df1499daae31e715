#pragma once

#include <vector>

#include "verify/index/problem.h"
#include "verify/rule/choices.h"
#include "verify/tensor/claim.h"

namespace isoform::verify {

/// What a left side and its guard say: of sizes, of constants, and of both at once.
struct Hypotheses {
  Condition sizes;
  std::vector<ir::Expr> facts, mixed;
};

Hypotheses hypotheses_of(const SymbolicInstance& instance);

/// Hypotheses with nothing mixed that together cover the given ones.
std::vector<Hypotheses> cases_of(Hypotheses given);

/// Sets `witness` to values of the symbolic scalars that make every fact true, if it finds some.
Answer satisfy(const Hypotheses& hypotheses, Suspect& witness);

/// Whether some sizes and constants are known to satisfy the left side and the guard.
bool can_apply(const SymbolicInstance& instance);

}  // namespace isoform::verify
