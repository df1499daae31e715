#include "codegen/plan/contraction.h"

#include <algorithm>
#include <bit>

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using Form = Contraction::Form;

/// A shorter sum is over before a prefetched line arrives, or a test could skip it.
constexpr int64_t kLongSum = 32;
/// The stores are repeated for each row of a tile only up to this depth and these instructions.
/// Beside more, a loop over them costs nothing, and is quicker to compile.
constexpr int64_t kDeepestUnrolledSum = 128;
constexpr double kLongestUnrolledEpilogue = 8;
/// How much longer a sum takes in parts.
constexpr double kPartedSumCost = 1.15;

/// How the loops of a nest become those of a Contraction.
struct Arrangement {
  Form form = Form::Outer;
  Orientation orientation;
  Tile tile;
  double slots = 0;
  /// The old dimensions that each of batch, panel and row counts through. Among them, the column
  /// dimension stands for its blocks of `tile.columns`.
  std::array<ir::Ints, 3> members;
};

Arrangement arrange_outer(const Nest& nest, const Product& product, Orientation orientation,
                          const ir::Target& target) {
  const DimSet vectors = product.dims(orientation.vector_factor);
  const DimSet scalars = product.dims(1 - orientation.vector_factor);
  Arrangement result{.orientation = orientation};
  auto& [batch, panel, row] = result.members;
  batch = product.loops(vectors & scalars);
  panel = product.loops(vectors & ~scalars & ~dim_bit(orientation.column_dim));
  row = product.loops(~vectors);

  const int64_t columns = product.sizes[orientation.column_dim];
  TileProblem problem{product.type(), product.points(row), columns,
                      product.points(product.summed())};
  if (row.empty()) {
    // With nothing to reuse, the tile's rows are taken from the panels, or else from the batch.
    problem.rows_share_vectors = false;
    problem.columns = std::min(columns, kCacheLine / ir::byte_size(product.type()));
    problem.columns = choose_tile(problem, target).columns;
    const int64_t blocks = blocks_of(columns, problem.columns);
    if (blocks * product.points(panel) == 1 && product.guard.empty()) std::swap(batch, panel);
    problem.rows = blocks * product.points(panel);
    result.tile = choose_tile(problem, target);
    result.slots = result.tile.slots * product.points(batch);
    panel.push_back(orientation.column_dim);
    std::swap(panel, row);
  } else {
    result.tile = choose_tile(problem, target);
    result.slots = result.tile.slots * product.points(batch) * product.points(panel);
    panel.push_back(orientation.column_dim);
  }
  result.slots += scatter_slots(nest, product, orientation.column_dim);
  return result;
}

Arrangement arrange_dots(const Nest& nest, const Product& product, Orientation orientation,
                         const ir::Target& target) {
  const int lanes = target.vector_bytes / ir::byte_size(product.type());
  Arrangement result{.form = Form::Dots, .orientation = orientation};
  auto& [batch, panel, row] = result.members;
  const DimSet shared = product.dims(0) & product.dims(1);
  const DimSet own = product.dims(orientation.vector_factor);
  batch = product.loops(shared);
  panel = product.loops(own & ~shared & ~dim_bit(orientation.column_dim));
  panel.push_back(orientation.column_dim);
  row = product.loops(~own);

  const int64_t rows = product.points(row);
  const auto columns = static_cast<uint64_t>(product.sizes[orientation.column_dim]);
  Tile& tile = result.tile;
  tile.columns = tile.width = std::min(
      {rows == 1 ? 8 : 4, lanes, static_cast<int>(std::bit_floor(std::min<uint64_t>(columns, 8)))});
  tile.rows = static_cast<int>(std::min<int64_t>(rows, rows == 4 ? 2 : 3));
  const int sums = tile.rows * tile.columns;
  const double step = std::max({sums, tile.rows + tile.columns, 8}) + 1;
  const int64_t depth = product.points(product.summed());
  const double tiles = 1.0 * product.points(batch) * product.points(panel) / columns *
                       blocks_of(columns, tile.columns) * blocks_of(rows, tile.rows);
  result.slots = tiles * (blocks_of(depth, lanes) * step + 20 + 5 * sums) +
                 scatter_slots(nest, product, orientation.column_dim);
  return result;
}

std::optional<Arrangement> cheapest_arrangement(const Nest& nest, const Product& product,
                                                const ir::Target& target) {
  if (!product.even_read(0) || !product.even_read(1)) return std::nullopt;
  std::vector<Arrangement> options;
  for (const Orientation orientation : orientations(product)) {
    if (product.stride(orientation.vector_factor, orientation.column_dim) == 1) {
      options.push_back(arrange_outer(nest, product, orientation, target));
    }
    if (contiguous_summed_dim(product, target)) {
      options.push_back(arrange_dots(nest, product, orientation, target));
    }
  }
  if (options.empty()) return std::nullopt;
  return *std::ranges::min_element(options, {}, &Arrangement::slots);
}

