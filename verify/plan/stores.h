#pragma once

#include "verify/plan/call.h"

namespace isoform::verify {

/// Shows that each store of the kernel meets a duty of the call, and notes which elements are then
/// written. Adds to `proof` what that took.
void prove_stores(const Call& call, Progress& progress, KernelProof& proof);

}  // namespace isoform::verify
