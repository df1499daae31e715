#pragma once

// The planner's first form of a program: loop nests that are fused, but not yet scheduled.

#include <optional>
#include <string_view>
#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// A nest whose Reads and Stores name buffers of the plan.
struct Stage {
  Nest nest;
  std::vector<std::string_view> ops;  ///< The names of the ops that it computes, in order.
  ir::Values values;                  ///< The nodes that it stores.
  /// Loops around the nest, which run in order on one thread, since a point may read what an
  /// earlier one wrote. Its expressions see them as their first dimensions.
  ir::Ints ordered;
  /// If set, the stage sorts a row at each point of its nest, and has no stores.
  std::optional<RowSort> sort;
  /// Likewise for a routine, whose arrays and scratch are buffers.
  std::optional<ir::RoutineCall> call;
  /// It changes a buffer that an earlier stage wrote, so that no stage may be moved across it.
  bool updates = false;
  std::vector<int> claims;  ///< Those that it meets, or helps to.

  /// Whether it becomes a kernel by itself, just as it is.
  bool is_barrier() const { return updates || sort || call; }
};

/// A program as stages. A Run step's `kernel` is the position of a stage, and has no buffers.
struct Staged {
  std::vector<Buffer> buffers;
  std::vector<Stage> stages;
  std::vector<Claim> claims;
  Steps setup;
  Steps call;
  std::vector<Port> arguments, results;
};

Staged make_stages(const ir::Program& program, const ir::Target& target, Numerics numerics,
                   Purpose purpose);

}  // namespace isoform::codegen
