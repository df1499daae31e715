#include "extract/extract.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "extract/greedy.h"
#include "extract/integer_program.h"
#include "extract/local_search.h"
#include "extract/prune.h"
#include "support/error.h"

namespace isoform::extract {
namespace {

/// Exact gives local search more work first: the better its start, the more the solver cuts off.
constexpr double kExactEffort = 6;

Selection search(const Graph& graph, std::vector<Selection> starts, const Options& options) {
  starts.push_back(greedy_dag(graph));
  starts.push_back(greedy_tree(graph).selection);
  Selection best = starts.front();
  for (const Selection& start : starts) best = recombine(graph, best, start);
  return improve(graph, std::move(best), options.effort, [&] {
    if (options.interrupted && options.interrupted()) throw Interrupted();
    return false;
  });
}

}  // namespace

Extraction extract(const Graph& graph, const Options& options, std::span<const Selection> starts) {
  const auto began = std::chrono::steady_clock::now();
  const auto out_of_time = [&](double share) {
    if (options.interrupted && options.interrupted()) throw Interrupted();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - began;
    return spent.count() >= share * options.time_limit;
  };

  const Pruned pruned(graph);
  const Graph& core = pruned.graph();
  std::vector<Selection> narrowed;
  for (const Selection& start : starts) narrowed.push_back(pruned.narrow(start));
  Selection best = search(core, std::move(narrowed), options);

  bool optimal = core.node_count() == core.class_count();
  if (!optimal && options.method == Method::Exact) {
    best = improve(core, std::move(best), kExactEffort * options.effort,
                   [&] { return out_of_time(0.4); });
    // The solver takes a moment to stop.
    optimal = solve_integer_program(core, best, [&] { return out_of_time(0.85); });
  }
  Selection selection = trimmed(graph, pruned.widen(best));
  const double cost = dag_cost(graph, selection);
  if (!std::isfinite(cost)) fail("the costs are too large to add up");
  return {std::move(selection), cost, optimal};
}

}  // namespace isoform::extract
