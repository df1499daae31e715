#pragma once

// Which box of an array a box of a nest's loops reads.

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Neighbouring indices along one axis. The first may move with the grid.
struct Span {
  ir::Affine first;
  int64_t size = 1;
};
using Box = std::vector<Span>;

/// A box of each of some arrays, whose axes are the loops of the nest that writes it.
struct Needs {
  ir::Bounds grid;
  std::vector<BufferId> arrays;  ///< Those that are asked about.
  std::map<BufferId, Box> boxes;
  /// No guard depends on the grid, and each box moves evenly with it and stays in its array.
  bool is_regular = true;
};

/// The least box that holds both.
Box hull(Box a, const Box& b, Needs& needs);

/// The reads that a nest makes of what other nests write.
class Windows {
 public:
  using Writers = std::unordered_map<BufferId, const Nest*>;

  /// Each of the writers stores its whole array, at even strides.
  Windows(const Nest& nest, const Writers& writers);

  /// Adds what the nest reads in this box of its loops.
  void add_needs(const Box& box, Needs& needs) const;
  /// Of a Read of one of the writers' arrays.
  const ir::Affines& index(const ir::Expr& read) const { return indices_.at(read); }

 private:
  /// Reads that move together: those from `corner` to `corner + spread`.
  struct Window {
    BufferId buffer;
    ir::Ints shape;
    ir::Guard given;
    ir::Bounds inner;  ///< Of the reductions and the indices from data around them.
    ir::Affines corner;
    ir::Ints spread;
  };

  void add_read(const ir::Expr& read, const Nest& writer, const ir::Guard& given,
                const ir::Bounds& bounds);

  int loops_;
  std::vector<Window> windows_;
  std::unordered_map<ir::Expr, ir::Affines> indices_;
};

}  // namespace isoform::codegen
