#include "egraph/explain.h"

#include <algorithm>
#include <numeric>

#include "support/error.h"

namespace isoform::egraph {
namespace {

/// The history of merges, with each tree hung from a root.
struct MergeForest {
  struct Vertex {
    Id parent = kNoId;
    Reason reason = 0;  ///< Of the edge to the parent.
    uint32_t depth = 0;
  };
  std::vector<Vertex> vertices;

  /// Peels leaves off. The XOR of a leaf's remaining edges is its one edge, which saves building
  /// adjacency lists.
  explicit MergeForest(const EGraph& graph) : vertices(graph.id_count()) {
    const std::span<const EGraph::Merge> merges = graph.history();
    std::vector<uint32_t> degree(vertices.size()), edges(vertices.size());
    for (uint32_t edge = 0; edge < merges.size(); ++edge) {
      for (const Id end : {merges[edge].a, merges[edge].b}) {
        ++degree[end];
        edges[end] ^= edge;
      }
    }
    std::vector<Id> peeled;
    for (Id first = 0; first < vertices.size(); ++first) {
      for (Id leaf = first; degree[leaf] == 1; leaf = vertices[leaf].parent) {
        const EGraph::Merge& merge = merges[edges[leaf]];
        const Id parent = merge.a ^ merge.b ^ leaf;
        vertices[leaf] = {parent, merge.reason};
        degree[leaf] = 0;
        --degree[parent];
        edges[parent] ^= edges[leaf];
        peeled.push_back(leaf);
      }
    }
    for (auto id = peeled.rbegin(); id != peeled.rend(); ++id) {
      vertices[*id].depth = vertices[vertices[*id].parent].depth + 1;
    }
  }
};

void add_congruence_premises(const EGraph& graph, Id a, Id b, bool swapped, Equalities& goals) {
  const std::span<const Id> left = graph.original_operands(a), right = graph.original_operands(b);
  for (size_t k = 0; k < left.size(); ++k) goals.emplace_back(left[k], right[swapped ? 1 - k : k]);
}

}  // namespace

std::vector<Reason> explain(const EGraph& graph, Equalities goals,
                            const std::function<void(Reason, Equalities&)>& add_premises) {
  const MergeForest forest(graph);
  // Leads from each id to the highest one that explained edges join it to.
  std::vector<Id> explained(graph.id_count());
  std::iota(explained.begin(), explained.end(), 0);
  const auto highest = [&](Id id) {
    while (explained[id] != id) id = explained[id] = explained[explained[id]];
    return id;
  };

  std::vector<Reason> reasons;
  while (!goals.empty()) {
    Id a = highest(goals.back().first), b = highest(goals.back().second);
    goals.pop_back();
    while (a != b) {
      if (forest.vertices[a].depth < forest.vertices[b].depth) std::swap(a, b);
      const auto [parent, reason, depth] = forest.vertices[a];
      expect(parent != kNoId, "asked to explain an equality that does not hold");
      if (reason == kCongruence || reason == kSwappedCongruence) {
        add_congruence_premises(graph, a, parent, reason == kSwappedCongruence, goals);
      } else {
        reasons.push_back(reason);
        add_premises(reason, goals);
      }
      explained[a] = parent;
      a = highest(parent);
    }
  }
  std::ranges::sort(reasons);
  return reasons;
}

}  // namespace isoform::egraph
