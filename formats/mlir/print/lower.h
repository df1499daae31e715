#pragma once

// A program is printed in two steps: it is lowered to the ops that a dialect has, and those are
// written one for one. Lowering changes nothing the second time, so the text is a fixed point.

#include <functional>
#include <optional>

#include "ir/builder.h"

namespace isoform::formats::mlir {

/// Builds what replaces `node`, given its lowered operands and attributes, or declines.
using Lowering = std::function<std::optional<ir::Values>(ir::Builder& b, const ir::Node& node,
                                                         const ir::Values& operands)>;

/// Applies `lowering` to every node, in bodies too. A node that it declines is kept, in the form
/// that a reader would give it.
ir::Program lower(const ir::Program& program, const Lowering& lowering);

/// Pad, reshape and transpose.
ir::Value expand_pack(ir::Builder& b, const ir::Node& pack, const ir::Values& operands);
ir::Value expand_unpack(ir::Builder& b, const ir::Node& unpack, ir::Value x);

/// The nodes that the results need, operands first, in an order that depends on the graph alone.
/// `operands_of` says which nodes a node's text names.
ir::Values print_order(const ir::Program& program,
                       const std::function<ir::Values(ir::Value)>& operands_of);

/// The results of an opaque node, or the one type of any other.
std::vector<ir::Type> result_types(const ir::Program& program, ir::Value v);

}  // namespace isoform::formats::mlir
