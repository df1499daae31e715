#pragma once

// A sum of products as the planner finds it in a nest.

#include <array>
#include <bit>
#include <optional>

#include "codegen/plan/exprs.h"
#include "codegen/plan/plan.h"
#include "ir/target.h"

namespace isoform::codegen {

struct Product {
  ir::Expr sum;  ///< The Reduce.
  /// The Reduce of the products: `sum` itself, unless that adds up blocks, each of which is scaled.
  ir::Expr products;
  std::array<ir::Expr, 2> factors;
  /// The sizes of the nest's loops and then of the summed ones, by dimension; 1 for the grid's.
  ir::Ints sizes;
  int first_loop = 0;
  int first_summed = 0;
  ir::Ints typical;  ///< The same at the sizes that work is priced at.
  DimSet open = 0;
  DimSet exact = 0;  ///< As exact_dims gives them, once the arrays are known.

  /// The summed dimensions that matter to more than where the factors are read.
  DimSet named = 0;

  ElementType type() const { return products->type; }
  bool decodes_in_turns() const { return std::popcount(named) > (has_blocks() ? 1 : 0); }
  bool has_blocks() const { return products != sum; }
  /// The size of each summed dimension.
  ir::Affines terms() const {
    return has_blocks() ? ir::join(sum->index, products->index) : sum->index;
  }
  int rank() const { return static_cast<int>(sizes.size()); }
  /// The dimensions from `first` up to `end` that are in `set` and have more than one point.
  ir::Ints among(DimSet set, int first, int end) const;
  ir::Ints loops(DimSet set = ~DimSet{0}) const { return among(set, first_loop, first_summed); }
  ir::Ints summed(DimSet set = ~DimSet{0}) const { return among(set, first_summed, rank()); }
  int64_t points(const ir::Ints& dims) const { return ir::product(ir::pick(typical, dims)); }

  /// The factor's decoded_read, if it moves evenly along every summed dimension.
  ir::Expr even_read(int factor) const;
  /// How far an even_read moves along a dimension.
  std::optional<int64_t> stride(int factor, int64_t dim) const;
  DimSet dims(int factor) const { return FreeDims()(factors[factor]); }
  int64_t elements(int factor) const { return points(among(dims(factor), 0, rank())); }
};

/// The Read of which a factor is made: by conversions or, if it is of a narrower type, by
/// arithmetic with its indices and with values that the sum does not change. Null if there is none.
ir::Expr decoded_read(const ir::Expr& factor, int first_summed);
/// Whether the factor has the very value of its decoded_read.
bool only_widens(const ir::Expr& factor);

/// The factor without the conversions that only widen it.
ir::Expr unwidened(ir::Expr factor);
/// The factor as an instruction would take it, unless it is made of more than one read.
std::optional<ir::DotOperand> dot_operand(const ir::Expr& factor);

/// Roughly how far a factor moves in memory along a dimension, whatever guards it.
int64_t pace(const ir::Expr& factor, int64_t dim);

/// The one sum of products that the nest computes at every point.
std::optional<Product> find_product(const Nest& nest, int grid_rank);

/// Where block `index` of the given size starts, if the last is pulled back to end at `extent`.
ir::Affine block_start(const ir::Affine& index, int64_t size, int64_t extent);

}  // namespace isoform::codegen
