#pragma once

// A sum of products as the planner finds it in a nest, and the register tile that suits it.

#include <array>
#include <optional>

#include "codegen/plan/exprs.h"
#include "codegen/plan/plan.h"

namespace isoform::codegen {

struct Product {
  ir::Expr sum;  ///< The Reduce.
  std::array<ir::Expr, 2> factors;
  ir::Guard guard;  ///< Only the terms where it holds are summed.
  /// The sizes of the nest's loops and then of the summed ones, by dimension; 1 for the grid's.
  ir::Ints sizes;
  int first_loop = 0;
  int first_summed = 0;

  ElementType type() const { return sum->type; }
  int rank() const { return static_cast<int>(sizes.size()); }
  /// The dimensions from `first` up to `end` that are in `set` and have more than one point.
  ir::Ints among(DimSet set, int first, int end) const;
  ir::Ints loops(DimSet set = ~DimSet{0}) const { return among(set, first_loop, first_summed); }
  ir::Ints summed(DimSet set = ~DimSet{0}) const { return among(set, first_summed, rank()); }
  int64_t points(const ir::Ints& dims) const { return ir::product(ir::pick(sizes, dims)); }

  /// The factor's Read, perhaps converted, if it moves evenly along every summed dimension.
  ir::Expr even_read(int factor) const;
  /// How far an even_read moves along a dimension.
  std::optional<int64_t> stride(int factor, int64_t dim) const;
  /// The dimensions of a factor, and those of the guard: a whole tile takes a term or skips it.
  DimSet dims(int factor) const { return FreeDims()(factors[factor]) | dims_of(guard); }
};

/// Roughly how far a factor moves in memory along a dimension, whatever guards it.
int64_t pace(const ir::Expr& factor, int64_t dim);

/// The one sum of products that the nest computes at every point.
std::optional<Product> find_product(const Nest& nest, int grid_rank);

/// The Reduce, after changes to the factors or the guard.
ir::Expr rebuilt_sum(const Product& product);

/// A block of sums that stays in registers: `rows` by `columns`.
struct Tile {
  int rows = 1;
  int columns = 1;
  int width = 1;  ///< The lanes of a vector. A row's last vector may overlap the one before.
  /// To compute the whole result, in units of one multiply-add's turn in the pipeline.
  double slots = 0;

  int vectors() const { return static_cast<int>(blocks_of(columns, width)); }
  int vector_start(int vector) const { return std::min(vector * width, columns - width); }
};

struct TileProblem {
  ElementType type;
  int64_t rows, columns, depth;
  bool rows_share_vectors = true;  ///< Otherwise each row loads its own, as for one long row.
};

Tile choose_tile(const TileProblem& problem, const ir::Target& target);

/// A choice of the factor that is loaded as vectors, and of the loop along which they lie. The
/// other factor does not use that loop, and is broadcast.
struct Orientation {
  int vector_factor = 1;
  int column_dim = 0;
};

std::vector<Orientation> orientations(const Product& product);

/// If a factor has no long loop of its own to make a tile with, as in a depthwise convolution: a
/// loop along which both factors are contiguous, or are free to be made so. Plain loops serve that
/// best.
std::optional<int> plain_vector_dim(const Product& product, const std::array<bool, 2>& is_movable,
                                    const ir::Target& target);

/// The slots spent on what the nest reads and writes lane by lane, with vectors along `dim`.
double scatter_slots(const Nest& nest, const Product& product, int dim);

/// A summed dimension along which both factors are contiguous, and long enough for vectors.
std::optional<int> contiguous_summed_dim(const Product& product, const ir::Target& target);

/// The summed dimensions, outermost first, so that the guard is decided early, and the broadcast
/// factor takes its shortest steps in the innermost loop.
ir::Ints summing_order(const Product& product, int scalar_factor);

/// The period of a constraint `x mod period == c`.
std::optional<int64_t> period_of(const ir::Constraint& constraint);

/// Where block `index` of the given size starts, if the last is pulled back to end at `extent`.
ir::Affine block_start(const ir::Affine& index, int64_t size, int64_t extent);

/// The longest stride at which the caches and their prefetchers still serve a tile well.
inline constexpr int64_t kCloseBytes = 8 * kCacheLine;
/// With more rows than this, a factor is worth packing, and too often read to be streamed.
inline constexpr int64_t kMaxStreamedRows = 32;

}  // namespace isoform::codegen
