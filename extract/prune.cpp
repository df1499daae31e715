#include "extract/prune.h"

#include <algorithm>
#include <tuple>

#include "extract/greedy.h"
#include "support/error.h"

namespace isoform::extract {
namespace {

// These keep pruning linear. What they miss is left to the search.
constexpr size_t kMostRivals = 200;
constexpr size_t kMostUnavoidable = 24;

struct Candidate {
  NodeId node;
  std::vector<ClassId> children;  ///< Ascending, without those that cost nothing.
  uint64_t signature = 0;         ///< A bit for each child, to rule out most subset tests.
};
using Candidates = std::vector<Candidate>;

/// The nodes of a class that can be computed and that no sibling beats. `beaten_by` names the
/// winner for the others.
Candidates unbeaten_members(const Graph& graph, ClassId c, const Greedy& tree,
                            std::vector<NodeId>& beaten_by) {
  Candidates all;
  for (const NodeId n : graph.members(c)) {
    const auto blocks = [&](ClassId child) { return child == c || tree.selection[child] == kNone; };
    if (std::ranges::any_of(graph.children(n), blocks)) continue;
    Candidate& candidate = all.emplace_back(Candidate{n});
    for (const ClassId child : graph.children(n)) {
      if (tree.costs[child] == 0) continue;
      candidate.children.push_back(child);
      candidate.signature |= uint64_t{1} << (child % 64);
    }
    std::ranges::sort(candidate.children);
    candidate.children.erase(std::ranges::unique(candidate.children).begin(),
                             candidate.children.end());
  }
  std::ranges::sort(all, {}, [&](const Candidate& x) {
    return std::tuple(graph.cost(x.node), x.children.size(), x.node);
  });

  Candidates kept;
  for (Candidate& x : all) {
    const auto rivals = std::span(kept).first(std::min(kept.size(), kMostRivals));
    const auto winner = std::ranges::find_if(rivals, [&](const Candidate& rival) {
      return (rival.signature & ~x.signature) == 0 &&
             std::ranges::includes(x.children, rival.children);
    });
    if (winner != rivals.end()) {
      beaten_by[x.node] = winner->node;
    } else {
      kept.push_back(std::move(x));
    }
  }
  return kept;
}

std::vector<ClassId> common_children(const Candidates& members) {
  if (members.empty()) return {};
  std::vector<ClassId> common = members.front().children;
  for (const Candidate& x : members) {
    std::erase_if(common, [&](ClassId c) { return !std::ranges::binary_search(x.children, c); });
  }
  return common;
}

/// Drops the nodes that lead back to their own class whatever else is chosen.
void drop_circular(std::vector<Candidates>& classes) {
  std::vector<std::vector<ClassId>> unavoidable;
  for (const Candidates& members : classes) unavoidable.push_back(common_children(members));
  std::vector<ClassId> reached;
  for (ClassId c = 0; c < classes.size(); ++c) {
    if (classes[c].size() < 2) continue;
    std::erase_if(classes[c], [&](const Candidate& x) {
      reached = x.children;
      for (size_t i = 0; i < reached.size() && reached.size() < kMostUnavoidable; ++i) {
        for (const ClassId next : unavoidable[reached[i]]) {
          if (next == c) return true;
          reached.push_back(next);
        }
      }
      return false;
    });
    unavoidable[c] = common_children(classes[c]);
  }
}

}  // namespace

Pruned::Pruned(const Graph& whole)
    : free_(whole.class_count(), kNone), stand_in_(whole.node_count(), kNone) {
  const Greedy tree = greedy_tree(whole);
  std::vector<NodeId> beaten_by(whole.node_count(), kNone);
  std::vector<Candidates> classes(whole.class_count());
  for (ClassId c = 0; c < whole.class_count(); ++c) {
    if (tree.costs[c] == 0) {
      free_[c] = tree.selection[c];
    } else {
      classes[c] = unbeaten_members(whole, c, tree, beaten_by);
    }
  }
  drop_circular(classes);

  std::vector<ClassId> reached;
  std::vector<ClassId> renamed(whole.class_count(), kNone);
  const auto reach = [&](ClassId c) {
    if (renamed[c] == kNone) {
      renamed[c] = graph_.add_class();
      reached.push_back(c);
    }
    return renamed[c];
  };
  for (const ClassId root : whole.roots()) {
    if (tree.selection[root] == kNone) {
      fail("every choice of nodes for a root has a cycle, or lacks a node");
    }
    if (free_[root] == kNone) graph_.add_root(reach(root));
  }
  for (ClassId c = 0; c < reached.size(); ++c) {
    for (Candidate& x : classes[reached[c]]) {
      for (ClassId& child : x.children) child = reach(child);
      stand_in_[x.node] = graph_.add_node(c, whole.cost(x.node), x.children);
      origin_.emplace_back(reached[c], x.node);
    }
  }
  for (NodeId n = 0; n < whole.node_count(); ++n) {
    if (beaten_by[n] != kNone) stand_in_[n] = stand_in_[beaten_by[n]];
  }
}

Selection Pruned::narrow(const Selection& whole) const {
  Selection wanted(graph_.class_count(), kNone);
  for (const NodeId n : whole) {
    if (n != kNone && stand_in_[n] != kNone) wanted[graph_.owner(stand_in_[n])] = stand_in_[n];
  }
  return repaired(graph_, wanted);
}

Selection Pruned::widen(const Selection& narrow) const {
  Selection whole = free_;
  for (const NodeId n : narrow) {
    if (n != kNone) whole[origin_[n].first] = origin_[n].second;
  }
  return whole;
}

}  // namespace isoform::extract
