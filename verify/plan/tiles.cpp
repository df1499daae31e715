#include "verify/plan/tiles.h"

#include <algorithm>
#include <bit>

#include "codegen/plan/contraction.h"
#include "ir/limits.h"
#include "verify/plan/objection.h"
#include "verify/plan/safety.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {
namespace {

using codegen::Contraction;
using codegen::TileWalk;
using ir::Affine;
using ir::Expr;
using ir::ScalarOp;

bool contains(const Expr& root, const Expr& part) {
  bool found = false;
  if (root) ir::for_each(root, [&](const Expr& e) { found |= e == part; });
  return found;
}

class TileProver {
 public:
  TileProver(const codegen::Nest& nest, const codegen::Kernel& kernel)
      : nest_(nest),
        kernel_(kernel),
        c_(*nest.contraction),
        walk_(c_.walk),
        tile_(c_.tiling.tile),
        first_(static_cast<int>(kernel.grid.size())) {}

  void prove() const {
    demand(nest_.shape.size() == 4 && !c_.summed.empty() &&
               walk_.extents[TileWalk::kItem].is_constant() &&
               walk_.extents[TileWalk::kPart].is_constant(),
           "a contraction has the wrong loops");
    check_factors();
    check_vectors();
    check_parts();
    check_counters();
    check_walk();
    check_skipping();
    if (c_.skips_zeros) check_zero_blocks();
    demand_partition(nest_.division, first_ == 0 ? kernel_.shares : 1, items(), c_.is_open());
  }

 private:
  bool is_inner() const { return c_.tiling.form == codegen::Tiling::Form::Inner; }
  int64_t items() const { return walk_.extents[TileWalk::kItem].constant(); }
  int depth() const { return first_ + 4; }

  /// Whether `e` uses no dimension but those of these loops of the walk.
  bool uses_only(const Affine& e, std::initializer_list<int> loops) const {
    for (int loop = 0; loop < 4; ++loop) {
      if (e.uses_dim(first_ + loop) && std::ranges::count(loops, loop) == 0) return false;
    }
    return !uses_dims(e, 0, first_) && !uses_dims(e, depth());
  }

  /// Whether the tile has the value of each summed dimension that `e` uses.
  bool uses_only_named(const Affine& e) const {
    for (int k = 0; k < std::ssize(terms()); ++k) {
      const auto is_it = [&](const Contraction::SummedLoop& loop) { return loop.named == k; };
      if (e.uses_dim(depth() + k) && std::ranges::none_of(c_.summed, is_it)) return false;
    }
    return true;
  }

  ir::Affines terms() const {
    return c_.has_blocks() ? ir::join(c_.sum->index, c_.products->index) : c_.sum->index;
  }

  /// A tile loads one Read of a factor, and computes the rest at the named loops' indices.
  Expr moving_read(const Expr& factor) const {
    Expr moving, any;
    ir::for_each(factor, [&](const Expr& e) {
      if (e->kind == Expr::Kind::Index) {
        demand(!uses_dims(e->index[0], 0, depth()) && uses_only_named(e->index[0]),
               "a tile's factor needs an index that the tile lacks");
      } else if (e->kind != Expr::Kind::Constant && e->kind != Expr::Kind::Apply) {
        demand(e->kind == Expr::Kind::Read, "a tile's factor is not in memory");
        const bool moves = uses_dims(e->index[0], c_.products->first_dim);
        demand(!moves || !moving || moving == e, "a tile's factor has two reads that move");
        demand(moves || tile_.terms == 1,
               "an instruction takes a factor that is made of two reads");
        (moves ? moving : any) = e;
      }
    });
    demand(moving || any, "a tile's factor is not in memory");
    return moving ? moving : any;
  }

  /// Each block's sum starts from zero, and is scaled at the end of a round of the first loop.
  void check_blocks() const {
    const auto holds_products = [&](const Expr& e) { return contains(e, c_.products); };
    ir::for_each(c_.sum->args[1], [&](const Expr& e) {
      demand(e->kind == Expr::Kind::Apply || std::ranges::none_of(e->args, holds_products),
             "a tile sums a block that its nest may skip");
    });
    demand(c_.sum->index.size() == 1 && c_.summed.size() > 1 && c_.summed[0].named == 0 &&
               holds_products(c_.sum) && (!c_.blocks || c_.blocks->loop == 0),
           "a tile's first loop is not that over the blocks");
  }

