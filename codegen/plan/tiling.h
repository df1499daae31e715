#pragma once

// The ways to compute a sum of products from operands as they lie, and their prices.

#include <array>
#include <vector>

#include "codegen/plan/cost.h"
#include "codegen/plan/product.h"

namespace isoform::codegen {

/// A block of sums that stays in registers: `rows` by `columns`.
struct Tile {
  int rows = 1;
  int columns = 1;
  int width = 1;  ///< The lanes of a vector of results. A row's last may overlap the one before.
  int lanes = 1;  ///< Those of an accumulator.
  int terms = 1;  ///< That one instruction adds to a lane. They lie together in both factors.

  int vectors() const { return static_cast<int>(blocks_of(columns, width)); }
  int vector_start(int vector) const { return std::min(vector * width, columns - width); }
};

/// The factors are called a and b. Only b uses the loop of the columns.
struct Tiling {
  enum class Form : uint8_t {
    Outer,  ///< Vectors of b lie along the columns, and a is broadcast.
    Inner,  ///< Vectors of both lie along a summed loop, and their lanes are added up after.
    Plain,  ///< There is no tile. Vectors of both lie along a loop that they share.
  };

  Form form = Form::Outer;
  int b = 1;  ///< Which of the product's factors it is.
  int column_dim = 0;
  int vector_dim = 0;
  int term_dim = -1;  ///< The summed loop that an instruction takes whole, if any.
  /// The dimensions that the batch, the panels and the rows count through. Among them, the column
  /// dimension stands for its blocks of `tile.columns`.
  std::array<ir::Ints, 3> members;
  Tile tile;
  /// If not zero, all tiles take so many terms before any goes on, so that b is read along its
  /// rows.
  int64_t part_terms = 0;

  Work steps;  ///< Inside the sum.
  Work edges;  ///< Around it, the stores included.

  double seconds(const ir::Rates& rates) const {
    return codegen::seconds(steps, rates) + codegen::seconds(edges, rates);
  }
};

/// Each with its best tile, the cheapest first.
std::vector<Tiling> tilings(const Nest& nest, const Product& product, const ir::Target& target);

/// For one vector of results along `dim`: what the nest does with its sums.
Work epilogue_work(const Nest& nest, int dim, int width);

}  // namespace isoform::codegen
