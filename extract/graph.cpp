#include "extract/graph.h"

#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/strong_components.hpp>
#include <cmath>
#include <limits>

#include "support/error.h"

namespace isoform::extract {

ClassId Graph::add_class() {
  members_.emplace_back();
  users_.emplace_back();
  return class_count() - 1;
}

NodeId Graph::add_node(ClassId owner, double cost, std::span<const ClassId> children) {
  expect(std::isfinite(cost) && cost >= 0, "a node's cost is finite and not negative");
  const NodeId n = node_count();
  owners_.push_back(owner);
  costs_.push_back(cost);
  children_.insert(children_.end(), children.begin(), children.end());
  first_child_.push_back(children_.size());
  members_[owner].push_back(n);
  for (const ClassId child : children) users_[child].push_back(n);
  return n;
}

std::optional<std::vector<ClassId>> needed_classes(const Graph& graph, const Selection& selection) {
  enum State : uint8_t { kUnseen, kOnPath, kDone };
  struct Visit {
    ClassId c;
    bool leaving;
  };
  std::vector<State> state(graph.class_count(), kUnseen);
  std::vector<ClassId> order;
  std::vector<Visit> stack;
  for (const ClassId root : graph.roots()) stack.push_back({root, false});
  while (!stack.empty()) {
    const auto [c, leaving] = stack.back();
    stack.pop_back();
    if (leaving) {
      state[c] = kDone;
      order.push_back(c);
    } else if (state[c] == kOnPath || selection[c] == kNone) {
      return std::nullopt;
    } else if (state[c] == kUnseen) {
      state[c] = kOnPath;
      stack.push_back({c, true});
      for (const ClassId child : graph.children(selection[c])) stack.push_back({child, false});
    }
  }
  return order;
}

double dag_cost(const Graph& graph, const Selection& selection) {
  const auto needed = needed_classes(graph, selection);
  if (!needed) return std::numeric_limits<double>::infinity();
  double total = 0;
  for (const ClassId c : *needed) total += graph.cost(selection[c]);
  return total;
}

Selection trimmed(const Graph& graph, const Selection& selection) {
  const auto needed = needed_classes(graph, selection);
  expect(needed.has_value(), "an extraction is closed and has no cycle");
  Selection kept(graph.class_count(), kNone);
  for (const ClassId c : *needed) kept[c] = selection[c];
  return kept;
}

std::vector<int32_t> strong_components(const Graph& graph, std::span<const NodeId> nodes) {
  std::vector<std::pair<size_t, size_t>> edges;
  for (const NodeId n : nodes) {
    for (const ClassId child : graph.children(n)) edges.emplace_back(graph.owner(n), child);
  }
  const boost::compressed_sparse_row_graph<> classes(
      boost::edges_are_unsorted_multi_pass, edges.begin(), edges.end(), graph.class_count());
  std::vector<int32_t> component(graph.class_count());
  boost::strong_components(classes, boost::make_iterator_property_map(
                                        component.begin(), get(boost::vertex_index, classes)));
  return component;
}

}  // namespace isoform::extract
