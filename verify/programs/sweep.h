#pragma once
// Proves two programs equal from their arguments up. Values that agree on random data are proved
// equal and merged, so that each claim spans only the few ops since the last merge.

#include "verify/programs/test_data.h"
#include "verify/trust.h"

namespace isoform::verify {

/// What the merges so far rest on, and where the proofs that failed got stuck.
struct Evidence {
  double seconds_to_waste;  ///< What is left for attempts that fail.
  Numerics numerics = Numerics::Strict;
  Trusted trusted = 0;
  std::vector<Hint> hints;
};

/// `pairs` is as paired() makes it. Gives the same, with the values merged that were proved equal.
/// No relaxed proof is used where a strict one is found.
ir::Program sweep(const ir::Program& pairs, Numerics allowed, Evidence& evidence);

}  // namespace isoform::verify
