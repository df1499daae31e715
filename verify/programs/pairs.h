#pragma once
// Two programs as one, whose results are the first's and then the second's.

#include "ir/program.h"

namespace isoform::verify {

/// What they have in common is shared, even a weight that they store in two layouts. Branches
/// become selects, and barriers and assertions are left out.
ir::Program paired(const ir::Program& first, const ir::Program& second);

/// The first result whose two values are not one node.
std::optional<size_t> first_open_result(const ir::Program& pairs);

/// With each loop written out that takes a few turns, whatever the arguments.
ir::Program unrolled(const ir::Program& program);

}  // namespace isoform::verify
