#pragma once

#include <functional>

#include "extract/graph.h"

namespace isoform::extract {

/// Improves `best`, a valid selection of a pruned graph, until `stop` says so. Returns whether it
/// is then proved to cost the least. `stop` may throw.
bool solve_integer_program(const Graph& graph, Selection& best, const std::function<bool()>& stop);

}  // namespace isoform::extract
