#include "driver/proved_plan.h"

#include "codegen/plan/planner.h"
#include "support/error.h"

namespace isoform::driver {

ProvedPlan prove_or_replace(codegen::Plan plan, const ir::Program& program, Numerics numerics) {
  verify::PlanProof proof = verify::check_plan(plan, program, numerics);
  if (proof.verdict != ir::Verdict::Refuted) return {std::move(plan), std::move(proof)};

  ProvedPlan plain{.plan = make_plan(program, plan.target, numerics, codegen::Purpose::Plain),
                   .fault = proof.reason};
  plain.proof = verify::check_plan(plain.plan, program, numerics);
  if (plain.proof.verdict != ir::Verdict::Proved) {
    bug(fmt::format("the plan is wrong ({}), and a plain one was not proved ({})", plain.fault,
                    plain.proof.reason));
  }
  return plain;
}

}  // namespace isoform::driver
