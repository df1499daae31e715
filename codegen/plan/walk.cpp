#include "codegen/plan/walk.h"

#include <algorithm>
#include <cmath>

namespace isoform::codegen {
namespace {

using ir::Affine;

/// Shorter parts follow the edge of a mask more closely, but each stores its sums.
constexpr int64_t kPartsForSkipping = 16, kShortestPart = 128;

/// The size, at most `most`, that cuts `count` into nearly equal blocks, a multiple of `shares`.
int64_t evenly(int64_t count, int64_t most, int shares) {
  const int64_t blocks = blocks_of(count, std::max<int64_t>(most, 1));
  return blocks_of(count, blocks_of(blocks, shares) * shares);
}

class WalkPlanner {
 public:
  WalkPlanner(Contraction& c, const ir::Ints& shape, const Kernel& kernel, const ir::Target& target)
      : c_(c),
        tile_(c.tiling.tile),
        shape_(shape),
        kernel_(kernel),
        target_(target),
        first_(static_cast<int>(kernel.grid.size())),
        row_tiles_(blocks_of(shape[Contraction::kRow], tile_.rows)),
        fetching_tiles_(blocks_of(few_rows(), tile_.rows)),
        rows_share_b_(!c.factors[1].position.uses_dim(first_ + Contraction::kRow)) {}

  void plan() {
    choose_parts();
    choose_blocks();
    describe_loops();
    if (c_.tiling.form == Tiling::Form::Outer) add_streams();
  }

 private:
  int64_t typical_rows() const {
    const Affine count = c_.counters[Contraction::kRow].live_count();
    return ir::typical_sizes({count.substitute(ir::Affines(first_, 0))})[0];
  }
  /// If the rows are open, a call with few of them should still fetch all of the next panels.
  int64_t few_rows() const {
    const int64_t typical = typical_rows();
    return c_.counters[Contraction::kRow].is_open() ? std::lround(std::sqrt(typical)) : typical;
  }
  const Parameter& array(int factor) const { return kernel_.parameters[c_.factors[factor].source]; }
  int64_t bytes(int factor) const { return ir::byte_size(array(factor).element); }
  /// Of a row or a column of the tile, in one step.
  int64_t lane_bytes(int factor) const { return tile_.terms * bytes(factor); }
  int64_t step_bytes(int factor) const {
    return std::abs(c_.summed.back().strides[factor]) * bytes(factor);
  }

  bool may_skip_zeros() const {
    return array(0).has_zero_runs && c_.tiling.form == Tiling::Form::Outer && rows_share_b_ &&
           c_.summed.size() == 1 && c_.summed[0].strides[0] == 1 &&
           c_.depth() >= 4 * kShortestPart && only_widens(c_.factor(0)) &&
           only_widens(c_.factor(1)) && ir::is_float(c_.sum->type);
  }

  void choose_parts() {
    if (c_.has_named_loop()) return;
    // What a tile's walk takes of the cache. A stride leaves out some of its sets, up to a point.
    const auto footprint = [&](int factor, int64_t least) {
      return c_.depth() *
             std::max(least * lane_bytes(factor), std::min(step_bytes(factor), kCloseBytes));
    };
    const bool is_too_deep =
        c_.tiling.form == Tiling::Form::Outer && rows_share_b_ &&
        row_tiles_ * shape_[Contraction::kPanel] > 1 &&
        footprint(0, tile_.rows) + footprint(1, tile_.columns) > target_.l2_bytes;
    int64_t terms = c_.tiling.part_terms;
    if (terms == 0 && is_too_deep) terms = std::min(target_.l2_bytes / 4 / kCloseBytes, kTileChain);
    c_.skips_zeros = may_skip_zeros();
    if (c_.skips_zeros)
      terms = std::clamp(c_.depth() / kPartsForSkipping, kShortestPart, kTileChain);
    if (terms == 0) return;
    int& loop = c_.blocking.parted_loop = static_cast<int>(c_.summed.size()) - 1;
    for (; loop > 0 && c_.summed[loop].size <= terms; --loop) terms /= c_.summed[loop].size;
    // Parts are counted at compile time, so no loop around the parted one may be open.
    const auto is_open = [](const Contraction::SummedLoop& summed) {
      return summed.limit.has_value();
    };
    if (std::ranges::any_of(std::span(c_.summed).first(loop), is_open)) {
      loop = 0;
      return;
    }
    c_.blocking.part_size = evenly(c_.summed[loop].size, terms, 1);
  }

  void choose_blocks() {
    Blocking& blocking = c_.blocking;
    const int64_t panels = shape_[Contraction::kPanel];
    const int shares = kernel_.grid.empty() ? target_.threads : 1;
    if (blocking.part_size == 0) {
      const int64_t row_bytes = tile_.columns * lane_bytes(1);
      const bool is_far = step_bytes(1) > std::max(kCloseBytes, row_bytes);
      // The second level holds this block and the next, and what passes through meanwhile.
      const int64_t most = is_far ? 1 : target_.l2_bytes / 4 / (c_.depth() * row_bytes);
      blocking.block_panels = evenly(panels, most, most < panels ? shares : 1);
      // A block for each thread would leave all the live panels to the first.
      if (c_.counters[Contraction::kPanel].is_open() && shares > 1) blocking.block_panels = 1;
      return;
    }
    constexpr int64_t kWaitingBytes = 32 << 10;  // They are on the stack.
    constexpr int64_t kMostGroupRows = 96;
    const int64_t room = kWaitingBytes / (tile_.rows * tile_.vectors() * target_.vector_bytes);
    // Threads divide the panels if there are enough, so that each reads its own part of b.
    const bool shares_panels = panels >= 2 * shares;
    blocking.group_tiles =
        evenly(row_tiles_, rows_share_b_ ? std::min(room, kMostGroupRows / tile_.rows) : room,
               shares_panels ? 1 : shares);
    blocking.block_panels = evenly(panels, room / blocking.group_tiles, shares_panels ? shares : 1);
  }