/// The nest's new shape, and each old dimension in terms of the new ones.
std::pair<ir::Ints, ir::Affines> regroup(const Product& product, const Arrangement& arrangement) {
  const int column_dim = arrangement.orientation.column_dim;
  const int64_t extent = product.sizes[column_dim];
  const int columns = arrangement.tile.columns;
  ir::Ints sizes = product.sizes;
  sizes[column_dim] = blocks_of(extent, columns);

  ir::Ints shape;
  ir::Affines dims = ir::dims(product.first_loop);
  dims.resize(product.first_summed, 0);
  for (const ir::Ints& members : arrangement.members) {
    const ir::Ints extents = ir::pick(sizes, members);
    const Affine counter = Affine::dim(product.first_loop + static_cast<int>(shape.size()));
    const ir::Affines index = ir::delinearize(counter, ir::to_affines(extents));
    for (size_t k = 0; k < members.size(); ++k) dims[members[k]] = index[k];
    shape.push_back(ir::product(extents));
  }
  shape.push_back(columns);
  dims[column_dim] = block_start(dims[column_dim], columns, extent) +
                     Affine::dim(product.first_loop + Contraction::kColumn);
  return {shape, dims};
}

/// Loops that both factors walk without a gap between them become one.
std::vector<Contraction::SummedLoop> summed_loops(const Product& product, const ir::Ints& order,
                                                  int b, int first_dim) {
  std::vector<Contraction::SummedLoop> loops;
  for (const int64_t dim : order) {
    Contraction::SummedLoop loop{first_dim + static_cast<int>(dim) - product.first_summed,
                                 product.sizes[dim],
                                 {*product.stride(1 - b, dim), *product.stride(b, dim)}};
    if (loops.size() > product.summed(dims_of(product.guard)).size() &&
        loops.back().strides[0] == loop.size * loop.strides[0] &&
        loops.back().strides[1] == loop.size * loop.strides[1]) {
      loop.size *= loops.back().size;
      loops.pop_back();
    }
    loops.push_back(loop);
  }
  return loops;
}

/// The predicate of a Select that guards every use of the sum, or its negation.
Expr condition_for_use(const Nest& nest, const Expr& sum) {
  const auto uses_sum = [&](std::span<const Expr> roots) {
    return std::ranges::count(subexprs(roots), sum) > 0;
  };
  for (const Expr& e : subexprs(nest)) {
    if (e->kind != Expr::Kind::Apply || e->op != ir::ScalarOp::Select) continue;
    const Expr& predicate = e->args[0];
    if (uses_sum({&predicate, 1}) || !uses_sum(e->args)) continue;
    for (const int side : {1, 2}) {
      if (uses_sum(exprs_of(replaced(nest, e, e->args[3 - side]).stores))) continue;
      return side == 1 ? predicate : Expr::apply(ir::ScalarOp::Not, {predicate});
    }
  }
  return {};
}

/// The instructions around the sum, for one vector of results.
double epilogue_instructions(const Nest& nest, const Expr& sum) {
  const Nest epilogue = replaced(nest, sum, sum->args[0]);
  double count = 0;
  for (const Expr& e : subexprs(epilogue)) {
    if (e->kind == Expr::Kind::Apply) count += instructions(e->op, e->args.back()->type);
    if (e->kind == Expr::Kind::Read || e->kind == Expr::Kind::If) ++count;
  }
  return count + static_cast<double>(nest.stores.size());
}

/// The size, at most `most`, that cuts `count` into nearly equal blocks, a multiple of `shares`.
int64_t evenly(int64_t count, int64_t most, int shares) {
  const int64_t blocks = blocks_of(count, std::max<int64_t>(most, 1));
  return blocks_of(count, blocks_of(blocks, shares) * shares);
}

/// Takes the sum in parts of about `steps` terms.
void part_sum(Contraction& c, int64_t steps) {
  c.parted_loop = static_cast<int>(c.summed.size()) - 1;
  for (; c.parted_loop > 0 && c.summed[c.parted_loop].size <= steps; --c.parted_loop) {
    steps /= c.summed[c.parted_loop].size;
  }
  c.part_size = evenly(c.summed[c.parted_loop].size, steps, 1);
}

