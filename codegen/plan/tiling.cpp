#include "codegen/plan/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_set>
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
/// Of an epilogue's instructions, those that wait for the one before.
constexpr double kChainedShare = 0.2;
/// Vectors that lie where they were given straddle cache lines.
constexpr double kStraddlingAccess = 1.5, kStraddlingBytes = 2;
/// What a line costs that no prefetcher brings, in bytes that one does.
constexpr double kFarLineBytes = 3 * kCacheLine;
/// Lines that are a multiple of this apart crowd each other out of the first level.
constexpr int64_t kAliasedBytes = 1024;

/// An integer multiplication and its addition, in multiply-adds.
constexpr double kIntegerProduct = 2;

/// All that it takes to make a vector of a factor, but for the load of its elements.
Work decoding_work(const ir::Expr& factor) {
  Work work;
  std::unordered_set<ir::Expr> from_memory;  // The rest is known in a loop that is written out.
  for (const ir::Expr& e : subexprs({&factor, 1})) {
    if (e->kind != ir::Expr::Kind::Read &&
        std::ranges::none_of(e->args, [&](const ir::Expr& x) { return from_memory.contains(x); }))
      continue;
    from_memory.insert(e);
    work += vector_work(e, kNoDim, 1);
  }
  --work.accesses;
  return work;
}

/// For one vector of results along `dim`: to scale the sums of a block, and add them to the others.
Work block_work(const Product& product, int dim, int width) {
  const ir::Expr term = rewritten(product.sum->args[1], [&](const ir::Expr& e) {
    return e == product.products ? e->args[0] : e;
  });
  Work work;
  for (const ir::Expr& e : subexprs({&term, 1})) work += vector_work(e, dim, width);
  return work;
}

/// An open count leaves half of the last block empty, on average.
double expected_blocks(double count, int size, bool is_open) {
  return is_open ? std::max((count + (size - 1) / 2.0) / size, 1.0) : std::ceil(count / size);
}

class TilingSearch {
 public:
  TilingSearch(const Nest& nest, const Product& product, const ir::Target& target)
      : nest_(nest),
        product_(product),
        target_(target),
        dims_{product.dims(0), product.dims(1)},
        lanes_(target.lanes(product.type())),
        depth_(product.points(product.summed())) {
    const int64_t batch = product.points(product.loops(dims_[0] & dims_[1]));
    for (const int k : {0, 1}) {
      const ir::Expr read = product.even_read(k);
      if (!read) continue;
      const int bytes = ir::byte_size(read->type);
      lie_[k] = {read,
                 bytes,
                 product.elements(k) / batch * bytes <= target.l1_bytes / 2,
                 bytes * least_step(k, product.summed(FreeDims()(read))),
                 bytes * least_step(k, product.loops(~dims_[1 - k])),
                 decoding_work(product.factors[k]),
                 decoding_work(unwidened(product.factors[k]))};
    }
  }

