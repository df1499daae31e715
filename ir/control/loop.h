#pragma once

// What can be told of a while op without running it.

#include <optional>

#include "ir/step.h"

namespace isoform::ir {

/// A carry that starts from a constant, and gains another in each turn.
struct Counter {
  int64_t first, step;

  friend bool operator==(const Counter&, const Counter&) = default;
};

std::optional<Counter> counter_of(const Program& program, const Node& loop, Value carry);

/// How often a loop runs that ends when a counter reaches a constant.
struct Trips {
  int64_t count;
  bool may_be_fewer;  ///< The condition asks for more.
};

std::optional<Trips> trips_of(const Program& program, const Node& loop);

/// At least 1, and a guess for a loop without a counter.
int64_t expected_trips(const Program& program, const Node& loop);

/// For each carry, whether the body hands it on unchanged.
std::vector<bool> invariant_carries(const Program& body);

/// Whether a node whose operands do not change in a loop may be computed before it. One that might
/// not end must wait to see whether the loop runs at all.
bool may_leave_loop(const OpDef& op, std::span<const Body> bodies);

/// For each node, whether it is alike in every turn, given that of each argument.
std::vector<bool> invariant_nodes(const Program& body, std::vector<bool> is_invariant);

/// A loop might never end, and a branch never be taken, so the compiler runs neither.
bool waits_for_call(const Node& node);

}  // namespace isoform::ir
