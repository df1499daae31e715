#pragma once

// Lays out the factors of a contraction so that a register tile can walk them: borders filled in,
// and the vector factor packed in panels where that is free or pays.

#include <vector>

#include "codegen/plan/product.h"
#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// One axis of a copy. In the expression that fills it, dimension `dim` is this axis.
struct CopyAxis {
  int64_t dim;
  int64_t size;
  ir::Affine index;  ///< Where the contraction reads along it.
};

std::vector<CopyAxis> whole_axes(const Product& product, const ir::Ints& dims);

/// Adds a buffer, and a stage that fills it with an element that has `depth` dimensions in scope.
/// Returns the Read of it.
ir::Expr add_copy(const ir::Expr& element, const std::vector<CopyAxis>& axes, int depth,
                  std::vector<Buffer>& buffers, std::vector<Stage>& stages);

/// Stages that lay out the operands of the contraction in `nest`, which is changed to read them.
/// Each fills a buffer that is appended to `buffers`.
std::vector<Stage> prepare_operands(Nest& nest, std::vector<Buffer>& buffers,
                                    const ir::Target& target);

}  // namespace isoform::codegen
