#pragma once

// From the graph back to programs.

#include "egraph/explain.h"
#include "ir/builder.h"
#include "rules/graph/graph.h"

namespace isoform::rules {

/// Has the input's arguments, as values 0, 1, ...
ir::Builder builder_for(const ir::Program& input);
/// Builder::copy, except that an argument is the one that builder_for() made.
ir::Value copy_into(ir::Builder& builder, const ir::Node& node, ir::Values operands);

/// Fills in the steps that the goals rest on, and their places.
void collect_steps(const TensorGraph& graph, egraph::Equalities goals, Derivation& derivation);

}  // namespace isoform::rules
