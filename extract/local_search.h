#pragma once

#include <functional>

#include "extract/graph.h"

namespace isoform::extract {

/// Two valid selections differ in regions that do not touch. Takes each region from the one that is
/// cheaper there, so that a gain in one layer of a model is not lost to a loss in another.
Selection recombine(const Graph& graph, const Selection& a, const Selection& b);

/// Anneals a valid selection of a pruned graph, and returns one that costs no more. The work is
/// linear in the graph and in `effort`. `stop` is polled between sweeps.
Selection improve(const Graph& graph, Selection start, double effort,
                  const std::function<bool()>& stop);

}  // namespace isoform::extract
