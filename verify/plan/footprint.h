#pragma once

// Which positions some loops reach. This is what shows that no element or term is missed, and by
// counting, that none is taken twice.

#include <optional>
#include <vector>

#include "ir/affine/affine.h"
#include "ir/type.h"

namespace isoform::verify {

/// Indices as functions of loops that count from zero.
struct Piece {
  ir::Ints shape;
  ir::Affines values;
};

/// Pieces whose points match those of `whole` one for one, and whose values have no divisions,
/// minima or maxima.
std::vector<Piece> linear_pieces(const Piece& whole);

/// A set of positions, and how often they are reached in all.
class Footprint {
 public:
  /// Adds each value that `position` takes in loops of this shape.
  void add(const ir::Affine& position, const ir::Ints& shape);

  int64_t visits() const { return visits_; }
  bool lies_within(int64_t count) const;
  /// The least position that is not reached, or `count` if all below it are.
  int64_t first_gap(int64_t count) const;

  /// The positions `first + k0 * stride0 + k1 * stride1 + ...`.
  struct Lattice {
    struct Loop {
      int64_t size, stride;
    };
    int64_t first;
    std::vector<Loop>
        loops;  ///< At least one. Each stride is past all that the loops before it reach.
  };

 private:
  std::vector<Lattice> lattices_;
  int64_t visits_ = 0;
};

}  // namespace isoform::verify
