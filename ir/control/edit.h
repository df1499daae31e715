#pragma once

// What the passes that rebuild a loop share.

#include "ir/builder.h"
#include "ir/control/passes.h"

namespace isoform::ir {

/// Builds what stands for the results of `loop`, or gives nothing. Its operands are in `b`.
using EditLoop = std::function<Values(Builder& b, const Program& program, const Node& loop,
                                      const Values& operands)>;

/// Edits each loop where that is a gain. A loop is priced alone, with the weights that it is given.
Program with_loops_edited(const Program& program, const EditLoop& edit, const IsGain& is_gain,
                          std::string_view what, Moves& moves);

/// The loop with further carries, which its condition does not read.
Values add_longer_loop(Builder& b, const Node& loop, const Values& operands, Program body);

}  // namespace isoform::ir
