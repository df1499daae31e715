#pragma once

#include <vector>

#include "codegen/plan/stage.h"

namespace isoform::codegen {

/// A kernel before it is scheduled. Its Reads and Stores name buffers of the plan.
struct Group {
  std::vector<std::string_view> ops;
  ir::Values values;
  std::vector<GridLoop> grid;
  std::vector<Nest> nests;
  std::optional<RowSort> sort;
  std::optional<ir::RoutineCall> call;
  bool is_ordered = false;  ///< The points of the grid must run in order.
  /// A buffer that now holds one tile.
  struct Shrunk {
    BufferId buffer;
    int64_t count;
    ir::Affine whole = ir::Affine::symbol(0);  ///< As a Parameter has it.
  };
  std::vector<Shrunk> tiles;
  std::vector<int> claims;
  Reason reason;

  /// Takes over all of a stage but its nest.
  void add(const Stage& stage) {
    ops = ir::join(std::move(ops), stage.ops);
    values = ir::join(std::move(values), stage.values);
    claims = ir::join(std::move(claims), stage.claims);
  }
};

/// How many stages and other steps, in the whole program, read and write a buffer.
struct Usage {
  int readers = 0;
  int writers = 0;
};

}  // namespace isoform::codegen
