#pragma once

#include <utility>
#include <vector>

#include "egraph/egraph.h"

namespace isoform::egraph {

/// One merge, on the way from one id to another.
struct Link {
  Id from, to;
  /// For kCongruence and kSwappedCongruence, the original operands of the two are equal in pairs.
  Reason reason;
};

/// Why ids are equal. The merges of a class form a tree, so there is one way between any two ids.
class Explainer {
 public:
  /// The graph must keep its history.
  explicit Explainer(const EGraph& graph);

  /// The two must be in one class. The links come in no particular order.
  std::vector<Link> between(Id from, Id to) const;

 private:
  struct Vertex {
    Id parent = kNoId;
    Reason reason = 0;  ///< Of the edge to the parent.
    uint32_t depth = 0;
  };
  std::vector<Vertex> vertices_;
};

}  // namespace isoform::egraph
