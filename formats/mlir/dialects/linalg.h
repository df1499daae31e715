#pragma once

// What linalg's generic and named ops share.

#include "formats/mlir/dialects/dialects.h"

namespace isoform::formats::mlir {

/// A nest of loops that reads the inputs and updates the outputs, each through its map.
struct LoopNest {
  Values inputs, outputs;
  std::vector<ir::Affines> maps;  ///< Those of the inputs, then those of the outputs.
  Ints loops;

  /// Takes the operands from `ins` and `outs`.
  explicit LoopNest(const Site& s);
  void require(const Site& s, size_t input_count, size_t output_count) const;

  /// Sets the maps, and finds the size of each loop from them.
  void index_with(const ir::Builder& b, std::vector<ir::Affines> given, int loop_count);
  /// From the attribute `indexing_maps`.
  void index_with(const Site& s, const Attr& given);

  /// The loop along each axis of an operand. Refuses a map that does more than list loops.
  Ints loops_along(size_t operand) const;
  Ints output_loops(size_t output) const { return loops_along(inputs.size() + output); }
  /// An input's element at each point of the loops.
  Value input_at_points(ir::Builder& b, size_t input) const;
};

/// A tensor, and the loop along each of its axes.
struct Factor {
  Value value;
  Ints loops;
};

/// `output` plus the sum of x * y over the loops that `output_loops` leaves out.
Value accumulate_product(ir::Builder& b, Factor x, Factor y, const Ints& loops, Value output,
                         const Ints& output_loops);

/// `output` combined with `term`, where `term` is a sum or another reduction of the same type.
Value accumulate(ir::Builder& b, ir::ScalarOp combiner, Value output, Value term);

}  // namespace isoform::formats::mlir