/// Decides how b passes through the caches.
void choose_blocks(Contraction& c, const ir::Ints& shape, const Kernel& kernel,
                   const ir::Target& target) {
  const Parameter& b = kernel.parameters[c.factors[1].source];
  const int64_t bytes = ir::byte_size(b.element);
  const int64_t panels = shape[Contraction::kPanel];
  const int64_t rows = shape[Contraction::kRow];
  const int64_t tiles = blocks_of(rows, c.tile.rows);
  const int64_t panel_bytes = c.depth() * c.tile.columns * bytes;
  const int64_t step = std::abs(c.summed.back().strides[1]);
  const int shares = kernel.grid.empty() ? target.threads : 1;
  const bool rows_share_b =
      !c.factors[1].position.uses_dim(static_cast<int>(kernel.grid.size()) + Contraction::kRow);

  // What a tile's walk takes of the cache. A stride leaves out some of its sets, up to a point.
  const auto footprint = [&](int factor, int64_t least) {
    const int64_t stride = std::abs(c.summed.back().strides[factor]) * bytes;
    return c.depth() * std::max(least * bytes, std::min(stride, kCloseBytes));
  };
  const bool may_part = c.form == Form::Outer && c.guard.empty();
  const bool is_far = step * bytes > kCloseBytes && step > c.tile.columns;
  if (may_part && is_far && panel_bytes > target.l1_bytes / 4 &&
      (!rows_share_b || rows <= kMaxStreamedRows)) {
    part_sum(c, rows_share_b ? 16 : 8);  // So that b is read along its rows.
  } else if (may_part && rows_share_b && tiles * panels > 1 &&
             footprint(0, c.tile.rows) + footprint(1, c.tile.columns) > target.l2_bytes) {
    part_sum(c, std::min(target.l2_bytes / 4 / kCloseBytes, kTileChain));
  }
  if (c.part_size == 0) {
    // The second level holds this block and the next, and what passes through meanwhile.
    const int64_t most = is_far ? 1 : target.l2_bytes / 4 / panel_bytes;
    c.block_panels = evenly(panels, most, most < panels ? shares : 1);
    return;
  }
  constexpr int64_t kWaitingBytes = 32 << 10;  // They are on the stack.
  constexpr int64_t kMostGroupRows = 96;
  const int64_t room = kWaitingBytes / (c.tile.rows * c.tile.vectors() * target.vector_bytes);
  // Threads divide the panels if there are enough, so that each reads its own part of b.
  const bool shares_panels = panels >= 2 * shares;
  c.group_tiles = evenly(tiles, rows_share_b ? std::min(room, kMostGroupRows / c.tile.rows) : room,
                         shares_panels ? 1 : shares);
  c.block_panels = evenly(panels, room / c.group_tiles, shares_panels ? shares : 1);
}

std::optional<SumBlocks> blocks_of_sum(const Contraction& c, const ir::Target& target) {
  ir::Ints rounds;
  for (const Contraction::SummedLoop& loop : c.summed) rounds.push_back(loop.size);
  if (c.form == Form::Dots) rounds.back() /= target.vector_bytes / ir::byte_size(c.sum->type);
  const std::optional<SumBlocks> blocks = sum_blocks(c.sum->type, rounds, kTileChain);
  if (!blocks || c.part_size == 0) return blocks;
  const int64_t parts = ir::product(c.part_counts());
  return sum_blocks(c.sum->type, {parts}, std::max<int64_t>(kTileChain * parts / c.depth(), 1));
}

/// Decides what is fetched ahead of its use, from among the arrays too large for the second level.
void choose_prefetches(Contraction& c, const Nest& nest, const Kernel& kernel,
                       const ir::Target& target) {
  if (c.form != Form::Outer) return;
  const int row_dim = static_cast<int>(kernel.grid.size()) + Contraction::kRow;
  const auto bytes = [&](int source) { return ir::byte_size(kernel.parameters[source].element); };
  const auto is_large = [&](int source) {
    return kernel.parameters[source].bytes() > target.l2_bytes / 2;
  };
  const auto& [a, b] = c.factors;
  if (c.part_size != 0) {
    if (is_large(b.source) && !b.position.uses_dim(row_dim) && c.summed.size() == 1) {
      c.prefetch_bytes[1] = c.summed[0].strides[1] * bytes(b.source);
    }
    return;
  }
  const int64_t tiles = blocks_of(nest.shape[Contraction::kRow], c.tile.rows);
  const int64_t depth = c.depth();
  if (is_large(a.source) && c.summed.size() == 1 && c.summed[0].strides[0] == 1 &&
      a.position.stride(row_dim) == depth) {
    c.prefetch_bytes[0] = blocks_of(c.tile.rows * bytes(a.source), c.block_panels);
  }
  // With many rows, the first tile's wait for memory does not matter.
  constexpr int64_t kMaxPrefetchingTiles = 48;
  if (is_large(b.source) && c.summed.back().strides[1] == c.tile.columns &&
      !b.position.uses_dim(row_dim) && tiles <= kMaxPrefetchingTiles && kernel.grid.empty()) {
    c.prefetch_bytes[1] = blocks_of(c.tile.columns * bytes(b.source), tiles);
  }

  const auto consider = [&](int source, const Affine& position) {
    if (is_large(source) && position.uses_dim(row_dim) && position.stride(row_dim + 1) == 1 &&
        (dims_of(position) & dims_from(row_dim + 2)) == 0) {
      c.prefetched.push_back({source, position});
    }
  };
  if (depth < kLongSum) return;
  for (const Store& store : nest.stores) consider(store.target, store.position);
  for (const Expr& e : subexprs(nest)) {
    if (e->kind == Expr::Kind::Read) consider(e->source, e->index[0]);
  }
}

