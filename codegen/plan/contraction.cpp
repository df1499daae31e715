#include "codegen/plan/contraction.h"

#include <algorithm>
#include <bit>

#include "codegen/plan/live.h"
#include "codegen/plan/walk.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using Form = Tiling::Form;

/// A shorter sum is over before a prefetched line arrives, or a test could skip it.
constexpr int64_t kLongSum = 32;
/// The stores are repeated for each row of a tile only up to this depth and these instructions.
/// Beside more, a loop over them costs nothing, and is quicker to compile.
constexpr int64_t kDeepestUnrolledSum = 128;
constexpr double kLongestUnrolledEpilogue = 8;
/// A second loop for the last few rows takes time to compile. Its stores must not be repeated.
constexpr int64_t kWorthShortTile = 2 * kDeepestUnrolledSum;

/// The nest's new shape, and each old dimension in terms of the new ones.
std::pair<ir::Ints, ir::Affines> regroup(const Product& product, const Tiling& tiling) {
  const int column_dim = tiling.column_dim;
  const int64_t extent = product.sizes[column_dim];
  const int columns = tiling.tile.columns;
  ir::Ints sizes = product.sizes;
  sizes[column_dim] = blocks_of(extent, columns);

  ir::Ints shape;
  ir::Affines dims = ir::dims(product.first_loop);
  dims.resize(product.first_summed, 0);
  for (const ir::Ints& members : tiling.members) {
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

std::array<Counter, 3> counters_of(const Nest& nest, const Product& product, const Tiling& tiling) {
  std::array<Counter, 3> counters;
  for (int k = 0; k < 3; ++k) {
    for (const int64_t dim : tiling.members[k]) {
      const int64_t size = product.sizes[dim],
                    step = dim == tiling.column_dim ? tiling.tile.columns : 1;
      const Affine limit = limit_of(nest.live, static_cast<int>(dim), size, product.first_loop);
      counters[k].bounds.push_back(blocks_of(size, step));
      counters[k].limits.push_back(blocks_before(limit, size, step));
    }
  }
  return counters;
}

/// Counters pass through a box, so a constraint on two loops is met only loosely.
bool has_exact_box(const Nest& nest, const Product& product) {
  return std::ranges::none_of(nest.live, [&](const ir::Constraint& c) {
    const DimSet loops = dims_of(c.value) & dims_from(product.first_loop);
    return std::popcount(loops) > 1 && (loops & product.exact) != 0;
  });
}

/// The summed dimensions, outermost first, so that a factor takes its shortest steps innermost.
ir::Ints summing_order(const Product& product, int factor) {
  ir::Ints order = product.summed();
  std::ranges::stable_sort(order, std::greater(), [&](int64_t dim) {
    return std::abs(product.stride(factor, dim).value_or(0));
  });
  return order;
}

/// Loops that both factors walk without a gap between them become one.
std::vector<Contraction::SummedLoop> summed_loops(const Product& product, const Tiling& tiling) {
  ir::Ints order = summing_order(product, 1 - tiling.b);
  std::erase(order, tiling.term_dim);
  std::ranges::stable_partition(order, [&](int64_t dim) { return dim != tiling.vector_dim; });
  if (product.has_blocks())
    std::ranges::stable_partition(order, [&](int64_t dim) { return dim == product.first_summed; });
  std::vector<Contraction::SummedLoop> loops;
  for (const int64_t dim : order) {
    Contraction::SummedLoop loop{
        product.sizes[dim], {*product.stride(1 - tiling.b, dim), *product.stride(tiling.b, dim)}};
    const int position = static_cast<int>(dim) - product.first_summed;
    if (const Affine size = product.terms()[position]; size.is_open()) loop.limit = size;
    if ((product.named & dim_bit(static_cast<int>(dim))) != 0) loop.named = position;
    if (!loops.empty() && !loop.limit && !loops.back().limit && !loop.named &&
        !loops.back().named && loops.back().strides[0] == loop.size * loop.strides[0] &&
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

std::optional<SumBlocks> blocks_of_sum(const Contraction& c) {
  ir::Ints rounds;
  for (const Contraction::SummedLoop& loop : c.summed) rounds.push_back(loop.size);
  if (c.has_blocks()) rounds.resize(1);
  if (c.tiling.form == Form::Inner) rounds.back() /= c.tiling.tile.lanes;
  const std::optional<SumBlocks> blocks = sum_blocks(c.sum->type, rounds, kTileChain);
  const int64_t parts = c.walk.parts();
  if (!blocks || parts == 1) return blocks;
  return sum_blocks(c.sum->type, {parts},
                    std::max<int64_t>(kTileChain * parts / ir::product(rounds), 1));
}

/// The rows of distant arrays that a tile's stores will touch.
std::vector<Contraction::Access> stores_ahead(const Nest& nest, const Kernel& kernel,
                                              const ir::Target& target) {
  const int row_dim = static_cast<int>(kernel.grid.size()) + Contraction::kRow;
  std::vector<Contraction::Access> accesses;
  const auto consider = [&](int source, const Affine& position) {
    if (is_distant(kernel.parameters[source], target) && position.uses_dim(row_dim) &&
        position.stride(row_dim + 1) == 1 && (dims_of(position) & dims_from(row_dim + 2)) == 0) {
      accesses.push_back({source, position});
    }
  };
  for (const Store& store : nest.stores) consider(store.target, store.position);
  for (const Expr& e : subexprs(nest)) {
    if (e->kind == Expr::Kind::Read) consider(e->source, e->index[0]);
  }
  return accesses;
}

}  // namespace

int64_t Contraction::depth() const {
  int64_t terms = 1;
  for (const SummedLoop& loop : summed)
    terms *= loop.limit ? ir::typical_sizes({*loop.limit})[0] : loop.size;
  return terms;
}

bool schedule_contraction(Nest& nest, const Kernel& kernel, const ir::Target& target) {
  std::optional<Product> product = find_product(nest, static_cast<int>(kernel.grid.size()));
  if (!product) return false;
  product->exact = exact_dims(nest, kernel);
  if (!has_exact_box(nest, *product)) return false;
  const std::vector<Tiling> options = tilings(nest, *product, target);
  if (options.empty() || options[0].form == Form::Plain) return false;

  Contraction c{.tiling = options[0],
                .counters = counters_of(nest, *product, options[0]),
                .typical_points = static_cast<double>(product->points(product->loops())),
                .summed = summed_loops(*product, options[0])};
  const ir::Bounds grid = bounds_of(kernel.grid);
  auto [shape, dims] = regroup(*product, c.tiling);
  nest.live = at_start(nest.live, product->first_loop);
  nest = reindex(nest, grid, shape, dims);
  std::vector<Expr> sums = subexprs(nest);
  std::erase_if(sums, std::not_fn(is_sum_of_products));
  c.products = sums.front();
  c.sum = sums.back();
  dims.resize(product->rank(), 0);
  for (const int k : {0, 1}) {
    const Expr read = product->even_read(k == 1 ? c.tiling.b : 1 - c.tiling.b);
    c.factors[k] = {read->source,
                    ir::simplify(read->index[0].substitute(dims), bounds_of(grid, nest))};
  }
  plan_walk(c, nest.shape, kernel, target);
  c.blocks = blocks_of_sum(c);
  if (c.depth() >= kLongSum && c.walk.parts() == 1) {
    c.is_needed = condition_for_use(nest, c.sum);
    if (c.tiling.form == Form::Outer) c.prefetched = stores_ahead(nest, kernel, target);
  }
  c.unrolls_stores =
      c.depth() <= kDeepestUnrolledSum && c.walk.parts() == 1 &&
      epilogue_work(nest, c.sum->first_dim - 1, c.tiling.tile.width).instructions() <=
          kLongestUnrolledEpilogue;
  if (c.counters[Contraction::kRow].is_open() && c.depth() >= kWorthShortTile && !c.has_blocks())
    c.short_rows = c.tiling.tile.rows / 2;
  nest.reason = options.size() == 1
                    ? Reason{"is the only tile that the operands' layout allows"}
                    : Reason{"is the cheapest of the tiles that the operands' layout allows",
                             options[1].seconds(target.rates) - c.tiling.seconds(target.rates)};
  nest.contraction = std::make_shared<Contraction>(std::move(c));
  return true;
}

}  // namespace isoform::codegen
