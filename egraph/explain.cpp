#include "egraph/explain.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace isoform::egraph {

// Hangs each tree from a root by peeling leaves off. The XOR of a leaf's remaining edges is its one
// edge, which saves building adjacency lists.
Explainer::Explainer(const EGraph& graph) : vertices_(graph.id_count()) {
  const std::span<const EGraph::Merge> merges = graph.history();
  std::vector<uint32_t> degree(vertices_.size()), edges(vertices_.size());
  for (uint32_t edge = 0; edge < merges.size(); ++edge) {
    for (const Id end : {merges[edge].a, merges[edge].b}) {
      ++degree[end];
      edges[end] ^= edge;
    }
  }
  std::vector<Id> peeled;
  for (Id first = 0; first < vertices_.size(); ++first) {
    for (Id leaf = first; degree[leaf] == 1; leaf = vertices_[leaf].parent) {
      const EGraph::Merge& merge = merges[edges[leaf]];
      const Id parent = merge.a ^ merge.b ^ leaf;
      vertices_[leaf] = {parent, merge.reason};
      degree[leaf] = 0;
      --degree[parent];
      edges[parent] ^= edges[leaf];
      peeled.push_back(leaf);
    }
  }
  for (auto id = peeled.rbegin(); id != peeled.rend(); ++id) {
    vertices_[*id].depth = vertices_[vertices_[*id].parent].depth + 1;
  }
}

std::vector<Link> Explainer::between(Id from, Id to) const {
  std::vector<Link> links;
  while (from != to) {
    const bool climbs_from_start = vertices_[from].depth >= vertices_[to].depth;
    Id& lower = climbs_from_start ? from : to;
    const auto [parent, reason, depth] = vertices_[lower];
    expect(parent != kNoId, "asked to explain an equality that does not hold");
    links.push_back(climbs_from_start ? Link{lower, parent, reason} : Link{parent, lower, reason});
    lower = parent;
  }
  return links;
}

}  // namespace isoform::egraph
