#pragma once

// The ways to compute a sum of products, and their prices. The same search lays out the operands
// and then arranges the loops, so the two cannot disagree.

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

  int vectors() const { return static_cast<int>(blocks_of(columns, width)); }
  int vector_start(int vector) const { return std::min(vector * width, columns - width); }
};

/// The factors are called a and b. Only b uses the loop of the columns.
struct Tiling {
  enum class Form : uint8_t {
    Outer,  ///< Vectors of b lie along the columns, and a is broadcast.
    Dots,   ///< Vectors of both lie along a summed loop, and their lanes are added up after.
    Plain,  ///< There is no tile. Vectors of both lie along a loop that they share.
  };

  Form form = Form::Outer;
  int b = 1;  ///< Which of the product's factors it is.
  int column_dim = 0;
  int vector_dim = 0;
  /// The dimensions that the batch, the panels and the rows count through. Among them, the column
  /// dimension stands for its blocks of `tile.columns`.
  std::array<ir::Ints, 3> members;
  Tile tile;
  /// If not zero, all tiles take so many terms before any goes on, so that b is read along its
  /// rows.
  int64_t part_terms = 0;
  std::array<bool, 2> copies{};  ///< Of each of the product's factors.
  /// It packs a constant as any number of rows would, so that kernels for other shapes can share
  /// it.
  bool is_usual = false;

  Work steps;  ///< Inside the sum.
  Work edges;  ///< Around it, the stores included.
  double copy_seconds = 0;

  double seconds(const ir::Rates& rates) const {
    return codegen::seconds(steps, rates) + codegen::seconds(edges, rates) + copy_seconds;
  }
};

/// Whether a factor may be laid out anew. A constant is copied at compile time, for free.
enum class Copying : uint8_t { Never, Paid, Free };

/// Each with its best tile, the cheapest first.
std::vector<Tiling> tilings(const Nest& nest, const Product& product,
                            const std::array<Copying, 2>& copying, const ir::Target& target);

/// For one vector of results along `dim`: what the nest does with its sums.
Work epilogue_work(const Nest& nest, int dim, int width);

}  // namespace isoform::codegen
