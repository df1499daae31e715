#include "codegen/plan/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace isoform::codegen {
namespace {

using Form = Tiling::Form;

constexpr int kMostRows = 8;  // Each needs an address register, and a way of the cache.
constexpr int kMostVectors = 8;
// The instructions to find a tile's addresses, and to start and finish each of its sums.
constexpr double kTileInstructions = 28;
constexpr double kSumInstructions = 3;
constexpr double kFoldedSumInstructions = 6;
/// Vectors that lie where they were given straddle cache lines.
constexpr double kStraddlingAccess = 1.5, kStraddlingBytes = 2;
/// What a line costs that no prefetcher brings, in bytes that one does.
constexpr double kFarLineBytes = 3 * kCacheLine;

class TilingSearch {
 public:
  TilingSearch(const Nest& nest, const Product& product, const std::array<Copying, 2>& copying,
               const ir::Target& target)
      : nest_(nest),
        product_(product),
        copying_(copying),
        target_(target),
        dims_{product.dims(0), product.dims(1)},
        bytes_(ir::byte_size(product.type())),
        lanes_(target.vector_bytes / bytes_),
        depth_(product.points(product.summed())) {
    const int64_t batch = product.points(product.loops(dims_[0] & dims_[1]));
    for (const int k : {0, 1}) {
      lie_[k] = {product.elements(k) / batch * bytes_ <= target.l1_bytes / 2,
                 least_step(k, product.summed()), least_step(k, product.loops(~dims_[1 - k]))};
    }
  }

  std::vector<Tiling> run() && {
    for (const int b : {1, 0}) {
      const ir::Ints own = product_.loops(dims_[b] & ~dims_[1 - b]);
      for (auto dim = own.rbegin(); dim != own.rend(); ++dim) add_tiled(b, static_cast<int>(*dim));
    }
    for (const int64_t dim : product_.loops(dims_[0] & dims_[1])) add_plain(static_cast<int>(dim));
    std::ranges::stable_sort(found_, {}, [&](const Tiling& t) { return t.seconds(target_.rates); });
    return std::move(found_);
  }

 private:
  /// How a factor lies in memory.
  struct Lie {
    bool is_at_hand;    ///< What one point of the batch reads of it stays in the first level.
    int64_t term_step;  ///< In bytes, along the summed loops.
    int64_t own_step;   ///< Along the loops that the other factor does not use.
  };

  /// Has the factor copied along `dim`, if it may be.
  bool copy(Tiling& t, int factor, int64_t dim) const {
    t.copies[factor] = true;
    if (copying_[factor] == Copying::Paid) {
      const bool transposes = std::abs(pace(product_.factors[factor], dim)) != 1;
      t.copy_seconds +=
          target_.rates.kernel_seconds +
          copy_seconds(product_.type(), product_.elements(factor), transposes, target_);
    }
    return copying_[factor] != Copying::Never;
  }

  /// In bytes, the shortest step that the factor takes along some dimensions.
  int64_t least_step(int factor, const ir::Ints& dims) const {
    int64_t least = std::numeric_limits<int32_t>::max();
    for (const int64_t dim : dims) {
      least = std::min(least, std::abs(product_.stride(factor, dim).value_or(least)));
    }
    return least * bytes_;
  }

  bool has_far_vectors(int b) const {
    return !lie_[b].is_at_hand && lie_[b].term_step > kCloseBytes;
  }

  /// The lines of a that a step of the sum must wait for.
  int far_scalar_lines(const Tiling& t, int rows) const {
    const auto& [is_at_hand, term_step, own_step] = lie_[1 - t.b];
    if (t.copies[1 - t.b] || term_step < kCacheLine || is_at_hand) return 0;
    return own_step >= kCacheLine ? rows : term_step > kCloseBytes ? 1 : 0;
  }

  void add_tiled(int b, int column_dim) {
    const DimSet others = dims_[b] & ~dims_[1 - b] & ~dim_bit(column_dim);
    const Tiling base{
        .b = b,
        .column_dim = column_dim,
        .vector_dim = column_dim,
        .members = {product_.loops(dims_[0] & dims_[1]),
                    ir::join(product_.loops(others), {column_dim}), product_.loops(~dims_[b])}};
    const int a = 1 - b;
    const bool is_widened = product_.even_read(a) != product_.factors[a];
    if (product_.even_read(a) && (!is_widened || copying_[a] == Copying::Never))
      add_layouts_of_b(base);
    if (Tiling t = base;
        (is_widened || far_scalar_lines(t, 1) > 0) && copy(t, a, product_.summed().back())) {
      add_layouts_of_b(t);
    }
    for (const int64_t dim : product_.summed()) add_dots(base, static_cast<int>(dim));
  }

