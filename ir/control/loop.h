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

/// What is known of a body's arguments from outside. By default nothing, as for a whole program.
struct Surroundings {
  bool is_body = false;
  bool zero_signs_show = false;  ///< In its results.
  bool is_over_scalars = false;  ///< And it must stay so.
  std::vector<ValueRange> ranges;
  std::vector<bool> is_invariant;
  std::vector<bool> is_weight;
  std::vector<ElementType> narrowest;  ///< As in ir/narrowing.h.
  int64_t turns = 1;  ///< What depends only on invariants is computed once in so many.

  ValueRange range(const Node& argument) const;
  bool holds_invariant(int64_t argument) const;
  bool holds_weight(int64_t argument) const { return !is_weight.empty() && is_weight[argument]; }
  friend bool operator==(const Surroundings&, const Surroundings&) = default;
};

}  // namespace isoform::ir
