#pragma once

// The loops of a register-tiled contraction, down to the multiply-adds.

#include <array>
#include <vector>

#include "codegen/plan/sum_blocks.h"
#include "codegen/plan/tiling.h"

namespace isoform::codegen {

/// Counts through a box in row-major order. Where a digit is open, it passes only the live points.
struct Counter {
  ir::Ints bounds;
  ir::Affines limits;

  bool is_open() const { return limits != ir::to_affines(bounds); }
  ir::Affine live_count() const { return ir::product(limits); }
};

/// The loops around the tiles. Its expressions see the grid's dimensions, and then these four.
struct TileWalk {
  enum Loop : uint8_t {
    kItem,  ///< A group of tiles, one under the other, across a block of panels. Threads divide
            ///< them.
    kPart,  ///< A stretch of the sum. Every tile of the item takes one before any takes the next.
    kRowTile,  ///< Within the group.
    kPanel,    ///< Within the block, which so stays in the cache.
  };

  /// What each step of the sum fetches ahead.
  struct Stream {
    int factor;
    std::array<ir::Affine, 3> origin;  ///< Of a tile, counted as below.
    ir::Affine first;                  ///< In bytes from where the factor starts for that tile.
    int64_t step;
  };

  std::array<ir::Affine, 4> extents;  ///< Each in terms of the loops before it.
  /// The nest's batch, panel and first row at the tile. A last tile is pulled back over the one
  /// before. Along an open counter they count its live points, and a last tile repeats its last
  /// row.
  std::array<ir::Affine, 3> origin;
  ir::Affine begin, end;              ///< Of the part, along the parted loop.
  std::array<ir::Affine, 2> offsets;  ///< Of a and b, from the summed loops around that one.
  ir::Affine slot;                    ///< Where the tile's sums wait between parts.
  int64_t slots = 1;
  std::vector<Stream> streams;
  /// The items are the points of a box, each so many batches, panels and rows past the one before.
  std::array<int64_t, 3> item_steps{};

  int64_t parts() const { return extents[kPart].constant(); }
};

/// How b passes through the caches.
struct Blocking {
  int64_t block_panels = 1;
  int64_t group_tiles = 1;
  int parted_loop = 0;    ///< Among the summed loops.
  int64_t part_size = 0;  ///< Its steps in a part, or zero if the sum is taken whole.
};

/// The schedule of a nest whose loops are [batch, panel, row, column]. A tile covers a few rows of
/// one panel, and sums the products of two factors, a and b, in registers.
struct Contraction {
  enum Loop : uint8_t { kBatch, kPanel, kRow, kColumn };

  struct Access {
    int source = 0;
    ir::Affine position;
  };

  struct SummedLoop {
    int64_t size = 1;
    std::array<int64_t, 2> strides{};  ///< Of a and b.
    std::optional<ir::Affine> limit;   ///< Where it ends, if that is open.
    /// Which of the summed dimensions it is, if a factor or a scale is computed from that.
    std::optional<int> named;
  };

  Tiling tiling;
  std::array<Counter, 3> counters;  ///< Of the batch, the panel and the row.
  double typical_points = 0;
  ir::Expr sum;       ///< What the tile stands for in the nest's stores.
  ir::Expr products;  ///< As in Product. If there are blocks, the first summed loop counts them.
  std::array<Access, 2> factors;   ///< With the summed loops at zero.
  std::vector<SummedLoop> summed;  ///< Outermost first, and without the terms of one instruction.
  Blocking blocking;
  TileWalk walk;
  /// If the sum is long. With parts, its one loop is that over them.
  std::optional<SumBlocks> blocks;
  /// What the stores will touch, if it is worth prefetching while a tile is summed.
  std::vector<Access> prefetched;
  /// If set, an i1 that is false where the stores do not use the sum, as under a causal mask.
  ir::Expr is_needed;
  /// A part is left out where the tile finds its block of a all zeros, and that of b finite.
  bool skips_zeros = false;
  /// Whether the stores are repeated for each row of the tile, or looped over.
  bool unrolls_stores = false;
  /// A last tile with no more live rows than these sums only these. Zero if there is no such tile.
  int short_rows = 0;

  /// The factor a or b, as the sum has it.
  const ir::Expr& factor(int k) const {
    return products->args[1]->args[k == 1 ? tiling.b : 1 - tiling.b];
  }
  bool has_blocks() const { return products != sum; }
  bool has_named_loop() const {
    return std::ranges::any_of(summed,
                               [](const SummedLoop& loop) { return loop.named.has_value(); });
  }
  bool is_open() const { return std::ranges::any_of(counters, &Counter::is_open); }
  /// The number of steps in a sum, at the sizes that work is priced at.
  int64_t depth() const;
};

/// Gives the nest a `contraction` and rearranges its loops, unless plain loops are cheaper. Without
/// a grid, a contraction divides its own work among the kernel's shares.
bool schedule_contraction(Nest& nest, const Kernel& kernel, const ir::Target& target);

}  // namespace isoform::codegen