  void add_layouts_of_b(Tiling t) {
    if (Tiling packed = t; copy(packed, t.b, t.column_dim)) {
      add_outer(packed);
      packed.is_usual = true;
      if (copying_[t.b] == Copying::Free) add_outer(packed);
    }
    if (product_.stride(t.b, t.column_dim) != 1) return;
    add_outer(t);
    t.part_terms = t.members[2].empty() ? 8 : 16;
    if (has_far_vectors(t.b) && depth_ > 2 * t.part_terms) add_outer(t);
  }

  /// What a tile's loads of b cost in one step. The kernel's traffic has the first pass over it.
  Work vector_loads(const Tiling& t, double count, double share_read_again) const {
    const int64_t step = lie_[t.b].term_step;
    const double bytes = count * t.tile.lanes * bytes_;
    const double again = lie_[t.b].is_at_hand ? 0 : share_read_again;
    if (t.form == Form::Outer && (t.copies[t.b] || step == t.tile.columns * bytes_)) {
      return {.accesses = count, .l2_bytes = again * bytes};
    }
    const bool is_far = t.form == Form::Outer && t.part_terms == 0 && has_far_vectors(t.b);
    // Windows overlap, so most of what a step reads is in the first level already.
    const double fresh =
        t.form == Form::Outer ? std::min(1.0, 1.0 * step / bytes_ / t.tile.columns) : 1;
    return {.accesses = kStraddlingAccess * count,
            .l2_bytes = is_far ? std::ceil(bytes / kCacheLine) * kFarLineBytes
                               : again * fresh * kStraddlingBytes * bytes};
  }

  /// Prices the tiling as its tile now is, and keeps it if it is the best so far.
  void consider(Tiling& t, const Work& epilogue, std::optional<Tiling>& best) const {
    const Tile& tile = t.tile;
    const auto count = [&](const ir::Ints& members) {
      int64_t all = 1;
      for (const int64_t dim : members) {
        all *= blocks_of(product_.sizes[dim], dim == t.column_dim ? tile.columns : 1);
      }
      return all;
    };
    const int64_t rows = count(t.members[2]), row_tiles = blocks_of(rows, tile.rows);
    const bool is_dots = t.form == Form::Dots,
               rows_share_b = !ir::contains(t.members[2], t.column_dim);
    const int across = is_dots ? tile.columns : tile.vectors(), sums = tile.rows * across;
    const int held = rows_share_b ? std::min(tile.rows, across) : 1;
    if (tile.rows > rows || sums + held + (target_.has_fma ? 1 : 2) > target_.vector_registers)
      return;

    Work step =
        vector_loads(t, rows_share_b ? across : sums, rows_share_b ? 1 - 1.0 / row_tiles : 0);
    step += {.fmas = 1.0 * sums,
             .accesses = is_dots        ? kStraddlingAccess * tile.rows
                         : rows_share_b ? tile.rows
                                        : 1,
             .waits = 1,
             .l2_bytes = is_dots ? 0 : kFarLineBytes * far_scalar_lines(t, tile.rows)};
    const int64_t length = is_dots ? product_.sizes[t.vector_dim] : 1;
    const double steps = 1.0 * depth_ / length * blocks_of(length, is_dots ? tile.lanes : 1);
    const double parts = t.part_terms == 0 ? 1 : blocks_of(depth_, t.part_terms);
    const double tiles = 1.0 * count(t.members[0]) * count(t.members[1]) * row_tiles;
    t.steps = tiles * steps * step;
    t.edges =
        tiles * (tile.rows * tile.vectors() * epilogue +
                 Work{.operations = parts * kTileInstructions +
                                    sums * (is_dots ? kFoldedSumInstructions : kSumInstructions),
                      .accesses = 2 * (parts - 1) * sums});
    if (!best || t.seconds(target_.rates) < best->seconds(target_.rates)) best = t;
  }

  /// Of the two widths whose tiles use the registers best, the wider repeats fewer rows, but
  /// perhaps more columns.
  int64_t usual_columns(int64_t extent) const {
    const int64_t narrow = (target_.vector_registers / 16 + 1) * int64_t{lanes_},
                  wide = narrow + lanes_;
    const bool is_wide =
        blocks_of(extent, wide) * wide <= 1.01 * blocks_of(extent, narrow) * narrow;
    return std::min(is_wide ? wide : narrow, extent);
  }