  std::vector<Tiling> run() && {
    for (const int b : {1, 0}) {
      if (!lie_[0].read || !lie_[1].read) break;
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
    ir::Expr read;
    int bytes;             ///< Of an element.
    bool is_at_hand;       ///< What one point of the batch reads of it stays in the first level.
    int64_t term_step;     ///< In bytes, along the summed loops.
    int64_t own_step;      ///< Along the loops that the other factor does not use.
    Work decoding;         ///< Of one vector.
    Work narrow_decoding;  ///< Likewise, for an instruction that widens it.
  };

  /// The shortest step that the factor takes along some dimensions.
  int64_t least_step(int factor, const ir::Ints& dims) const {
    int64_t least = std::numeric_limits<int32_t>::max();
    for (const int64_t dim : dims) {
      least = std::min(least, std::abs(product_.stride(factor, dim).value_or(least)));
    }
    return least;
  }

  bool has_far_vectors(int b) const {
    return !lie_[b].is_at_hand && lie_[b].term_step > kCloseBytes;
  }

  /// What a step of the sum must wait for of a.
  double far_row_bytes(const Tiling& t) const {
    const Lie& a = lie_[1 - t.b];
    const int rows = t.tile.rows;
    if (a.is_at_hand) return 0;
    if (t.form == Form::Inner) {
      const bool stays = rows * depth_ * a.bytes <= target_.l1_bytes / 2;
      return stays ? 0 : kStraddlingBytes * rows * t.tile.lanes * a.bytes;
    }
    if (a.term_step < kCacheLine) return 0;
    return kFarLineBytes * (a.own_step >= kCacheLine ? rows : a.term_step > kCloseBytes ? 1 : 0);
  }

  bool is_open(int64_t dim) const { return (product_.open & dim_bit(static_cast<int>(dim))) != 0; }

  void add_tiled(int b, int column_dim) {
    if ((product_.exact & dim_bit(column_dim)) != 0) return;  // A tile has all of its columns.
    const DimSet others = dims_[b] & ~dims_[1 - b] & ~dim_bit(column_dim);
    const Tiling base{
        .b = b,
        .column_dim = column_dim,
        .vector_dim = column_dim,
        .members = {product_.loops(dims_[0] & dims_[1]),
                    ir::join(product_.loops(others), {column_dim}), product_.loops(~dims_[b])}};
    if (product_.stride(b, column_dim) == 1) {
      add_outer(base);
      Tiling parted = base;
      parted.part_terms = base.members[2].empty() ? 8 : 16;
      if (product_.summed(product_.open | product_.named).empty() && has_far_vectors(b) &&
          depth_ > 2 * parted.part_terms)
        add_outer(parted);
    }
    for (const int64_t dim : product_.summed(~product_.named)) {
      if (product_.stride(0, dim) != 1 || product_.stride(1, dim) != 1 || is_open(dim)) continue;
      if (product_.named == 0) add_inner(base, static_cast<int>(dim));
      add_several_terms(base, static_cast<int>(dim));
    }
  }

  const ir::DotInstruction* instruction_for(int64_t terms) const {
    const auto a = dot_operand(product_.factors[0]), b = dot_operand(product_.factors[1]);
    const bool are_plain =
        ir::is_integer(product_.type()) && ir::bit_width(product_.type()) == 32 && a && b;
    return are_plain ? target_.dot_for(*a, *b, terms) : nullptr;
  }

  void add_several_terms(Tiling t, int dim) {
    const int64_t terms = product_.sizes[dim];
    if (product_.stride(t.b, t.column_dim) != terms || terms == depth_ || !instruction_for(terms))
      return;
    t.term_dim = dim;
    t.tile.terms = static_cast<int>(terms);
    add_outer(t);
  }

  /// What a tile's loads of b cost in one step. The kernel's traffic has the first pass over it.
  Work vector_loads(const Tiling& t, double count, double share_read_again) const {
    const Lie& b = lie_[t.b];
    const double bytes = count * t.tile.lanes * t.tile.terms * b.bytes;
    const double again = b.is_at_hand ? 0 : share_read_again;
    if (t.form == Form::Outer && (t.tile.terms > 1 || b.term_step == t.tile.columns * b.bytes)) {
      return {.accesses = count, .l2_bytes = again * bytes};
    }
    const bool is_far = t.form == Form::Outer && t.part_terms == 0 && has_far_vectors(t.b);
    // Windows overlap, so most of what a step reads is in the first level already.
    const double fresh =
        t.form == Form::Outer ? std::min(1.0, 1.0 * b.term_step / b.bytes / t.tile.columns) : 1;
    return {.accesses = kStraddlingAccess * count,
            .l2_bytes = is_far ? std::ceil(bytes / kCacheLine) * kFarLineBytes
                               : again * fresh * kStraddlingBytes * bytes};
  }

  /// In one step, for so many loads of a and of b.
  Work arithmetic(const Tiling& t, int sums, std::array<double, 2> loads) const {
    if (t.b == 0) std::swap(loads[0], loads[1]);
    const ir::DotInstruction* dot = t.tile.terms > 1 ? instruction_for(t.tile.terms) : nullptr;
    Work work{.fmas = sums * (dot                             ? dot->cost
                              : ir::is_float(product_.type()) ? 1
                                                              : kIntegerProduct)};
    for (const int k : {0, 1}) {
      // A scalar that is narrower than a lane takes a shuffle to fill a vector.
      const bool is_spread = k != t.b && t.form == Form::Outer &&
                             lie_[k].bytes * t.tile.terms < ir::byte_size(product_.type());
      const Work each =
          dot ? lie_[k].narrow_decoding +
                    Work{.operations = lie_[k].bytes < ir::byte_size(dot->a) ? 1.0 : 0}
              : lie_[k].decoding;
      work += loads[k] * (each + Work{.operations = is_spread ? 1.0 : 0});
    }
    // Its two multiplications leave another unit idle, which decodes meanwhile.
    if (dot && dot->saturates) work.operations = std::max(work.operations - sums / 2.0, 0.0);
    return work;
  }

  /// Prices the tiling as its tile now is, and keeps it if it is the best so far.
  void consider(Tiling& t, const Work& epilogue, std::optional<Tiling>& best) const {
    const Tile& tile = t.tile;
    const auto count = [&](const ir::Ints& members) {
      double all = 1;
      for (const int64_t dim : members) {
        all *= expected_blocks(product_.typical[dim], dim == t.column_dim ? tile.columns : 1,
                               is_open(dim));
      }
      return all;
    };
    const double rows = count(t.members[2]);
    const double row_tiles = expected_blocks(
        rows, tile.rows,
        std::ranges::any_of(t.members[2], [&](int64_t dim) { return is_open(dim); }));
    const bool is_inner = t.form == Form::Inner,
               rows_share_b = !ir::contains(t.members[2], t.column_dim);
    const int across = is_inner ? tile.columns : tile.vectors(), sums = tile.rows * across;
    // Fields of bits are decoded in turns, and the vectors that hold them wait meanwhile.
    const int waiting = !product_.decodes_in_turns() ? 0 : rows_share_b ? across : sums;
    const int held = waiting + (rows_share_b ? std::min(tile.rows, across) : 1);
    const bool fuses = target_.has_fma && ir::is_float(product_.type());
    if (tile.rows > rows || sums + held + (fuses ? 1 : 2) > target_.vector_registers) return;

    const double b_loads = rows_share_b ? across : sums,
                 a_loads = is_inner || rows_share_b ? tile.rows : 1;
    Work step = vector_loads(t, b_loads, rows_share_b ? 1 - 1.0 / row_tiles : 0) +
                arithmetic(t, sums, {a_loads, b_loads});
    step += {.accesses = (is_inner ? kStraddlingAccess : 1) * a_loads,
             .waits = 1,
             .l2_bytes = far_row_bytes(t)};
    const int64_t length = is_inner ? product_.sizes[t.vector_dim] : 1;
    const double steps =
        1.0 * depth_ / tile.terms / length * blocks_of(length, is_inner ? tile.lanes : 1);
    const double parts = t.part_terms == 0 ? 1 : blocks_of(depth_, t.part_terms);
    const double tiles = 1.0 * count(t.members[0]) * count(t.members[1]) * row_tiles;
    t.steps = tiles * steps * step;
    if (product_.has_blocks()) {
      const bool spills = 2 * sums + held + 2 > target_.vector_registers;
      t.steps += tiles * product_.sizes[product_.first_summed] * sums *
                 (block_work_ + Work{.accesses = spills ? 2.0 : 0});
    }
    t.edges =
        tiles * (tile.rows * tile.vectors() * epilogue +
                 Work{.operations = parts * kTileInstructions +
                                    sums * (is_inner ? kFoldedSumInstructions : kSumInstructions),
                      .accesses = 2 * (parts - 1) * sums});
    // The vectors of a row go through the epilogue side by side, and a lone one waits for itself.
    if (tile.vectors() == 1)
      t.edges.waits += tiles * tile.rows * kChainedShare * epilogue.operations;
    if (!best || t.seconds(target_.rates) < best->seconds(target_.rates)) best = t;
  }

  void add_outer(Tiling t) {
    const int64_t extent = product_.sizes[t.column_dim];
    auto& [batch, panel, row] = t.members;
    const bool is_one_row = row.empty();
    // With nothing to reuse, a tile takes several narrow panels, which memory serves faster than
    // one wide one; or else several points of the batch.
    const bool is_wide = extent > kMostVectors / 2 * lanes_;
    const int64_t line = std::min<int64_t>(kCacheLine / lie_[t.b].bytes, kMostVectors / 2 * lanes_);
    const int64_t most_columns = is_one_row && is_wide ? line : extent;
    if (is_one_row) {
      const bool is_one_panel = ir::product(ir::pick(product_.sizes, panel)) == most_columns;
      row = is_one_panel ? ir::join(std::exchange(batch, {}), panel) : panel;
      panel.clear();
    }
    Tile& tile = t.tile;
    tile.lanes = tile.width =
        static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(lanes_, most_columns)));
    const Work epilogue = epilogue_work(nest_, t.column_dim, tile.width);
    if (product_.has_blocks()) block_work_ = block_work(product_, t.column_dim, tile.width);
    const int most_vectors = std::min<int64_t>(blocks_of(most_columns, tile.width), kMostVectors);
    std::optional<Tiling> best;
    // Only whole panels are fetched ahead, and a call with few of the open rows would wait for
    // them.
    const Lie& b = lie_[t.b];
    const bool streams_panels = !b.is_at_hand && b.term_step == extent * b.bytes &&
                                extent <= kMostVectors / 2 * lanes_ &&
                                std::ranges::any_of(row, [&](int64_t dim) { return is_open(dim); });
    for (int vectors = is_one_row || streams_panels ? most_vectors : 1; vectors <= most_vectors;
         ++vectors) {
      tile.columns = static_cast<int>(std::min<int64_t>(vectors * tile.width, most_columns));
      for (tile.rows = 1; tile.rows <= kMostRows; ++tile.rows) consider(t, epilogue, best);
    }
    if (best) found_.push_back(std::move(*best));
  }

  void add_inner(Tiling t, int dim) {
    constexpr int kFewestLanes = 4;
    t.form = Form::Inner;
    t.vector_dim = dim;
    const auto widest =
        static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(lanes_, product_.sizes[dim])));
    if (widest < std::min(kFewestLanes, lanes_)) return;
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
    if (pace(product_.factors[0], dim) != 1 || pace(product_.factors[1], dim) != 1) return;
    const int64_t extent = product_.typical[dim];
    const double vectors =
        1.0 * product_.points(product_.loops()) / extent * blocks_of(extent, lanes_);
    t.steps = vectors * depth_ * Work{.fmas = 1, .accesses = 2};
    t.edges = vectors * epilogue_work(nest_, dim, lanes_);
    found_.push_back(std::move(t));
  }

  const Nest& nest_;
  const Product& product_;
  const ir::Target& target_;
  std::array<DimSet, 2> dims_;
  int lanes_;
  int64_t depth_;
  std::array<Lie, 2> lie_{};
  Work block_work_;  ///< For the tiling that is being considered.
  std::vector<Tiling> found_;
};

}  // namespace

std::vector<Tiling> tilings(const Nest& nest, const Product& product, const ir::Target& target) {
  return TilingSearch(nest, product, target).run();
}

Work epilogue_work(const Nest& nest, int dim, int width) {
  Work work;
  for (const Occurrence& part : occurrences(exprs_of(nest.stores))) {
    if (!part.reduction && part.e->kind != ir::Expr::Kind::Reduce) {
      work += vector_work(part.e, dim, width);
    }
  }
  for (const Store& store : nest.stores) {
    const std::optional<int64_t> stride = store.position.stride(dim);
    work.accesses += stride == 1 ? 1 : access_instructions({}, width);
    if (stride && *stride * ir::byte_size(store.value->type) % kAliasedBytes == 0)
      work.l2_bytes += width * kFarLineBytes;
  }
  return work;
}

}  // namespace isoform::codegen
