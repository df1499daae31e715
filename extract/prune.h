#pragma once

#include "extract/graph.h"

namespace isoform::extract {

/// A smaller graph with the same least cost. Gone are the classes that cost nothing or that no root
/// reaches, the nodes that can only be part of a cycle, and those that a sibling beats on both cost
/// and children. Every class has a selection, and no node names a child twice.
class Pruned {
 public:
  /// An Error if a root has no selection without a cycle.
  explicit Pruned(const Graph& whole);

  const Graph& graph() const { return graph_; }
  /// A selection of graph() that costs no more than a valid one of the whole graph.
  Selection narrow(const Selection& whole) const;
  Selection widen(const Selection& narrow) const;

 private:
  Graph graph_;
  Selection free_;                ///< For the classes of the whole graph that cost nothing.
  std::vector<NodeId> stand_in_;  ///< For each node of the whole graph, one here that is as good.
  std::vector<std::pair<ClassId, NodeId>> origin_;  ///< Of each node here.
};

}  // namespace isoform::extract
