#pragma once

// Ops that rules cannot look into may still be done in several ways. The cheapest is taken before
// the search, so that rules and fusion work on what it leaves in plain ops.

#include <algorithm>

#include "extract/tensor/pricing.h"
#include "ir/builder.h"
#include "ir/control/passes.h"

namespace isoform::driver {

/// For sorts, searches for an extreme and routines, in bodies too.
ir::Program with_best_algorithms(const ir::Program& program, const extract::Pricing& pricing,
                                 ir::Moves& moves);

/// One way to compute an op's results from its operands.
struct Algorithm {
  std::string what;  ///< For the report.
  std::function<ir::Values(ir::Builder& b, const ir::Values& operands)> spell;
};
using Algorithms = std::vector<Algorithm>;

/// Where only slices of its first elements are read, the results end there.
Algorithms sorting_algorithms(const ir::Program& program, ir::Value sort);
Algorithms extreme_algorithms(const ir::Program& program, ir::Value fold);

bool is_result_read(const ir::Program& program, ir::Value opaque, int64_t index);

/// Whether each element of `v` is its own index along an axis.
template <class Nodes>
bool counts_along(const Nodes& nodes, ir::Value v, int64_t axis) {
  const ir::Node& node = nodes[v];
  if (node.is(ir::kIota))
    return node.number("axis") == axis && ir::is_integer(node.type.element) &&
           ir::bit_width(node.type.element) >= 32;
  if (!node.is(ir::kBroadcastInDim)) return false;
  const ir::Ints& dims = node.ints("dims");
  return counts_along(nodes, node.operands[0], std::ranges::find(dims, axis) - dims.begin());
}

}  // namespace isoform::driver
