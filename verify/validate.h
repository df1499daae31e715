#pragma once

#include <string>
#include <vector>

#include "ir/step.h"
#include "verify/tensor/claim.h"

namespace isoform::verify {

/// What became of a claim.
struct Proof {
  ir::Verdict verdict = ir::Verdict::Unknown;
  /// The facts that a proof takes as given, by their names in docs/proofs.md.
  std::vector<std::string> trusted;
  /// For a refutation, inputs on which the interpreter gave the two sides different results. For
  /// Unknown, what could not be shown.
  std::string detail;
};

/// Decides whether the two sides of a step are equal at their real shapes. Deterministic, memoized
/// by claim, and safe from any thread.
Proof validate(const ir::Step& step);

/// Only tries to prove that the two results of `claim` are equal, for all arguments.
Outcome prove_claim(const ir::Program& claim, Numerics numerics);

}  // namespace isoform::verify
