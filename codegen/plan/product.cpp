#include "codegen/plan/product.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

namespace isoform::codegen {

using ir::Affine;
using ir::Expr;

namespace {

/// The coefficient of a dimension in the first sum that holds it, which may be inside a division.
int64_t first_coefficient(const Affine& e, int dim) {
  for (const ir::AffineTerm& term : e.terms()) {
    if ((term.atom->dims & dim_bit(dim)) == 0) continue;
    if (term.atom->kind == ir::AffineAtom::Kind::Dim) return term.coefficient;
    return term.coefficient * first_coefficient(term.atom->lhs, dim);
  }
  return 0;
}

/// A step of the sum waits for the slowest of its multiply-adds, its loads and the second level.
double slots_of_one_tile(const TileProblem& problem, int rows, int vectors,
                         const ir::Target& target) {
  constexpr double kSlotsInFlight = 8;  // Two multiply-adds start in a cycle, and take four.
  constexpr double kVectorFromL2 = 3;
  constexpr double kUnhiddenPart = 0.05;  // Of the loads, even where they are not the slowest.
  constexpr int kAmpleSums = 10;          // With fewer, any delay leaves a slot empty.
  constexpr double kStall = 0.5;
  constexpr double kTileStart = 20, kSumFinish = 3;

  const int sums = rows * vectors;
  const int vector_loads = problem.rows_share_vectors ? vectors : sums;
  const double loads = vector_loads + (problem.rows_share_vectors ? rows : 1);
  const bool stays_in_l1 =
      problem.depth * problem.columns * ir::byte_size(problem.type) <= target.l1_bytes / 2;
  const double transfer = stays_in_l1 ? 0 : vector_loads * kVectorFromL2;
  const double step = std::max<double>({1.0 * sums, loads, transfer, kSlotsInFlight}) +
                      kUnhiddenPart * (loads + transfer) + (sums < kAmpleSums ? kStall : 0);
  return problem.depth * step + (kTileStart + kSumFinish * sums);
}

}  // namespace

int64_t pace(const Expr& factor, int64_t dim) {
  for (const Expr& e : subexprs({&factor, 1})) {
    if (e->kind == Expr::Kind::Read && e->index[0].uses_dim(static_cast<int>(dim))) {
      return first_coefficient(e->index[0], static_cast<int>(dim));
    }
  }
  return 0;
}

ir::Ints Product::among(DimSet set, int first, int end) const {
  ir::Ints found;
  for (int dim = first; dim < end; ++dim) {
    if ((set & dim_bit(dim)) != 0 && sizes[dim] > 1) found.push_back(dim);
  }
  return found;
}

Expr Product::even_read(int factor) const {
  Expr read = factors[factor];
  if (read->kind == Expr::Kind::Apply && read->op == ir::ScalarOp::Convert) read = read->args[0];
  if (read->kind != Expr::Kind::Read) return {};
  for (int dim = first_summed; dim < rank(); ++dim) {
    if (!read->index[0].stride(dim)) return {};
  }
  return read;
}

std::optional<int64_t> Product::stride(int factor, int64_t dim) const {
  const Expr read = even_read(factor);
  return read ? read->index[0].stride(static_cast<int>(dim)) : std::nullopt;
}

std::optional<Product> find_product(const Nest& nest, int grid_rank) {
  Product product{.first_loop = grid_rank,
                  .first_summed = grid_rank + static_cast<int>(nest.shape.size())};
  std::unordered_set<Expr> holders;  // The sum, and what is computed from it.
  for (const Expr& e : subexprs(nest)) {
    if (std::ranges::any_of(e->args, [&](const Expr& arg) { return holders.contains(arg); })) {
      // Under a guard or a binder, the sum's reads may be out of range at some points.
      if (e->kind != Expr::Kind::Apply) return std::nullopt;
      holders.insert(e);
    } else if (is_sum_of_products(e)) {
      if (product.sum) return std::nullopt;
      product.sum = e;
      holders.insert(e);
    }
    const auto is_read = [&](const Store& store) { return store.target == e->source; };
    // Tiles overlap, so a point may be computed twice.
    if (e->kind == Expr::Kind::Read && std::ranges::any_of(nest.stores, is_read)) return {};
  }
  if (!product.sum || product.sum->first_dim != product.first_summed) return std::nullopt;
  const Expr zero = Expr::constant({product.type(), 0});
  Expr term = product.sum->args[1];
  if (term->kind == Expr::Kind::If && term->args[1] == zero) {
    product.guard = term->guard;
    term = term->args[0];
  }
  if (term->kind != Expr::Kind::Apply || product.sum->args[0] != zero) return std::nullopt;
  product.factors = {term->args[0], term->args[1]};
  product.sizes =
      ir::join(ir::join(ir::Ints(grid_rank, 1), nest.shape), ir::to_ints(product.sum->index));
  constexpr int kAddedDims = 7;  // Packing and phases split loops.
  const bool fits_dim_sets = product.rank() + kAddedDims < kLastDimBit;
  if (!fits_dim_sets || ir::contains(product.sizes, 0) ||
      product.summed(~dims_of(product.guard)).empty() || product.type() == ElementType::I1) {
    return std::nullopt;
  }
  return product;
}

Expr rebuilt_sum(const Product& product) {
  ir::ExprNode sum = *product.sum;
  sum.args[1] = Expr::apply(ir::ScalarOp::Multiply, {product.factors[0], product.factors[1]});
  if (!product.guard.empty()) sum.args[1] = Expr::if_else(product.guard, sum.args[1], sum.args[0]);
  return Expr::of(std::move(sum));
}

Tile choose_tile(const TileProblem& problem, const ir::Target& target) {
  constexpr int kMaxRows = 8;  // Each needs an address register, and a way of the cache.
  constexpr int kMaxVectors = 8;
  const int64_t lanes =
      std::min<int64_t>(target.vector_bytes / ir::byte_size(problem.type), problem.columns);
  const int width = static_cast<int>(std::bit_floor(static_cast<uint64_t>(lanes)));
  const int64_t most_vectors = std::min<int64_t>(blocks_of(problem.columns, width), kMaxVectors);
  const int spare_registers = target.has_fma ? 1 : 2;

  Tile best;
  for (int vectors = 1; vectors <= most_vectors; ++vectors) {
    const int columns = static_cast<int>(std::min<int64_t>(vectors * width, problem.columns));
    for (int rows = 1; rows <= std::min<int64_t>(problem.rows, kMaxRows); ++rows) {
      const int held = problem.rows_share_vectors ? std::min(rows, vectors) : 1;
      if (rows * vectors + held + spare_registers > target.vector_registers) break;
      const double slots = 1.0 * blocks_of(problem.rows, rows) *
                           blocks_of(problem.columns, columns) *
                           slots_of_one_tile(problem, rows, vectors, target);
      if (best.slots == 0 || slots < best.slots) best = {rows, columns, width, slots};
    }
  }
  return best;
}

std::vector<Orientation> orientations(const Product& product) {
  std::vector<Orientation> found;
  for (const int factor : {1, 0}) {
    const ir::Ints own = product.loops(product.dims(factor) & ~product.dims(1 - factor));
    for (auto dim = own.rbegin(); dim != own.rend(); ++dim) {
      found.push_back({factor, static_cast<int>(*dim)});
    }
  }
  return found;
}

std::optional<int> plain_vector_dim(const Product& product, const std::array<bool, 2>& is_movable,
                                    const ir::Target& target) {
  const int lanes = target.vector_bytes / ir::byte_size(product.type());
  const auto is_contiguous = [&](int64_t dim) {
    return 2 * product.sizes[dim] >= lanes &&
           (is_movable[0] || pace(product.factors[0], dim) == 1) &&
           (is_movable[1] || pace(product.factors[1], dim) == 1);
  };
  const int64_t least_reuse = std::min(product.points(product.loops(~product.dims(0))),
                                       product.points(product.loops(~product.dims(1))));
  const ir::Ints shared = product.loops(product.dims(0) & product.dims(1));
  const auto found = std::ranges::find_if(shared, is_contiguous);
  if (least_reuse >= 4 || found == shared.end()) return std::nullopt;
  return static_cast<int>(*found);
}

double scatter_slots(const Nest& nest, const Product& product, int dim) {
  const auto is_scattered = [&](const ir::Affine& position) {
    const std::optional<int64_t> stride = position.stride(dim);
    return stride != 0 && stride != 1;
  };
  int64_t accesses = std::ranges::count_if(nest.stores, is_scattered, &Store::position);
  for (const Expr& e : subexprs(nest)) {
    const bool is_outside_sum = e->kind == Expr::Kind::Read &&
                                (dims_of(e->index[0]) & dims_from(product.first_summed)) == 0;
    if (is_outside_sum && is_scattered(e->index[0])) ++accesses;
  }
  return 2.5 * accesses * ir::product(nest.shape);
}

std::optional<int> contiguous_summed_dim(const Product& product, const ir::Target& target) {
  const int lanes = target.vector_bytes / ir::byte_size(product.type());
  for (const int64_t dim : product.summed(~dims_of(product.guard))) {
    if (product.stride(0, dim) == 1 && product.stride(1, dim) == 1 &&
        product.sizes[dim] >= 2 * lanes) {
      return static_cast<int>(dim);
    }
  }
  return std::nullopt;
}

ir::Ints summing_order(const Product& product, int scalar_factor) {
  ir::Ints order = product.summed();
  std::ranges::stable_sort(order, {}, [&](int64_t dim) {
    return std::pair((dims_of(product.guard) & dim_bit(static_cast<int>(dim))) == 0,
                     -std::abs(product.stride(scalar_factor, dim).value_or(0)));
  });
  return order;
}

std::optional<int64_t> period_of(const ir::Constraint& constraint) {
  const auto terms = constraint.value.terms();
  if (!constraint.is_equality || terms.size() != 1) return std::nullopt;
  const ir::AffineAtom& atom = *terms[0].atom;
  const auto is_dim = [](const ir::AffineTerm& term) {
    return term.atom->kind == ir::AffineAtom::Kind::Dim;
  };
  if (atom.kind != ir::AffineAtom::Kind::Mod || !std::ranges::all_of(atom.lhs.terms(), is_dim)) {
    return std::nullopt;
  }
  return atom.rhs.constant();
}

ir::Affine block_start(const ir::Affine& index, int64_t size, int64_t extent) {
  if (size == extent) return 0;
  return extent % size == 0 ? index * size : ir::min(index * size, extent - size);
}

}  // namespace isoform::codegen
