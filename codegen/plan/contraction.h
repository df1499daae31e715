#pragma once

// Where register-tiled contractions enter the plan.

#include <array>
#include <vector>

#include "codegen/plan/estimate.h"
#include "codegen/plan/product.h"
#include "codegen/plan/sum_blocks.h"

namespace isoform::codegen {

/// The schedule of a nest whose loops are [batch, panel, row, column]. A tile covers a few rows of
/// one panel, and sums the products of two factors, a and b, in registers.
struct Contraction {
  enum Loop : uint8_t { kBatch, kPanel, kRow, kColumn };

  enum class Form : uint8_t {
    Outer,  ///< Vectors of b lie along the columns, and a is broadcast.
    Dots,   ///< Vectors of both lie along the last summed loop, and their lanes are added up after.
  };

  struct Access {
    int source = 0;
    ir::Affine position;
  };

  struct SummedLoop {
    int dim = 0;  ///< Its dimension, if the guard uses it.
    int64_t size = 1;
    std::array<int64_t, 2> strides{};  ///< Of a and b.
  };

  Form form = Form::Outer;
  ir::Expr sum;                    ///< What the tile stands for in the nest's stores.
  std::array<Access, 2> factors;   ///< With the summed loops at zero.
  std::vector<SummedLoop> summed;  ///< Outermost first.
  /// Tested inside the first `guarded_loops` summed loops: a term where it fails is skipped.
  ir::Guard guard;
  int guarded_loops = 0;
  Tile tile;
  /// All rows pass over this many panels, which so stay in the cache, before any go on to the next.
  int64_t block_panels = 1;
  /// If `part_size` is not zero, the sum is taken in parts of that many steps of the summed loop
  /// `parted_loop`. Every tile of a group takes one part before any takes the next, and meanwhile
  /// the sums wait in memory.
  int parted_loop = 0;
  int64_t part_size = 0;
  /// If the sum is long. With parts, its one loop is that over them.
  std::optional<SumBlocks> blocks;
  /// The tiles, one under the other, that a thread takes at a time across a block.
  int64_t group_tiles = 1;
  /// How many bytes each step of a tile prefetches: of a's next rows, and of b's next block or
  /// part.
  std::array<int64_t, 2> prefetch_bytes{};
  /// What the stores will touch, if it is worth prefetching while a tile is summed.
  std::vector<Access> prefetched;
  /// If set, an i1 that is false where the stores do not use the sum, as under a causal mask.
  ir::Expr is_needed;
  /// Whether the stores are repeated for each row of the tile, or looped over.
  bool unrolls_stores = false;

  /// The number of terms in a sum.
  int64_t depth() const;
  /// The rounds of the summed loops up to `parted_loop`, which counts its parts.
  ir::Ints part_counts() const;
};

/// Gives the nest a `contraction` and rearranges its loops, unless plain loops would serve it as
/// well. Without a grid, a contraction divides its own work among the kernel's shares.
bool schedule_contraction(Nest& nest, const Kernel& kernel, const ir::Target& target);

/// What one run of a nest with a `contraction` does.
Work count_contraction(const Nest& nest);

}  // namespace isoform::codegen
