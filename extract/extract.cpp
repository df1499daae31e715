#include "extract/extract.h"

#include <cmath>

#include "extract/greedy.h"
#include "extract/integer_program.h"
#include "extract/local_search.h"
#include "extract/prune.h"
#include "support/error.h"
#include "support/stopwatch.h"

namespace isoform::extract {
namespace {

/// Exact gives local search more work first: the better its start, the more the solver cuts off.
constexpr double kExactEffort = 6;
/// The shares of the time limit after which they are stopped. The solver takes a moment to obey.
constexpr double kLocalSearchShare = 0.4, kSolverShare = 0.85;

void poll_interruption(const Options& options) {
  if (options.interrupted && options.interrupted()) throw Interrupted();
}

Selection search(const Graph& graph, std::vector<Selection> starts, const Options& options) {
  starts.push_back(greedy_dag(graph));
  starts.push_back(greedy_tree(graph).selection);
  Selection best = starts.front();
  for (const Selection& start : starts) best = recombine(graph, best, start);
  return improve(graph, std::move(best), options.effort, [&] {
    poll_interruption(options);
    return false;
  });
}

}  // namespace

Extraction extract(const Graph& graph, const Options& options, std::span<const Selection> starts) {
  const Stopwatch stopwatch;
  const auto out_of_time = [&](double share) {
    poll_interruption(options);
    return stopwatch.seconds() >= share * options.time_limit;
  };

  const Pruned pruned(graph);
  const Graph& core = pruned.graph();
  std::vector<Selection> narrowed;
  for (const Selection& start : starts) narrowed.push_back(pruned.narrow(start));
  Selection best = search(core, std::move(narrowed), options);

  bool optimal = core.node_count() == core.class_count();
  if (!optimal && options.method == Method::Exact) {
    best = improve(core, std::move(best), kExactEffort * options.effort,
                   [&] { return out_of_time(kLocalSearchShare); });
    optimal = solve_integer_program(core, best, [&] { return out_of_time(kSolverShare); });
  }
  Selection selection = trimmed(graph, pruned.widen(best));
  const double cost = dag_cost(graph, selection);
  if (!std::isfinite(cost)) fail("the costs are too large to add up");
  return {std::move(selection), cost, optimal};
}

}  // namespace isoform::extract
