#pragma once

// The live points of a nest whose sizes are open: see Nest::live.

#include "codegen/plan/exprs.h"

namespace isoform::codegen {

/// Those of a tensor, in loops of this shape, which has a 1 for each axis that is not stored.
ir::Guard live_in(const ir::Affines& extents, const ir::Ints& shape);

/// The same points with old dimension k at `dims[k]`, in as few dimensions as will tell them.
ir::Guard moved(const ir::Guard& live, const ir::Affines& dims, const ir::Bounds& bounds);

/// What must hold for any point to be live in the loops from dimension `first` on.
ir::Guard at_start(const ir::Guard& live, int first);

/// How far a loop of `size` points goes, given the dimensions before `known`, where no other is
/// past its start. With `known` at the loop's own dimension, the loops take just the live points.
ir::Affine limit_of(const ir::Guard& live, int dim, int64_t size, int known);

/// The trip counts of a nest's loops, at the sizes that work is priced at.
ir::Ints typical_shape(const Nest& nest, int first);

/// The dimensions along which no point that is not live may be run. Along the others such a point
/// only wastes work on the gaps of the plan's own arrays.
DimSet exact_dims(const Nest& nest, const Kernel& kernel);

/// Whether its loops, its indices or its guards depend on an open size.
bool is_open(const Nest& nest);
bool is_open(const ir::Expr& root);

}  // namespace isoform::codegen
