#pragma once

#include <functional>
#include <span>

#include "ir/alternatives.h"

namespace isoform::extract {

/// Improves on `best` by taking over, one at a time, the connected parts in which the others differ
/// from it. One mispriced part otherwise spoils a choice that is right everywhere else.
///
/// `is_better` says whether to keep a choice, and is asked at most `trials` times, the largest
/// parts first.
ir::Choice blend(const ir::Alternatives& alternatives, ir::Choice best,
                 std::span<const ir::Choice> others, int trials,
                 const std::function<bool(const ir::Choice&)>& is_better);

}  // namespace isoform::extract
