#include "extract/local_search.h"

#include <algorithm>
#include <boost/pending/disjoint_sets.hpp>
#include <cmath>
#include <limits>
#include <numeric>

#include "extract/greedy.h"
#include "support/hash.h"

namespace isoform::extract {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

/// A valid selection that changes one class at a time. Reference counts give a change its exact
/// price, and a topological order keeps the test for a cycle local.
class Annealer {
 public:
  explicit Annealer(const Graph& graph) : graph_(graph), classes_(graph.class_count()) {
    std::vector<NodeId> nodes(graph.node_count());
    std::iota(nodes.begin(), nodes.end(), 0);
    const std::vector<int32_t> components = strong_components(graph, nodes);
    for (ClassId c = 0; c < graph.class_count(); ++c) classes_[c].component = components[c];
  }

  int64_t work() const { return work_; }

  void reset(const Selection& selection) {
    for (ClassId c = 0; c < graph_.class_count(); ++c) {
      classes_[c].node = selection[c];
      classes_[c].uses = 0;
    }
    retain(graph_.roots());
    renumber();
    const Greedy completion = greedy_tree(graph_, this->selection());
    for (ClassId c = 0; c < graph_.class_count(); ++c) {
      State& state = classes_[c];
      state.node = completion.selection[c];
      state.estimate = state.uses > 0 ? graph_.cost(state.node) : completion.costs[c];
    }
    work_ += 4 * graph_.node_count();
  }

  Selection selection() const {
    Selection selection;
    selection.reserve(classes_.size());
    for (const State& state : classes_) selection.push_back(state.uses > 0 ? state.node : kNone);
    return selection;
  }

  /// Offers each class in use some of its other nodes. A change that replaces cost r by a is taken
  /// with probability exp((1 - a / r) / temperature): only ratios count, since the costs in one
  /// graph can differ by many orders of magnitude.
  ///
  /// Pricing one offer can walk the whole graph, so a sweep is cut short at `work_limit`.
  void sweep(double temperature, double work_limit) {
    work_ += graph_.class_count() / 4 + 1;
    for (ClassId c = 0; c < graph_.class_count() && work_ < work_limit; ++c) {
      if (classes_[c].uses == 0) continue;
      const std::vector<NodeId>& members = graph_.members(c);
      const size_t first = random() % members.size();
      for (size_t i = 0; i < std::min(members.size(), kMostOffers); ++i) {
        const NodeId n = members[(first + i) % members.size()];
        if (n != classes_[c].node) offer(c, n, temperature);
      }
    }
  }

 private:
  static constexpr size_t kMostOffers = 8;     ///< For one class in one sweep.
  static constexpr size_t kMostCompared = 12;  ///< Nodes, for a class that comes into use.
  static constexpr int kMostNewClasses = 40;   ///< In one change. Also bounds the recursion.
  static constexpr double kNewGap = 1.0 / 64;  ///< Between levels.
  static constexpr double kLeastGap = 1e-7;

  enum class Mark : uint8_t { Unknown, Available, Barred };

  struct State {
    NodeId node = kNone;
    int32_t uses = 0;
    int32_t component = 0;
    Mark mark = Mark::Unknown;  ///< Holds only during the change `marked_in`.
    int64_t marked_in = 0;
    double level = 0;     ///< In use, a class is above its children in the same component.
    double estimate = 0;  ///< Of bringing it into use.
  };

  uint64_t random() { return hash_mix(hash_mix(0, ++draws_), 0); }
  double uniform() { return static_cast<double>((random() >> 11) + 1) * 0x1p-53; }

  Mark mark(ClassId c) const {
    return classes_[c].marked_in == change_ ? classes_[c].mark : Mark::Unknown;
  }
  void set_mark(ClassId c, Mark mark) {
    classes_[c].marked_in = change_;
    classes_[c].mark = mark;
  }

  void offer(ClassId c, NodeId n, double temperature) {
    ++change_;
    changing_ = c;
    new_classes_ = 0;
    set_mark(c, Mark::Barred);
    if (!provide_children(n)) return;

    const NodeId old = classes_[c].node;
    const double added = graph_.cost(n) + retain(graph_.children(n));
    double removed = graph_.cost(old) + release(graph_.children(old));
    if (added > removed && temperature > 0) removed += prospects(n);
    if (added <= removed || added <= removed * (1 - temperature * std::log(uniform()))) {
      classes_[c].node = n;
      sink_children(c);
    } else {
      retain(graph_.children(old));
      release(graph_.children(n));
    }
  }