/// Fills in what `c` sums, for a nest whose old dimensions are `dims` and lie within `bounds`.
void describe_sum(Contraction& c, const Product& product, int vector_factor, ir::Affines dims,
                  const ir::Bounds& bounds, const ir::Target& target) {
  const int scalar_factor = 1 - vector_factor;
  dims.resize(product.rank(), 0);
  const auto first_access = [&](int factor) {
    const Expr read = product.even_read(factor);
    return Contraction::Access{read->source, ir::simplify(read->index[0].substitute(dims), bounds)};
  };
  c.factors = {first_access(scalar_factor), first_access(vector_factor)};

  ir::Ints order = summing_order(product, scalar_factor);
  if (c.form == Form::Dots) {
    const int64_t contiguous = *contiguous_summed_dim(product, target);
    std::ranges::stable_partition(order, [&](int64_t dim) { return dim != contiguous; });
  }
  c.summed = summed_loops(product, order, vector_factor, c.sum->first_dim);

  if (c.sum->args[1]->kind == Expr::Kind::If) c.guard = c.sum->args[1]->guard;
  c.guarded_loops = static_cast<int>(product.summed(dims_of(product.guard)).size());
  for (const ir::Constraint& constraint : product.guard) {
    c.tile.slots /= period_of(constraint).value_or(1);
  }
}

}  // namespace

int64_t Contraction::depth() const {
  int64_t terms = 1;
  for (const SummedLoop& loop : summed) terms *= loop.size;
  return terms;
}

ir::Ints Contraction::part_counts() const {
  ir::Ints counts;
  for (int level = 0; level <= parted_loop; ++level) counts.push_back(summed[level].size);
  counts.back() = part_size == 0 ? 1 : blocks_of(counts.back(), part_size);
  return counts;
}

bool schedule_contraction(Nest& nest, const Kernel& kernel, const ir::Target& target) {
  const std::optional<Product> product = find_product(nest, static_cast<int>(kernel.grid.size()));
  if (!product || plain_vector_dim(*product, {}, target)) return false;
  const std::optional<Arrangement> arrangement = cheapest_arrangement(nest, *product, target);
  if (!arrangement) return false;

  const ir::Bounds grid = bounds_of(kernel.grid);
  const auto [shape, dims] = regroup(*product, *arrangement);
  nest = reindex(nest, grid, shape, dims);

  Contraction c{.form = arrangement->form, .tile = arrangement->tile};
  c.tile.slots = arrangement->slots;
  const std::vector<Expr> parts = subexprs(nest);
  c.sum = *std::ranges::find_if(parts, is_sum_of_products);
  describe_sum(c, *product, arrangement->orientation.vector_factor, dims, bounds_of(grid, nest),
               target);
  choose_blocks(c, nest.shape, kernel, target);
  c.blocks = blocks_of_sum(c, target);
  choose_prefetches(c, nest, kernel, target);
  if (c.depth() >= kLongSum && c.part_size == 0) c.is_needed = condition_for_use(nest, c.sum);
  c.unrolls_stores = c.depth() <= kDeepestUnrolledSum &&
                     epilogue_instructions(nest, c.sum) <= kLongestUnrolledEpilogue;
  nest.contraction = std::make_shared<Contraction>(std::move(c));
  return true;
}

Work count_contraction(const Nest& nest) {
  const Contraction& c = *nest.contraction;
  const double vectors = 1.0 * ir::product(nest.shape) / c.tile.columns * c.tile.vectors();
  return {.operations = vectors * epilogue_instructions(nest, c.sum),
          .fmas = c.tile.slots * (c.part_size == 0 ? 1 : kPartedSumCost)};
}

}  // namespace isoform::codegen
