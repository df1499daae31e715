#include "ir/target.h"

#include <algorithm>
#include <limits>

namespace isoform::ir {

DotOperand DotOperand::any(ElementType type) {
  const int64_t values = int64_t{1} << std::min(bit_width(type), bit_width(ElementType::I32));
  return is_signed(type) ? DotOperand{-values / 2, values / 2 - 1} : DotOperand{0, values - 1};
}

bool DotOperand::fits(ElementType type) const {
  return low >= any(type).low && high <= any(type).high;
}

bool DotInstruction::takes(DotOperand first, DotOperand second) const {
  if (!first.fits(a) || !second.fits(b)) return false;
  return !saturates ||
         2 * first.magnitude() * second.magnitude() <= std::numeric_limits<int16_t>::max();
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