  /// What other classes could save by also using the classes that only `n` uses.
  double prospects(NodeId n) {
    double savings = 0;
    for (const ClassId child : graph_.children(n)) {
      const std::vector<NodeId>& users = graph_.users(child);
      if (classes_[child].uses > 1 || users.size() > kMostCompared) continue;
      for (const NodeId user : users) {
        ++work_;
        const State& other = classes_[graph_.owner(user)];
        if (graph_.owner(user) != changing_ && other.uses > 0 &&
            graph_.children(user).size() == 1) {
          savings += std::max(0.0, graph_.cost(other.node) - graph_.cost(user));
        }
      }
    }
    return savings;
  }

  /// Adds a use of each class, and returns the cost of all that comes into use.
  double retain(std::span<const ClassId> classes) { return count_uses(classes, 1); }
  double release(std::span<const ClassId> classes) { return count_uses(classes, -1); }

  double count_uses(std::span<const ClassId> classes, int step) {
    double cost = 0;
    stack_.clear();
    for (;;) {
      for (const ClassId c : classes) {
        ++work_;
        if ((classes_[c].uses += step) == (step > 0 ? 1 : 0)) stack_.push_back(c);
      }
      if (stack_.empty()) return cost;
      const NodeId n = classes_[stack_.back()].node;
      stack_.pop_back();
      cost += graph_.cost(n);
      classes = graph_.children(n);
    }
  }

  bool provide_children(NodeId n) {
    ++work_;
    return std::ranges::all_of(graph_.children(n), [&](ClassId child) { return provide(child); });
  }

  /// Gives a class, and all below it, nodes that do not lead to the class being changed.
  bool provide(ClassId c) {
    if (mark(c) != Mark::Unknown) return mark(c) == Mark::Available;
    if (classes_[c].uses > 0) return !leads_back(c);
    set_mark(c, Mark::Barred);
    // A node that fails leaves a child barred, so the next try picks another.
    while (++new_classes_ <= kMostNewClasses) {
      const NodeId n = promising_member(c);
      if (n == kNone) break;
      if (provide_children(n)) {
        classes_[c].node = n;
        place(c);
        set_mark(c, Mark::Available);
        return true;
      }
    }
    return false;
  }

  /// The node that seems to add least to what is in use, with noise so that close seconds get a
  /// turn.
  NodeId promising_member(ClassId c) {
    NodeId best = kNone;
    double least = kNever;
    const auto consider = [&](NodeId n) {
      double cost = graph_.cost(n);
      for (const ClassId child : graph_.children(n)) {
        ++work_;
        if (mark(child) == Mark::Barred) return;
        if (mark(child) == Mark::Unknown && classes_[child].uses == 0) {
          cost += classes_[child].estimate;
        }
      }
      const double noise = uniform();
      cost *= 1 + noise * noise * noise;
      if (cost < least) std::tie(least, best) = std::pair(cost, n);
    };
    const std::vector<NodeId>& members = graph_.members(c);
    if (members.size() > kMostCompared) consider(classes_[c].node);
    const size_t first = random() % members.size();
    for (size_t i = 0; i < std::min(members.size(), kMostCompared); ++i) {
      consider(members[(first + i) % members.size()]);
    }
    return best;
  }

  bool is_above_change(ClassId c) const {
    return classes_[c].component == classes_[changing_].component &&
           classes_[c].level >= classes_[changing_].level;
  }

  /// Whether a class in use needs the one being changed.
  bool leads_back(ClassId from) {
    if (!is_above_change(from)) return false;
    stack_.assign(1, from);
    set_mark(from, Mark::Available);
    for (size_t i = 0; i < stack_.size(); ++i) {
      for (const ClassId child : graph_.children(classes_[stack_[i]].node)) {
        ++work_;
        if (mark(child) == Mark::Barred) {
          for (const ClassId seen : stack_) set_mark(seen, Mark::Unknown);
          set_mark(from, Mark::Barred);
          return true;
        }
        if (mark(child) == Mark::Unknown && is_above_change(child)) {
          set_mark(child, Mark::Available);
          stack_.push_back(child);
        }
      }
    }
    return false;
  }

