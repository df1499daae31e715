#pragma once

// Proves that a plan computes its program: docs/loop-proofs.md. Of the planner it takes only the
// plan, and of the plan's claims nothing on trust, but for the lowerings that it names.

#include <set>
#include <string>
#include <vector>

#include "ir/program.h"
#include "ir/step.h"

namespace isoform::codegen {
struct Plan;
}

namespace isoform::verify {

/// A change to the program's arithmetic that the numerics allow.
enum class Liberty : uint8_t {
  FusedMultiplyAdd,
  PartialSums,
  RegisterTiles,
  SkippedZeros,
  WideRunningTotal,
  EitherZero
};

std::string_view name(Liberty liberty);

struct KernelProof {
  ir::Verdict verdict = ir::Verdict::Proved;
  std::string reason;  ///< Unless it is proved.
  std::set<Liberty> liberties;
  std::set<std::string> trusted;
};

struct PlanProof {
  std::vector<KernelProof> kernels;  ///< Of each, for all the steps that run it.
  /// The worst of them, and of the steps between them.
  ir::Verdict verdict = ir::Verdict::Proved;
  std::string reason;
};

PlanProof check_plan(const codegen::Plan& plan, const ir::Program& program, Numerics numerics);

}  // namespace isoform::verify