  Affine index(TileWalk::Loop loop) const {
    return c_.walk.extents[loop] == 1 ? Affine(0) : Affine::dim(first_ + loop);
  }

  /// The digits of the index of a loop that counts through a box.
  ir::Affines count_through(TileWalk::Loop loop, const ir::Ints& box) {
    c_.walk.extents[loop] = ir::product(box);
    const ir::Bounds bounds =
        ir::join(ir::Bounds(first_ + loop), ir::bounds_of({ir::product(box)}));
    return ir::simplify(ir::delinearize(index(loop), ir::to_affines(box)), bounds);
  }

  void describe_loops() {
    const auto& [block_panels, group_tiles, parted_loop, part_size] = c_.blocking;
    TileWalk& walk = c_.walk;
    const auto up_to = [](const Affine& first, int64_t count, int64_t limit) {
      return limit % count == 0 ? Affine(count) : ir::min(limit - first, count);
    };
    const int64_t panels = shape_[Contraction::kPanel];
    const ir::Affines item = count_through(
        TileWalk::kItem, {shape_[Contraction::kBatch], blocks_of(panels, block_panels),
                          blocks_of(row_tiles_, group_tiles)});
    first_panel_ = item[1] * block_panels;
    walk.extents[TileWalk::kRowTile] = up_to(item[2] * group_tiles, group_tiles, row_tiles_);
    walk.extents[TileWalk::kPanel] = up_to(first_panel_, block_panels, panels);
    row_tile_ = item[2] * group_tiles + index(TileWalk::kRowTile);
    walk.origin = {item[0], first_panel_ + index(TileWalk::kPanel),
                   c_.counters[Contraction::kRow].is_open()
                       ? row_tile_ * tile_.rows
                       : block_start(row_tile_, tile_.rows, shape_[Contraction::kRow])};
    walk.item_steps = {1, block_panels, group_tiles * tile_.rows};

    const int64_t length = c_.summed[parted_loop].size, size = part_size == 0 ? length : part_size;
    ir::Ints counts;
    for (int loop = 0; loop < parted_loop; ++loop) counts.push_back(c_.summed[loop].size);
    const ir::Affines part =
        count_through(TileWalk::kPart, ir::join(counts, {blocks_of(length, size)}));
    for (int loop = 0; loop < parted_loop; ++loop) {
      for (const int k : {0, 1})
        walk.offsets[k] = walk.offsets[k] + part[loop] * c_.summed[loop].strides[k];
    }
    walk.begin = part.back() * size;
    walk.end = walk.begin + up_to(walk.begin, size, length);
    if (walk.parts() == 1) return;
    walk.slots = group_tiles * block_panels;
    walk.slot = index(TileWalk::kRowTile) * block_panels + index(TileWalk::kPanel);
  }

  /// Each tile fetches its own stretch of a's next rows, and of b's next block or part.
  void add_streams() {
    // With many rows, the first tile's wait for memory does not matter.
    constexpr int64_t kMostPrefetchingTiles = 48;
    const auto& [block_panels, group_tiles, parted_loop, part_size] = c_.blocking;
    TileWalk& walk = c_.walk;
    const auto& [batch, panel, row] = walk.origin;
    const int64_t depth = c_.depth();
    const bool fetches_b = is_distant(array(1), target_) && rows_share_b_;
    if (part_size != 0) {
      if (!fetches_b || c_.summed.size() > 1) return;
      const int64_t step = c_.summed[0].strides[1] * bytes(1);
      const Affine across =
          index(TileWalk::kRowTile) * (blocks_of(tile_.columns, group_tiles) * lane_bytes(1));
      walk.streams.push_back({1, walk.origin, walk.end * step + across, step});
      return;
    }
    if (is_distant(array(0), target_) && c_.summed.size() == 1 &&
        c_.summed[0].strides[0] == tile_.terms &&
        c_.factors[0].position.stride(first_ + Contraction::kRow) == depth * tile_.terms) {
      const int64_t step = blocks_of(tile_.rows * lane_bytes(0), block_panels);
      walk.streams.push_back({0,
                              {batch, first_panel_, row + tile_.rows},
                              index(TileWalk::kPanel) * (depth * step),
                              step});
    }
    if (fetches_b && c_.summed.back().strides[1] == tile_.columns * tile_.terms &&
        fetching_tiles_ <= kMostPrefetchingTiles && kernel_.grid.empty()) {
      const int64_t row_bytes = tile_.columns * lane_bytes(1),
                    step = blocks_of(row_bytes, fetching_tiles_);
      const Affine tiles_before =
          (row_tiles_ == fetching_tiles_ ? row_tile_ : min(row_tile_, fetching_tiles_ - 1)) *
              block_panels +
          index(TileWalk::kPanel);
      walk.streams.push_back({1,
                              {batch, first_panel_, row},
                              block_panels * depth * row_bytes + tiles_before * (depth * step),
                              step});
    }
  }

  Contraction& c_;
  const Tile& tile_;
  const ir::Ints& shape_;
  const Kernel& kernel_;
  const ir::Target& target_;
  int first_;  ///< The dimension of the first loop, of the nest and of the walk alike.
  int64_t row_tiles_, fetching_tiles_;
  bool rows_share_b_;
  Affine first_panel_, row_tile_;
};

}  // namespace

void plan_walk(Contraction& c, const ir::Ints& shape, const Kernel& kernel,
               const ir::Target& target) {
  WalkPlanner(c, shape, kernel, target).plan();
}

}  // namespace isoform::codegen
