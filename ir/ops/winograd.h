#pragma once

// The three transforms around the dot of a Winograd convolution, F(2x2, 3x3). Only rules make them.

#include "ir/ops/op.h"

namespace isoform::ir {

/// winograd_input(x; low, tiles): x[batch, h, w, feature], with `low` zeros before each axis of
/// space and as many as needed after, as [batch, tiles[0], 4, 4, tiles[1], feature].
extern const OpDef kWinogradInput;
/// winograd_filter(w): w[3, 3, in, out] as [4, 4, in, out].
extern const OpDef kWinogradFilter;
/// winograd_output(products; size): from the input's layout to [batch, size[0], size[1], feature].
extern const OpDef kWinogradOutput;

}  // namespace isoform::ir
