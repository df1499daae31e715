#pragma once

// The tiles of one pipeline: their size, their price, and the kernels that walk them.

#include "codegen/plan/group.h"
#include "codegen/plan/windows.h"

namespace isoform::codegen {

struct Link {
  const Stage* stage;
  const Windows* windows;
  bool is_sink;  ///< It writes whole arrays, and no link reads them. All sinks have one shape.
};

/// A box of these sizes that lies at no border, if it can, and on no diagonal.
Box inner_box(const ir::Ints& shape, const ir::Ints& sizes);

/// The box of its loops that a link must run for what is needed of its arrays, if any is.
std::optional<Box> box_of(const Stage& stage, Needs& needs);

/// Nothing, unless tiles that overlap pay. Readers come before their writers in `links`.
std::vector<Group> in_overlapped_tiles(std::span<const Link> links,
                                       const std::vector<Buffer>& buffers,
                                       const ir::Target& target);

}  // namespace isoform::codegen
