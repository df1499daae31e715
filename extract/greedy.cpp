#include "extract/greedy.h"

#include <algorithm>
#include <limits>
#include <queue>

#include "support/hash.h"

namespace isoform::extract {
namespace {

/// Knuth's generalization of Dijkstra's algorithm. `price(node, result)` is asked once a node's
/// children are settled, and `settled(node)` is told of each node that wins its class.
template <class Price, class Settled>
Greedy settle_cheapest_first(const Graph& graph, const Selection& given, Price price,
                             Settled settled) {
  Greedy result{Selection(graph.class_count(), kNone),
                std::vector(graph.class_count(), std::numeric_limits<double>::infinity())};
  using Offer = std::pair<double, NodeId>;
  std::priority_queue<Offer, std::vector<Offer>, std::greater<>> offers;
  const auto offer = [&](NodeId n, double cost) {
    cost = std::min(cost, std::numeric_limits<double>::max());  // Tree costs grow exponentially.
    if (cost >= result.costs[graph.owner(n)]) return;
    result.costs[graph.owner(n)] = cost;
    offers.emplace(cost, n);
  };

  for (const NodeId n : given) {
    if (n != kNone) offer(n, 0);
  }
  std::vector<int32_t> waiting(graph.node_count());
  for (NodeId n = 0; n < graph.node_count(); ++n) {
    waiting[n] = static_cast<int32_t>(graph.children(n).size());
    if (waiting[n] == 0) offer(n, price(n, result));
  }
  while (!offers.empty()) {
    const NodeId n = offers.top().second;
    offers.pop();
    if (result.selection[graph.owner(n)] != kNone) continue;
    result.selection[graph.owner(n)] = n;
    settled(n);
    for (const NodeId user : graph.users(graph.owner(n))) {
      if (--waiting[user] == 0 && result.selection[graph.owner(user)] == kNone) {
        offer(user, price(user, result));
      }
    }
  }
  return result;
}

template <class Price>
Greedy settle_cheapest_first(const Graph& graph, const Selection& given, Price price) {
  return settle_cheapest_first(graph, given, price, [](NodeId) {});
}

/// What each settled class needs. Whole sets would be quadratic in a deep graph, so a class
/// remembers only those settled last, and two long histories are taken to share their older part.
class Footprints {
 public:
  explicit Footprints(const Graph& graph) : graph_(graph), of_class_(graph.class_count()) {}

  double price(NodeId n) {
    unite_children(n);
    return united_.cost + graph_.cost(n);
  }

  void settle(NodeId n) {
    united_.cost = price(n);
    if (graph_.cost(n) > 0) {
      united_.recent.push_back(static_cast<int32_t>(cost_by_turn_.size()));
      cost_by_turn_.push_back(graph_.cost(n));
    }
    if (united_.recent.size() > kRemembered) {
      united_.recent.erase(united_.recent.begin(), united_.recent.end() - kRemembered);
      united_.forgotten_before = std::max(united_.forgotten_before, united_.recent.front());
    }
    of_class_[graph_.owner(n)] = united_;
  }

 private:
  static constexpr int kRemembered = 96;

  struct Footprint {
    double cost = 0;
    std::vector<int32_t> recent;  ///< Classes by the turn at which they were settled, ascending.
    int32_t forgotten_before = 0;
  };

  void unite_children(NodeId n) {
    const auto children = graph_.children(n);
    if (children.empty()) {
      united_ = {};
      return;
    }
    const ClassId largest =
        *std::ranges::max_element(children, {}, [&](ClassId c) { return of_class_[c].cost; });
    united_ = of_class_[largest];
    for (const ClassId child : children) {
      if (child != largest) unite(of_class_[child]);
    }
  }

  void unite(const Footprint& other) {
    const int32_t shared_before = other.forgotten_before > 0 ? united_.forgotten_before : 0;
    merged_.clear();
    auto mine = united_.recent.begin();
    for (const int32_t turn : other.recent) {
      while (mine != united_.recent.end() && *mine < turn) merged_.push_back(*mine++);
      if (turn < shared_before || (mine != united_.recent.end() && *mine == turn)) continue;
      merged_.push_back(turn);
      united_.cost += cost_by_turn_[turn];
    }
    merged_.insert(merged_.end(), mine, united_.recent.end());
    // A node may have thousands of children.
    const auto kept = std::min<size_t>(merged_.size(), 2 * kRemembered);
    united_.recent.assign(merged_.end() - kept, merged_.end());
  }

  const Graph& graph_;
  std::vector<Footprint> of_class_;
  std::vector<double> cost_by_turn_;
  Footprint united_;
  std::vector<int32_t> merged_;
};

}  // namespace

Greedy greedy_tree(const Graph& graph, const Selection& paid_for) {
  return settle_cheapest_first(graph, paid_for, [&](NodeId n, const Greedy& so_far) {
    double cost = graph.cost(n);
    for (const ClassId child : graph.children(n)) cost += so_far.costs[child];
    return cost;
  });
}

Selection greedy_dag(const Graph& graph) {
  Footprints footprints(graph);
  const auto price = [&](NodeId n, const Greedy&) { return footprints.price(n); };
  const auto settled = [&](NodeId n) { footprints.settle(n); };
  return settle_cheapest_first(graph, {}, price, settled).selection;
}

Selection repaired(const Graph& graph, const Selection& wanted) {
  // A wanted node is overruled only when nothing else can be settled.
  const auto reluctance = [&](NodeId n, const Greedy&) {
    const NodeId wish = wanted[graph.owner(n)];
    return wish == n ? 0 : (wish == kNone ? 1 : 2) + graph.cost(n) / (1 + graph.cost(n));
  };
  return settle_cheapest_first(graph, {}, reluctance).selection;
}

Selection random_selection(const Graph& graph, uint64_t seed) {
  const auto lot = [&](NodeId n, const Greedy&) {
    return static_cast<double>(hash_mix(hash_mix(seed, n), seed));
  };
  return settle_cheapest_first(graph, {}, lot).selection;
}

}  // namespace isoform::extract
