#pragma once

// A scan, fold, sort or scatter is lowered to a list of claims, which is trusted. What is checked
// here is that they are all met, in order, and on the op's operands.

#include "verify/plan/call.h"

namespace isoform::verify {

/// A claim reads only what the last one on that buffer left there, or else an operand.
void demand_current(codegen::BufferId buffer, ArrayId array, const codegen::Claim& claim,
                    const codegen::Step& step, Progress& progress);

/// Says what the parameter's new array holds.
void begin_lowering(const codegen::Claim& claim, int parameter, const Call& call,
                    Progress& progress);

void note_trust(const codegen::Claim& claim, Meanings& meanings, KernelProof& proof);

}  // namespace isoform::verify
