#pragma once

// Work moved across the walls of loops and branches, which neither rules nor the prover look
// through. No pass changes how a value is computed, only where, and none looks into nested bodies.

#include <functional>
#include <string>

#include "ir/control/loop.h"

namespace isoform::ir {

/// Something that a pass did, for the report.
struct Move {
  std::string what;
  std::shared_ptr<const Location> location;
};
using Moves = std::vector<Move>;

/// Each case whose index is a weight becomes the branch that it takes.
Program with_known_branches(const Program& program, Moves& moves);

/// Bodies hold the weights that they were passed, so that rules can fold them there.
Program with_weights_inside(const Program& program);

/// Drops the carries, operands and results of loops and branches that nobody reads.
Program without_unread(const Program& program, Moves& moves);

/// A body, apart from what it would compute alike in every turn.
struct SplitBody {
  Program once;  ///< Has the body's arguments, and reads only the invariant ones.
  Program each;  ///< Has the results of `once` as further arguments.
};
/// With `takes_weights`, work on weights alone leaves too: another compiler might repeat it.
SplitBody split_invariants(const Program& body, const std::vector<bool>& is_invariant,
                           bool takes_weights);

/// What a pass asks before it changes a loop: whether the second program is the cheaper.
using IsGain = std::function<bool(const Program& before, const Program& after)>;

/// What does not change in a loop is computed before it.
Program with_invariants_hoisted(const Program& program, bool takes_weights, const IsGain& is_gain,
                                Moves& moves);

/// Products that only feed the rows that a loop writes are made after it, for all rows at once.
Program with_outputs_batched(const Program& program, const IsGain& is_gain, Moves& moves);

}  // namespace isoform::ir
