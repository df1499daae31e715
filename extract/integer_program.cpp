#include "extract/integer_program.h"

#include <CbcEventHandler.hpp>
#include <CbcModel.hpp>
#include <ClpEventHandler.hpp>
#include <CoinPackedMatrix.hpp>
#include <OsiClpSolverInterface.hpp>
#include <algorithm>
#include <cmath>
#include <exception>
#include <map>
#include <mutex>

#include <pthread.h>
#include <memory>
#include "extract/greedy.h"
#include "extract/local_search.h"

namespace isoform::extract {
namespace {

/// Asks whether to stop on the solver's behalf, and keeps exceptions out of its frames.
class Watch {
 public:
  explicit Watch(const std::function<bool()>& stop) : stop_(stop) {}

  bool poll() noexcept {
    try {
      stopped_ = stopped_ || stop_();
    } catch (...) {
      thrown_ = std::current_exception();
      stopped_ = true;
    }
    return stopped_;
  }

  /// If so, a relaxation may have been cut short, and nothing that the solver claims is proved.
  bool has_stopped() const {
    if (thrown_) std::rethrow_exception(thrown_);
    return stopped_;
  }

 private:
  const std::function<bool()>& stop_;
  bool stopped_ = false;
  std::exception_ptr thrown_;
};

struct SimplexWatch : ClpEventHandler {
  explicit SimplexWatch(Watch& watch) : watch(&watch) {}
  int event(Event event) override { return event == endOfIteration && watch->poll() ? 0 : -1; }
  ClpEventHandler* clone() const override { return new SimplexWatch(*this); }
  Watch* watch;
};

struct BranchingWatch : CbcEventHandler {
  explicit BranchingWatch(Watch& watch) : watch(&watch) {}
  using CbcEventHandler::event;
  CbcAction event(CbcEvent event) override {
    return (event == node || event == treeStatus) && watch->poll() ? stop : noAction;
  }
  CbcEventHandler* clone() const override { return new BranchingWatch(*this); }
  Watch* watch;
};

using ClassSet = std::vector<ClassId>;  ///< Ascending.

/// The classes that a node needs whatever else is chosen, as far as `known` has them.
ClassSet needs_of(const Graph& graph, NodeId n, const std::vector<ClassSet>& known) {
  ClassSet needs;
  for (const ClassId child : graph.children(n)) {
    needs.push_back(child);
    needs.insert(needs.end(), known[child].begin(), known[child].end());
  }
  std::ranges::sort(needs);
  needs.erase(std::ranges::unique(needs).begin(), needs.end());
  return needs;
}

/// For each class, some of the classes that all of its nodes need.
std::vector<ClassSet> certain_needs(const Graph& graph) {
  constexpr int kSweeps = 6;
  constexpr size_t kMostKept = 24;
  std::vector<ClassSet> known(graph.class_count());
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (ClassId c = graph.class_count(); c-- > 0;) {  // Children mostly come later.
      ClassSet common = needs_of(graph, graph.members(c).front(), known);
      for (const NodeId n : graph.members(c)) {
        if (common.empty()) break;
        const ClassSet needs = needs_of(graph, n, known);
        std::erase_if(common, [&](ClassId d) { return !std::ranges::binary_search(needs, d); });
      }
      common.resize(std::min(common.size(), kMostKept));
      known[c] = std::move(common);
    }
  }
  return known;
}

/// A 0-1 variable for each node, whether it is chosen, and one for each class, whether it is used.
/// Cycles are allowed until a solution has one.
class IntegerProgram {
 public:
  IntegerProgram(const Graph& graph, double known_cost) : graph_(graph), known_cost_(known_cost) {
    // The solver's tolerances are absolute. A power of ten keeps whole costs whole, which it uses.
    scale_ = std::pow(10.0, 5 - std::floor(std::log10(known_cost)));
    const std::vector<ClassSet> known = certain_needs(graph);
    for (ClassId c = 0; c < graph.class_count(); ++c) {
      add_row(graph.members(c), c, 0, 0);
      require_needs(c, known);
    }
  }

  /// If any of these classes is used, the lowest one used has a node that needs none of them.
  void forbid_cycle(const std::vector<ClassId>& ascending) {
    const auto inside = [&](ClassId c) { return std::ranges::binary_search(ascending, c); };
    std::vector<NodeId> exits;
    for (const ClassId c : ascending) {
      for (const NodeId n : graph_.members(c)) {
        if (std::ranges::none_of(graph_.children(n), inside)) exits.push_back(n);
      }
    }
    for (size_t i = 0; i < std::min(ascending.size(), kMostRowsForCycle); ++i) {
      add_row(exits, ascending[i], 0, COIN_DBL_MAX);
    }
  }

  struct Solution {
    Selection selection;
    bool optimal;
  };