  void check_factors() const {
    for (const Expr& sum : {c_.sum, c_.products}) {
      demand(sum->kind == Expr::Kind::Reduce && sum->op == ScalarOp::Add &&
                 sum->first_dim == depth() + (sum != c_.sum) &&
                 sum->args[0] == Expr::constant({sum->type, 0}) &&
                 applies(sum->args[1], ScalarOp::Multiply),
             "what the tiles stand for is no sum of products");
    }
    if (c_.has_blocks()) check_blocks();
    demand(!c_.has_named_loop() || (!is_inner() && walk_.parts() == 1),
           "a tile of this form cannot name its loops");
    const std::array reads{moving_read(c_.factor(0)), moving_read(c_.factor(1))};

    const Region region = region_of(kernel_, nest_.shape);
    const ir::Affines first_term = ir::join(ir::dims(depth()), ir::Affines(terms().size(), 0));
    std::vector<Contraction::SummedLoop> loops;
    for (const Affine& size : terms()) {
      const int k = static_cast<int>(loops.size());
      loops.push_back(
          {ir::bound_of(size),
           {},
           size.is_open() ? std::optional(size) : std::nullopt,
           uses_only_named(Affine::dim(depth() + k)) ? std::optional(k) : std::nullopt});
    }
    for (const int k : {0, 1}) {
      const Affine& position = reads[k]->index[0];
      demand(reads[k]->source == c_.factors[k].source &&
                 region.proves(same({position.substitute(first_term)}, {c_.factors[k].position})),
             "a tile starts at the wrong element of a factor");
      for (int loop = 0; loop < std::ssize(loops); ++loop) {
        const std::optional<int64_t> stride = position.stride(depth() + loop);
        demand(stride.has_value(), "a tile's factor does not move evenly");
        loops[loop].strides[k] = stride.value_or(0);
      }
    }
    demand_same_loops(std::move(loops));
  }

  /// Each of the tile's summed loops is some of the sum's, one around the other.
  void demand_same_loops(std::vector<Contraction::SummedLoop> loops) const {
    std::erase_if(loops, [](const auto& loop) { return loop.size == 1; });
    for (auto [size, strides, limit, named] : ir::join(c_.summed, {{tile_.terms, {1, 1}}})) {
      while (size != 1) {
        const auto inner = std::ranges::find_if(loops, [&](const auto& loop) {
          return loop.strides == strides && loop.limit == limit && loop.named == named &&
                 size > 0 && (limit || named ? size == loop.size : size % loop.size == 0);
        });
        demand(inner != loops.end(), "a tile sums other terms than its nest");
        size /= inner->size;
        for (int64_t& stride : strides) stride *= inner->size;
        loops.erase(inner);
      }
    }
    demand(loops.empty(), "a tile leaves out terms");
  }

  /// What the instructions of a tile take for granted.
  void check_vectors() const {
    const auto is_vector = [](int lanes) {
      return lanes > 0 && std::has_single_bit<unsigned>(lanes);
    };
    demand(tile_.rows > 0 && tile_.columns == nest_.shape[Contraction::kColumn] &&
               is_vector(tile_.lanes) && is_vector(tile_.width) && tile_.width <= tile_.columns,
           "a tile does not span its panel");
    const int column = first_ + Contraction::kColumn;
    const auto& [size, strides, limit, named] = c_.summed.back();
    const bool are_contiguous =
        is_inner() ? tile_.terms == 1 && !limit && strides == std::array<int64_t, 2>{1, 1} &&
                         size >= tile_.lanes && tile_.width == tile_.columns &&
                         tile_.width <= tile_.lanes && walk_.parts() == 1
                   : tile_.width == tile_.lanes && c_.factors[0].position.stride(column) == 0 &&
                         (tile_.lanes == 1 || c_.factors[1].position.stride(column) == tile_.terms);
    demand(are_contiguous, "a tile loads a vector of elements that do not lie together");
    demand(!c_.unrolls_stores || walk_.parts() == 1, "a tile stores a sum that is not finished");
    constexpr int64_t kMostWaitingSums = 1 << 16;
    demand(walk_.slots * tile_.rows * tile_.columns <= kMostWaitingSums,
           "its waiting sums do not fit the stack");
    demand(!c_.blocks || c_.blocks->rounds > 0, "a block of a sum is empty");
  }

