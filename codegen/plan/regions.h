#pragma once

// Divides a program among back ends: annotate each op, merge neighbours, outline what was merged.

#include <functional>
#include <vector>

#include "ir/program.h"

namespace isoform::codegen {

/// For each node, the number of the back end that runs it, or kNoBackend.
using Annotation = std::vector<int>;

/// Of arguments, and of constants and splats, which every region that uses one has a copy of.
inline constexpr int kNoBackend = -1;

/// Asks `choose` about each op. The results of an opaque op go where the op does.
Annotation annotate(const ir::Program& program, const std::function<int(ir::Value)>& choose);

struct Region {
  int backend;
  ir::Values nodes;  ///< Ascending.
};

/// Connected regions of one back end each, producers before their consumers. No two neighbours of
/// one back end could merge without closing a cycle.
std::vector<Region> merge_regions(const ir::Program& program, const Annotation& annotation);

/// A program as calls in a row. Its values are numbered: the arguments first, then the results of
/// each call in turn.
struct Partition {
  struct Call {
    int backend;
    ir::Program body;
    ir::Values operands;
  };

  std::vector<Call> calls;
  ir::Values results;
};

/// One call for each region. Results that are constants come from a last call, to back end 0.
Partition outline(const ir::Program& program, const std::vector<Region>& regions);

}  // namespace isoform::codegen
