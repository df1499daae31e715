#include "ir/target.h"

#include <algorithm>

namespace isoform::ir {

bool DotInstruction::takes(DotOperand first, DotOperand second) const {
  return (first.is_small || (includes(a, first.type) && !needs_small_a)) &&
         (second.is_small || includes(b, second.type));
}

const DotInstruction* Target::dot_for(DotOperand x, DotOperand y, int64_t terms) const {
  const auto found = std::ranges::find_if(dots, [&](const DotInstruction& dot) {
    return dot.terms() == terms && (dot.takes(x, y) || dot.takes(y, x));
  });
  return found == dots.end() ? nullptr : &*found;
}

// The wider tile reads the other operand less often, unless it leaves columns over.
std::array<int64_t, 2> Target::panel_widths(ElementType sum, int64_t columns) const {
  const int64_t lanes = this->lanes(sum);
  const int64_t narrow = (vector_registers / 16 + 1) * lanes, wide = narrow + lanes;
  if (columns <= wide) return {std::max<int64_t>(columns, 1), std::max<int64_t>(columns, 1)};
  if (columns <= wide + lanes) return {columns, narrow};
  if (columns % wide != 0 && columns % narrow == 0) return {narrow, wide};
  return {wide, narrow};
}

}  // namespace isoform::ir