  /// The parts follow one another through the summed loops, with nothing between or left over.
  void check_parts() const {
    const int parted = c_.blocking.parted_loop;
    demand(parted >= 0 && parted < std::ssize(c_.summed), "a sum is parted along no loop");
    for (const Affine& e : {walk_.begin, walk_.end, walk_.offsets[0], walk_.offsets[1]}) {
      demand(uses_only(e, {TileWalk::kPart}), "the parts of a sum differ from tile to tile");
    }
    for (int loop = 0; loop < parted; ++loop)
      demand(!c_.summed[loop].limit, "the parts of a sum pass the end of an open loop");
    const int64_t length = c_.summed[parted].size;
    ir::Ints point(depth(), 0);
    int64_t done = 0;
    for (int64_t& part = point[first_ + TileWalk::kPart]; part < walk_.parts(); ++part) {
      const int64_t begin = walk_.begin.evaluate(point), end = walk_.end.evaluate(point);
      std::array<int64_t, 2> offsets{};
      int64_t outer = done / length;
      for (int loop = parted - 1; loop >= 0; outer /= c_.summed[loop--].size) {
        for (const int k : {0, 1})
          offsets[k] += outer % c_.summed[loop].size * c_.summed[loop].strides[k];
      }
      demand(begin == done % length && begin < end && end <= length &&
                 offsets ==
                     std::array{walk_.offsets[0].evaluate(point), walk_.offsets[1].evaluate(point)},
             "part {} of a sum does not go on where the one before ended", part);
      done += end - begin;
    }
    int64_t all = 1;
    for (int loop = 0; loop <= parted; ++loop) all *= c_.summed[loop].size;
    demand(done == all, "the parts of a sum take {} of {} steps", done, all);
  }

  /// An expression of the walk, over a group's row tile (d0), its panel (d1) and the item.
  Affine in_group(const Affine& e, const Affine& item) const {
    return e.substitute(
        ir::join(ir::Affines(first_, 0), {item, 0, Affine::dim(0), Affine::dim(1)}));
  }

  /// Items whose groups have one shape. The loops over them follow those over a group's tiles.
  struct Groups {
    ir::Ints shape;
    Affine item;
  };

  std::vector<Groups> groups_by_shape() const {
    const Affine item = Affine::dim(2);
    Piece all{{1, 1, items()}};
    for (const int loop : {TileWalk::kRowTile, TileWalk::kPanel}) {
      demand(uses_only(walk_.extents[loop], {TileWalk::kItem}), "a loop over tiles is ragged");
      all.values.push_back(in_group(walk_.extents[loop], item));
    }
    all.values.push_back(item);
    std::vector<Groups> found;
    for (Piece& piece : linear_pieces(all)) {
      for (const int k : {0, 1}) {
        if (!piece.values[k].is_constant()) give_up("the groups of tiles have many shapes");
        piece.shape[k] = piece.values[k].constant();
      }
      if (piece.shape[0] > 0 && piece.shape[1] > 0)
        found.push_back({piece.shape, piece.values.back()});
    }
    return found;
  }

  /// Only the items up to the live counts are run, so no other may hold a tile that starts before.
  void check_counters() const {
    ir::Ints box;
    const Region grid =
        region_of(kernel_, {}).where(ir::join(points_run(kernel_, {}), nest_.live), true);
    for (int k = 0; k < 3; ++k) {
      const auto& [bounds, limits] = c_.counters[k];
      demand(ir::product(bounds) == nest_.shape[k] && limits.size() == bounds.size() &&
                 walk_.item_steps[k] > 0,
             "a counter is not that of its loop");
      for (size_t digit = 0; digit < bounds.size(); ++digit) {
        demand(!uses_dims(limits[digit], first_), "a counter's limit depends on a loop");
        grid.demand_within(limits[digit] - 1, bounds[digit], "the last live point of a counter");
      }
      box.push_back(codegen::blocks_of(nest_.shape[k], walk_.item_steps[k]));
    }
    demand(ir::product(box) == items(), "its items are not those of its counters");
    const ir::Affines digits =
        ir::delinearize(Affine::dim(first_ + TileWalk::kItem), ir::to_affines(box));
    const Region walk = region_of(kernel_, {items(), 1, ir::kMaxElements, ir::kMaxElements});
    for (int k = 0; k < 3; ++k) {
      const Affine past = walk.simplify(walk_.origin[k] - digits[k] * walk_.item_steps[k]);
      const bool is_one_tile = walk_.item_steps[k] == (k == Contraction::kRow ? tile_.rows : 1);
      demand(!c_.counters[k].is_open() ||
                 (is_one_tile ? past == 0 : walk.proves(holds(at_least(past, 0)))),
             "an item that is left out holds a live tile");
    }
  }

