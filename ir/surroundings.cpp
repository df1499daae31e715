#include "ir/surroundings.h"

namespace isoform::ir {

ValueRange Surroundings::range(const Node& argument) const {
  return ranges.empty() ? ValueRange::any(argument.type.element) : ranges[argument.number("index")];
}

bool Surroundings::holds_invariant(int64_t argument) const {
  return !is_invariant.empty() && is_invariant[argument];
}

}  // namespace isoform::ir