  Solution solve(const Selection& start, Watch& watch) const {
    OsiClpSolverInterface relaxation;
    load(relaxation);
    const SimplexWatch simplex_watch(watch);
    relaxation.getModelPtr()->passInEventHandler(&simplex_watch);
    relaxation.messageHandler()->setLogLevel(0);
    relaxation.getModelPtr()->setLogLevel(0);
    relaxation.getModelPtr()->dual();
    if (watch.has_stopped()) return {start, false};

    CbcModel model(relaxation);
    const BranchingWatch branching_watch(watch);
    model.passInEventHandler(&branching_watch);
    model.setLogLevel(0);
    model.solver()->setHintParam(OsiDoReducePrint, true, OsiHintTry);
    std::vector<double> values(column_count());
    for (const NodeId n : trimmed(graph_, start)) {
      if (n != kNone) values[n] = values[used(graph_.owner(n))] = 1;
    }
    model.setBestSolution(values.data(), column_count(), scale_ * dag_cost(graph_, start));
    model.setCutoff(scale_ * dag_cost(graph_, start));
    model.branchAndBound();

    // Finding nothing below the cutoff counts as infeasible.
    const bool finished = model.isProvenOptimal() || model.isProvenInfeasible();
    Solution solution{Selection(graph_.class_count(), kNone), !watch.has_stopped() && finished};
    const double* found = model.bestSolution() ? model.bestSolution() : values.data();
    for (NodeId n = 0; n < graph_.node_count(); ++n) {
      if (found[n] > 0.5) solution.selection[graph_.owner(n)] = n;
    }
    return solution;
  }

 private:
  static constexpr size_t kMostRowsForCycle = 8;

  int used(ClassId c) const { return graph_.node_count() + c; }
  int column_count() const { return graph_.node_count() + graph_.class_count(); }

  /// A chosen node's children are used. Saying so also of a class that several nodes reach by
  /// different ways keeps the relaxation from paying a fraction of it for each way.
  void require_needs(ClassId c, const std::vector<ClassSet>& known) {
    struct Need {
      std::vector<NodeId> nodes;
      bool is_child = false;  ///< Of one of them.
    };
    std::map<ClassId, Need> needs;
    for (const NodeId n : graph_.members(c)) {
      for (const ClassId d : needs_of(graph_, n, known)) needs[d].nodes.push_back(n);
      for (const ClassId child : graph_.children(n)) needs[child].is_child = true;
    }
    for (const auto& [d, need] : needs) {
      const auto implies_it = [&, d = d, count = need.nodes.size()](ClassId child) {
        return needs.at(child).nodes.size() == count && std::ranges::binary_search(known[child], d);
      };
      // Where the same nodes have a child that needs it, the child's own rows say as much.
      if (need.is_child || std::ranges::none_of(graph_.children(need.nodes.front()), implies_it)) {
        add_row(need.nodes, d, -COIN_DBL_MAX, 0);
      }
    }
  }

  /// low <= (how many of `nodes` are chosen) - (whether `c` is used) <= high.
  void add_row(const std::vector<NodeId>& nodes, ClassId c, double low, double high) {
    columns_.insert(columns_.end(), nodes.begin(), nodes.end());
    columns_.push_back(used(c));
    weights_.resize(columns_.size(), 1);
    weights_.back() = -1;
    rows_.resize(columns_.size(), static_cast<int>(row_low_.size()));
    row_low_.push_back(low);
    row_high_.push_back(high);
  }

  void load(OsiClpSolverInterface& solver) const {
    std::vector<double> low(column_count(), 0), high(column_count(), 1), costs(column_count(), 0);
    for (NodeId n = 0; n < graph_.node_count(); ++n) {
      if (graph_.cost(n) > known_cost_) {
        high[n] = 0;
      } else {
        costs[n] = scale_ * graph_.cost(n);
      }
    }
    for (const ClassId root : graph_.roots()) low[used(root)] = 1;
    const CoinPackedMatrix matrix(true, rows_.data(), columns_.data(), weights_.data(),
                                  static_cast<CoinBigIndex>(weights_.size()));
    solver.loadProblem(matrix, low.data(), high.data(), costs.data(), row_low_.data(),
                       row_high_.data());
    for (int column = 0; column < column_count(); ++column) solver.setInteger(column);
  }

  const Graph& graph_;
  double known_cost_;
  double scale_;
  std::vector<int> rows_, columns_;
  std::vector<double> weights_, row_low_, row_high_;
};

/// The sets of classes that need each other under a selection, each ascending.
std::vector<std::vector<ClassId>> cycles(const Graph& graph, Selection selection) {
  std::erase(selection, kNone);
  const std::vector<int32_t> component = strong_components(graph, selection);
  std::vector<std::vector<ClassId>> sets(graph.class_count());
  for (ClassId c = 0; c < graph.class_count(); ++c) sets[component[c]].push_back(c);
  std::erase_if(sets, [](const std::vector<ClassId>& set) { return set.size() < 2; });
  return sets;
}

/// CBC's factorization keeps state in statics. `stop` lets forks through while this is held.
std::mutex solver_mutex;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { std::construct_at(&solver_mutex); });

}  // namespace

bool solve_integer_program(const Graph& graph, Selection& best, const std::function<bool()>& stop) {
  const double known_cost = dag_cost(graph, best);
  if (!(known_cost > 1e-300 && known_cost < 1e300)) return false;  // Cannot be scaled.

  const std::lock_guard lock(solver_mutex);
  Watch watch(stop);
  IntegerProgram program(graph, known_cost);
  while (!stop()) {
    const auto [selection, optimal] = program.solve(best, watch);
    best = recombine(graph, best, repaired(graph, selection));
    if (!optimal) return false;
    if (needed_classes(graph, selection)) return true;
    for (const std::vector<ClassId>& cycle : cycles(graph, selection)) program.forbid_cycle(cycle);
  }
  return false;
}

}  // namespace isoform::extract
