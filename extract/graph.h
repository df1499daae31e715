#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace isoform::extract {

using ClassId = int32_t;
using NodeId = int32_t;
inline constexpr int32_t kNone = -1;

/// An e-graph as an extractor sees it: classes of interchangeable nodes, each with a cost and the
/// classes that it needs. It may have cycles.
class Graph {
 public:
  explicit Graph(ClassId classes = 0) : members_(classes), users_(classes) {}

  ClassId add_class();
  /// `cost` is finite and not negative.
  NodeId add_node(ClassId owner, double cost, std::span<const ClassId> children = {});
  void add_root(ClassId root) { roots_.push_back(root); }

  ClassId class_count() const { return static_cast<ClassId>(members_.size()); }
  NodeId node_count() const { return static_cast<NodeId>(owners_.size()); }
  const std::vector<ClassId>& roots() const { return roots_; }

  ClassId owner(NodeId n) const { return owners_[n]; }
  double cost(NodeId n) const { return costs_[n]; }
  std::span<const ClassId> children(NodeId n) const {
    return {children_.data() + first_child_[n], children_.data() + first_child_[n + 1]};
  }
  const std::vector<NodeId>& members(ClassId c) const { return members_[c]; }
  /// A node appears once for each time that it names the class.
  const std::vector<NodeId>& users(ClassId c) const { return users_[c]; }

 private:
  std::vector<ClassId> owners_;
  std::vector<double> costs_;
  std::vector<size_t> first_child_{0};
  std::vector<ClassId> children_;
  std::vector<std::vector<NodeId>> members_;
  std::vector<std::vector<NodeId>> users_;
  std::vector<ClassId> roots_;
};

/// For each class, its chosen node or kNone.
using Selection = std::vector<NodeId>;

/// The classes that the roots need, children first. Nothing if one has no node or needs itself.
std::optional<std::vector<ClassId>> needed_classes(const Graph& graph, const Selection& selection);

/// Counts each needed class once. Infinite for a selection that needed_classes() refuses.
double dag_cost(const Graph& graph, const Selection& selection);

/// A valid selection without the classes that it does not need.
Selection trimmed(const Graph& graph, const Selection& selection);

/// For each class, the number of its strongly connected component along the edges of `nodes`.
std::vector<int32_t> strong_components(const Graph& graph, std::span<const NodeId> nodes);

}  // namespace isoform::extract
