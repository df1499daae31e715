#pragma once

// A contraction, with as much of the program around it as bears on how its operands should lie.

#include <functional>

#include "ir/control/loop.h"
#include "ir/narrowing.h"
#include "ir/surroundings.h"

namespace isoform::driver {

struct Site {
  /// Its one result is the contraction. It holds the ops that rearrange or decode an operand.
  ir::Program term;
  ir::Surroundings around;
  ir::Ints order;                ///< Of the result's axes in memory, if a transpose follows.
  bool are_weights_far = false;  ///< The whole program has more than the caches hold.

  friend bool operator==(const Site&, const Site&) = default;
};

/// Gives a program with the arguments and the value of the site's term.
using Replacement = std::function<const ir::Program&(const Site&, const ir::Node& contraction)>;

/// Offers each site, in bodies too, but for those that are laid out already or run at compile time.
ir::Program with_sites_replaced(const ir::Program& program, ir::Narrowing& narrowing,
                                int64_t cache_bytes, const Replacement& replace);

}  // namespace isoform::driver
