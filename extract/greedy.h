#pragma once

// Selections made bottom up. A class is settled only by a node whose children are settled, so no
// cycle can close. A class that cannot be computed without one gets kNone.

#include "extract/graph.h"

namespace isoform::extract {

struct Greedy {
  Selection selection;
  std::vector<double> costs;  ///< For each class; infinite where there is no selection.
};

/// The least tree costs, which count a class once for each use. The classes that have a node in
/// `paid_for` keep it, and cost nothing.
Greedy greedy_tree(const Graph& graph, const Selection& paid_for = {});

/// Settles the cheapest class first, a node costing itself and the union of what its children need.
Selection greedy_dag(const Graph& graph);

/// Keeps the nodes of `wanted` except where they close a cycle, and fills in the other classes.
Selection repaired(const Graph& graph, const Selection& wanted);

/// Any selection without a cycle may come out. The same for the same seed.
Selection random_selection(const Graph& graph, uint64_t seed);

}  // namespace isoform::extract
