#pragma once

#include <vector>

#include "ir/control/loop.h"
#include "ir/step.h"
#include "ir/surroundings.h"

namespace isoform::rules {

/// An optimized program, and why it equals the input.
struct Derivation {
  ir::Program output;
  std::vector<ir::Step> steps;  ///< In the order in which they were found.
  /// Where the steps apply. It has the input's arguments, and its results are the values that the
  /// claims' arguments stand for: those of the first step, then of the second, and so on.
  ir::Program places;
};

/// Why a step must not be used as its derivation uses it, however true its claim. Empty if it may.
std::string_view misuse_of(const ir::Step& step);

/// Checks, without the e-graph, that the claims make the output equal to the input, and that each
/// assumed range holds where it is assumed. Whether the claims are true is for the prover.
/// Throws CheckFailed.
void replay(const ir::Program& input, const Derivation& derivation,
            const ir::Surroundings& surroundings = {});

}  // namespace isoform::rules