  /// A last tile of open rows repeats the last of them, so it may reach past their bound.
  ir::Ints tiled_shape() const {
    ir::Ints shape = nest_.shape;
    int64_t& rows = shape[Contraction::kRow];
    if (c_.counters[Contraction::kRow].is_open())
      rows = codegen::blocks_of(rows, tile_.rows) * tile_.rows;
    return shape;
  }

  void check_walk() const {
    for (const Affine& e : {walk_.origin[0], walk_.origin[1], walk_.origin[2], walk_.slot}) {
      demand(uses_only(e, {TileWalk::kItem, TileWalk::kRowTile, TileWalk::kPanel}),
             "a tile moves between the parts of its sum");
    }
    Footprint covered;
    for (const auto& [shape, item] : groups_by_shape()) {
      Piece origins{shape};
      for (const Affine& e : walk_.origin) origins.values.push_back(in_group(e, item));
      for (const Piece& piece : linear_pieces(origins)) cover(piece, covered);
      check_slots(in_group(walk_.slot, item), shape);
    }
    const int64_t rows = tiled_shape()[Contraction::kRow],
                  all = ir::product(tiled_shape()) / tile_.columns;
    const int64_t gap = covered.first_gap(all);
    demand(gap == all, "no tile covers row {} of panel {}", gap % rows, gap / rows);
  }

  void cover(const Piece& tiles, Footprint& covered) const {
    const ir::Ints shape = ir::join(tiles.shape, {tile_.rows});
    ir::Affines index = tiles.values;
    index.back() = index.back() + Affine::dim(static_cast<int>(tiles.shape.size()));
    const Region region(ir::bounds_of(shape));
    for (int k = 0; k < 3; ++k) region.demand_within(index[k], tiled_shape()[k], "a tile");
    covered.add(ir::linearize(index, ir::to_affines(tiled_shape())), shape);
  }

  /// The tiles of an item wait for their next part in different slots.
  void check_slots(const Affine& slot, const ir::Ints& shape) const {
    const Region region(ir::bounds_of(shape));
    region.demand_within(slot, walk_.slots, "a waiting sum");
    if (walk_.parts() == 1) return;
    const std::optional<int64_t> down = slot.stride(0), across = slot.stride(1);
    demand(down && across && (shape[1] == 1 || *across > 0) &&
               (shape[0] == 1 || *down > *across * (shape[1] - 1)),
           "two tiles keep their sums in one slot");
  }

  /// A tile that is skipped holds no sums, so no store may depend on them there.
  void check_skipping() const {
    if (!c_.is_needed) return;
    const bool is_negated = applies(c_.is_needed, ScalarOp::Not);
    const auto when_skipped = [&](const Expr& e) {
      if (e == c_.is_needed) return boolean(false);
      return is_negated && e == c_.is_needed->args[0] ? boolean(true) : Expr();
    };
    bool is_used = contains(c_.is_needed, c_.sum), is_computed = false;
    for (const codegen::Store& store : nest_.stores) {
      is_used |=
          contains(fold_all(store.value, when_skipped), c_.sum) || contains(store.shift, c_.sum);
      is_computed |= contains(store.value, is_negated ? c_.is_needed->args[0] : c_.is_needed);
    }
    demand(!is_used && is_computed, "a tile is skipped whose sums are stored");
  }

  /// The test reads vectors along the rows of a, and one block of b for all of them. It looks at
  /// the elements as they lie.
  void check_zero_blocks() const {
    const auto is_plain = [&](int k) {
      Expr e = c_.factor(k);
      while (applies(e, ScalarOp::Convert) && ir::includes(e->type, e->args[0]->type))
        e = Expr(e->args[0]);
      return e->kind == Expr::Kind::Read;
    };
    demand(!is_inner() && !c_.is_needed && tile_.terms == 1 &&
               !c_.factors[1].position.uses_dim(first_ + Contraction::kRow),
           "a tile of this form cannot skip zeros");
    demand(c_.summed.size() == 1 && c_.summed[0].strides[0] == 1 &&
               walk_.end.evaluate(ir::Ints(depth(), 0)) >= tile_.lanes,
           "a tile looks for zeros in other elements than it multiplies");
    demand(is_plain(0) && is_plain(1), "a tile looks for zeros in a factor that is not decoded");
  }

  const codegen::Nest& nest_;
  const codegen::Kernel& kernel_;
  const Contraction& c_;
  const TileWalk& walk_;
  const codegen::Tile& tile_;
  int first_;
};

}  // namespace

Expr prove_tiles(const codegen::Nest& nest, const codegen::Kernel& kernel) {
  TileProver(nest, kernel).prove();
  return nest.contraction->sum;
}

}  // namespace isoform::verify
