#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "egraph/egraph.h"

namespace isoform::egraph {

/// Pairs of ids, each pair in one class.
using Equalities = std::vector<std::pair<Id, Id>>;

/// The reasons, in ascending order, for the merges that make the goals follow by congruence.
/// `add_premises` is called once for each, and appends the equalities that it rested on.
///
/// The graph must keep its history. No merge is visited twice, so this takes linear time where an
/// explanation written as a tree could be exponential.
std::vector<Reason> explain(const EGraph& graph, Equalities goals,
                            const std::function<void(Reason, Equalities&)>& add_premises);

}  // namespace isoform::egraph