  /// Restores the order after a change: what `c` now needs from above moves to just below it.
  void sink_children(ClassId c) {
    ++change_;
    const double top = classes_[c].level;
    double bottom = top - 1;
    sunk_.clear();
    stack_.assign(1, c);
    while (!stack_.empty()) {
      const ClassId next = stack_.back();
      if (mark(next) != Mark::Unknown) {
        if (mark(next) == Mark::Barred && next != c) sunk_.push_back(next);
        set_mark(next, Mark::Available);
        stack_.pop_back();
        continue;
      }
      set_mark(next, Mark::Barred);
      for (const ClassId child : graph_.children(classes_[next].node)) {
        ++work_;
        if (is_above_change(child)) {
          if (mark(child) == Mark::Unknown) stack_.push_back(child);
        } else if (classes_[child].component == classes_[c].component) {
          bottom = std::max(bottom, classes_[child].level);
        }
      }
    }
    const double gap = (top - bottom) / static_cast<double>(sunk_.size() + 1);
    if (!sunk_.empty() && gap < kLeastGap) return renumber();
    for (const ClassId sunk : sunk_) classes_[sunk].level = bottom += gap;
  }

  /// Puts a class that is about to come into use above its children.
  void place(ClassId c) {
    double highest = 0;
    for (const ClassId child : graph_.children(classes_[c].node)) {
      if (classes_[child].component == classes_[c].component) {
        highest = std::max(highest, classes_[child].level);
      }
    }
    classes_[c].level = highest + kNewGap;
  }

  void renumber() {
    double level = 0;
    const auto order = needed_classes(graph_, selection());
    for (const ClassId c : order.value()) classes_[c].level = ++level;
    work_ += graph_.class_count();
  }

  const Graph& graph_;
  std::vector<State> classes_;
  std::vector<ClassId> stack_, sunk_;
  ClassId changing_ = kNone;
  int64_t change_ = 0;
  int new_classes_ = 0;
  int64_t work_ = 0;
  uint64_t draws_ = 0;
};

}  // namespace

Selection recombine(const Graph& graph, const Selection& a, const Selection& b) {
  const Selection sides[] = {trimmed(graph, a), trimmed(graph, b)};
  // A class that only one side needs belongs with its users.
  boost::disjoint_sets_with_storage<> regions(graph.class_count());
  for (const Selection& side : sides) {
    for (const NodeId n : side) {
      if (n == kNone) continue;
      for (const ClassId child : graph.children(n)) {
        if (sides[0][child] == kNone || sides[1][child] == kNone) {
          regions.union_set(graph.owner(n), child);
        }
      }
    }
  }
  std::vector<double> gain(graph.class_count());
  const auto cost = [&](NodeId n) { return n == kNone ? 0 : graph.cost(n); };
  for (ClassId c = 0; c < graph.class_count(); ++c) {
    gain[regions.find_set(c)] += cost(sides[0][c]) - cost(sides[1][c]);
  }
  Selection mixed(graph.class_count());
  for (ClassId c = 0; c < graph.class_count(); ++c) {
    mixed[c] = sides[gain[regions.find_set(c)] > 0][c];
  }
  // Regions from two sides can close a cycle between them.
  if (needed_classes(graph, mixed)) return mixed;
  return sides[dag_cost(graph, b) < dag_cost(graph, a)];
}

Selection improve(const Graph& graph, Selection start, double effort,
                  const std::function<bool()>& stop) {
  // Each round heats to the next of these temperatures, and cools.
  constexpr double kPeaks[] = {0, 0.1, 0.3, 0.05, 1, 0.2, 0.5};
  constexpr int kCoolingSweeps = 12;
  constexpr int kColdSweeps = 3;
  // In steps of the annealer. A small graph can afford more for each choice.
  constexpr double kWorkPerChoice = 400, kSmallGraphWorkPerChoice = 3000, kSmallGraphWork = 6e6;
  constexpr double kLastRoundWorkPerNode = 400;
  const double choices = graph.node_count() - graph.class_count();
  const double budget = effort * std::min(kSmallGraphWorkPerChoice * choices,
                                          kSmallGraphWork + kWorkPerChoice * choices);
  const double work_limit = 2 * budget + kLastRoundWorkPerNode * graph.node_count();

  Selection best = std::move(start);
  Annealer annealer(graph);
  for (int round = 0; static_cast<double>(annealer.work()) < budget; ++round) {
    annealer.reset(best);
    const double peak = kPeaks[round % std::size(kPeaks)];
    for (int sweep = peak > 0 ? kCoolingSweeps : 0; sweep > -kColdSweeps; --sweep) {
      if (stop()) return best;
      const double heat = std::max(sweep, 0) / double{kCoolingSweeps};
      annealer.sweep(peak * heat * heat, work_limit);
    }
    best = recombine(graph, annealer.selection(), best);
  }
  return best;
}

}  // namespace isoform::extract