  void add_outer(Tiling t) {
    const int64_t extent = product_.sizes[t.column_dim];
    auto& [batch, panel, row] = t.members;
    const bool is_one_row = row.empty();
    // With nothing to reuse, a tile takes several narrow panels, which memory serves faster than
    // one wide one; or else several points of the batch.
    const bool is_wide = extent > kMostVectors / 2 * lanes_;
    const int64_t most_columns = t.is_usual              ? usual_columns(extent)
                                 : is_one_row && is_wide ? kCacheLine / bytes_
                                                         : extent;
    if (is_one_row) {
      const bool is_one_panel = product_.points(panel) == most_columns;
      row = is_one_panel ? ir::join(std::exchange(batch, {}), panel) : panel;
      panel.clear();
    }
    Tile& tile = t.tile;
    tile.lanes = tile.width =
        static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(lanes_, most_columns)));
    const Work epilogue = epilogue_work(nest_, t.column_dim, tile.width);
    const int most_vectors = std::min<int64_t>(blocks_of(most_columns, tile.width), kMostVectors);
    std::optional<Tiling> best;
    for (int vectors = is_one_row || t.is_usual ? most_vectors : 1; vectors <= most_vectors;
         ++vectors) {
      tile.columns = static_cast<int>(std::min<int64_t>(vectors * tile.width, most_columns));
      for (tile.rows = 1; tile.rows <= kMostRows; ++tile.rows) consider(t, epilogue, best);
    }
    if (best) found_.push_back(std::move(*best));
  }

  void add_dots(Tiling t, int dim) {
    constexpr int kFewestLanes = 4;
    t.form = Form::Dots;
    t.vector_dim = dim;
    const auto widest =
        static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(lanes_, product_.sizes[dim])));
    if (widest < std::min(kFewestLanes, lanes_)) return;
    for (const int factor : {0, 1}) {
      if (product_.stride(factor, dim) != 1 && !copy(t, factor, dim)) return;
    }
    Tile& tile = t.tile;
    tile.lanes = widest;
    const int64_t most_columns =
        std::min<int64_t>({widest, product_.sizes[t.column_dim], kMostVectors});
    std::optional<Tiling> best;
    for (tile.columns = 1; tile.columns <= most_columns; tile.columns *= 2) {
      tile.width = tile.columns;
      const Work epilogue = epilogue_work(nest_, t.column_dim, tile.width);
      for (tile.rows = 1; tile.rows <= kMostRows / 2; ++tile.rows) consider(t, epilogue, best);
    }
    if (best) found_.push_back(std::move(*best));
  }

  void add_plain(int dim) {
    Tiling t{.form = Form::Plain, .vector_dim = dim};
    for (const int factor : {0, 1}) {
      if (pace(product_.factors[factor], dim) != 1 && !copy(t, factor, dim)) return;
    }
    const int64_t extent = product_.sizes[dim];
    const double vectors =
        1.0 * product_.points(product_.loops()) / extent * blocks_of(extent, lanes_);
    t.steps = vectors * depth_ * Work{.fmas = 1, .accesses = 2};
    t.edges = vectors * epilogue_work(nest_, dim, lanes_);
    found_.push_back(std::move(t));
  }

  const Nest& nest_;
  const Product& product_;
  std::array<Copying, 2> copying_;
  const ir::Target& target_;
  std::array<DimSet, 2> dims_;
  int bytes_, lanes_;
  int64_t depth_;
  std::array<Lie, 2> lie_{};
  std::vector<Tiling> found_;
};

}  // namespace

std::vector<Tiling> tilings(const Nest& nest, const Product& product,
                            const std::array<Copying, 2>& copying, const ir::Target& target) {
  return TilingSearch(nest, product, copying, target).run();
}

Work epilogue_work(const Nest& nest, int dim, int width) {
  Work work;
  for (const Occurrence& part : occurrences(exprs_of(nest.stores))) {
    if (!part.reduction && part.e->kind != ir::Expr::Kind::Reduce) {
      work += vector_work(part.e, dim, width);
    }
  }
  for (const Store& store : nest.stores) {
    work.accesses += store.position.stride(dim) == 1 ? 1 : access_instructions({}, width);
  }
  return work;
}

}  // namespace isoform::codegen
