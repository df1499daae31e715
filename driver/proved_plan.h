#pragma once

#include "codegen/plan/plan.h"
#include "verify/plan/check.h"

namespace isoform::driver {

/// A plan that may be run.
struct ProvedPlan {
  codegen::Plan plan;
  verify::PlanProof proof;
  std::string fault;  ///< What was wrong with the first plan, if a plain one took its place.
};

/// Checks a plan of the program. If it is refuted, makes a plain one; if that is too, it is a bug.
ProvedPlan prove_or_replace(codegen::Plan plan, const ir::Program& program, Numerics numerics);

}  // namespace isoform::driver
