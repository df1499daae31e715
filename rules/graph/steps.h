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

/// A term of the input that the output computes in another form.
struct Goal {
  /// What is made of the value.
  enum class Use : uint8_t {
    Fact,         ///< Nothing: the other form only shows its range.
    Value,        ///< It is computed in the other form.
    SignedValue,  ///< Likewise, and the signs of its zeros show.
  };
  Id from, to;
  Use use;

  static Use use_of(bool zero_signs_show) {
    return zero_signs_show ? Use::SignedValue : Use::Value;
  }
};

/// The use of a node's operand, given that of the node.
Goal::Use operand_use(const TensorGraph& graph, Id node, int operand, Goal::Use use);

/// Fills in the steps that the goals rest on, how each is used, and their places.
void collect_steps(const TensorGraph& graph, std::vector<Goal> goals, Derivation& derivation);

}  // namespace isoform::rules
