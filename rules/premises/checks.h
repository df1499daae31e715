#pragma once
// Adds to an optimized program the checks of its steps' premises, and what it falls back on.
//
// A step's own terms are often in neither the input nor the output, so steps are not checked one by
// one. The output is compared with the input value by value. Where the two agree only thanks to a
// premise, that value is checked, and its written form stands by.

#include "rules/graph/derivation.h"

namespace isoform::rules {

/// The derivation's output, which gives the input's results also where a premise fails.
ir::Program with_checks(const ir::Program& input, const Derivation& derivation);

}  // namespace isoform::rules
