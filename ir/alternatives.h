#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace isoform::ir {

/// A saturated e-graph as a plain value: every known way to compute each value of a program.
struct Alternatives {
  struct Class {
    Type type;
    bool depends_only_on_weights = false;
    std::vector<Node> nodes;  ///< Their operands are positions in `classes`.
    /// For each node, whether it came of a step that needs stability, so that a call must measure
    /// it. May be empty.
    std::vector<bool> is_measured;
    /// How often it is computed in a run of the program: less than once, if it can leave a loop.
    double runs = 1;
    /// Of a weight whose integers lie within 15 of this one, so that two can share a byte.
    std::optional<int64_t> least_nibble;
    bool has_seven_bits = false;  ///< It is a weight of i32, within kSevenBits of zero.
  };

  std::vector<Class> classes;
  Values results;  ///< The class of each of the program's results.
};

/// For each class, the position of its chosen node; -1 where none is needed.
using Choice = std::vector<int32_t>;

}  // namespace isoform::ir
