#pragma once

// Choosing one node for each needed class, without a cycle, at the least total cost. A class that
// several nodes need is paid for once, which makes the problem NP-hard.

#include <functional>

#include "extract/graph.h"

namespace isoform::extract {

enum class Method : uint8_t {
  Fast,   ///< Greedy, then local search. Counts its work, so it gives the same result every time.
  Exact,  ///< Fast, then an integer program until it is solved or time is up.
};

struct Options {
  Method method = Method::Fast;
  double time_limit = 10;             ///< In seconds, for Exact.
  double effort = 1;                  ///< Scales the work of local search.
  std::function<bool()> interrupted;  ///< Polled; true throws Interrupted.
};

struct Extraction {
  Selection selection;  ///< kNone for the classes that are not needed.
  double cost = 0;
  bool optimal = false;  ///< Proved to cost the least.
};

/// The result costs no more than any valid selection in `starts`. An Error if the roots have no
/// selection without a cycle.
Extraction extract(const Graph& graph, const Options& options = {},
                   std::span<const Selection> starts = {});

}  // namespace isoform::extract
