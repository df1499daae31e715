#pragma once

// Questions about a plan's expressions, and edits to its nests.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::codegen {

/// Bit k stands for dimension k, and the last bit for all later ones too.
using DimSet = uint64_t;

inline constexpr int kLastDimBit = 63;
/// Where a vector's dimension is asked for and there is no vector.
inline constexpr int kNoDim = kLastDimBit;

constexpr DimSet dim_bit(int dim) { return DimSet{1} << std::min(dim, kLastDimBit); }
/// `first` and all after it.
constexpr DimSet dims_from(int first) { return ~(dim_bit(first) - 1); }

DimSet dims_of(const ir::Affine& e);
DimSet dims_of(const ir::Guard& guard);

/// The dimensions that an expression depends on, remembered for each subexpression.
class FreeDims {
 public:
  DimSet operator()(const ir::Expr& e);

 private:
  std::unordered_map<ir::Expr, DimSet> known_;
};

/// Whether `e` is a Reduce or a Bind, whose `args[1]` has more dimensions in scope.
inline bool binds_dims(const ir::Expr& e) {
  return e->kind == ir::Expr::Kind::Reduce || e->kind == ir::Expr::Kind::Bind;
}

/// The ranges of the dimensions in scope in `args[1]` of a Reduce or a Bind.
ir::Bounds bounds_inside(const ir::Expr& binder, ir::Bounds outside);

/// The values and shifts of the stores.
std::vector<ir::Expr> exprs_of(std::span<const Store> stores);

/// The distinct subexpressions, arguments first.
std::vector<ir::Expr> subexprs(std::span<const ir::Expr> roots);
inline std::vector<ir::Expr> subexprs(const Nest& nest) { return subexprs(exprs_of(nest.stores)); }

/// A subexpression, and the innermost Reduce whose term holds it.
struct Occurrence {
  ir::Expr e;
  ir::Expr reduction;  ///< Null outside reductions.
  double times = 1;    ///< How often it is computed for one point of the nest.
};

/// The distinct subexpressions. Those that a reduction's loops do not change count as outside it.
std::vector<Occurrence> occurrences(std::span<const ir::Expr> roots);

/// The sources that are read, each once, in the order met.
std::vector<int> sources_of(std::span<const ir::Expr> roots);
inline std::vector<int> sources_of(const Nest& nest) { return sources_of(exprs_of(nest.stores)); }

using Edit = std::function<ir::Expr(const ir::Expr&)>;

/// Rebuilds expressions from the leaves up, each distinct one through `edit`.
void rewrite(Nest& nest, const Edit& edit);
ir::Expr rewritten(const ir::Expr& root, const Edit& edit);

Nest replaced(Nest nest, const ir::Expr& from, const ir::Expr& to);

ir::Bounds bounds_of(const std::vector<GridLoop>& grid);
/// The ranges of the grid's dimensions, then the nest's.
ir::Bounds bounds_of(const ir::Bounds& grid, const Nest& nest);

/// The same stores over a new box, where old dimension k, the grid's counted, is `dims[k]`.
Nest reindex(const Nest& nest, const ir::Bounds& grid, ir::Ints shape, const ir::Affines& dims);

/// The part of the nest where `begin <= loop < end`, counted from zero again.
Nest cut(const Nest& nest, const ir::Bounds& grid, int loop, int64_t begin, int64_t end);

/// Splits `shape[loop]` as split() does, and returns the old dimensions in terms of the new. The
/// loops' dimensions start at `first`.
ir::Affines split_dims(int first, ir::Ints& shape, int loop, int64_t factor);

/// Turns a loop into two, of which the inner has `factor` points. `factor` divides the loop.
Nest split(const Nest& nest, const ir::Bounds& grid, int loop, int64_t factor);

/// New loop k is old loop `order[k]`. Those left out must have one point.
Nest reorder(const Nest& nest, const ir::Bounds& grid, const ir::Ints& order);

/// Takes a loop away, and has its stores once for each of its points. If it is open, all are run.
Nest unroll(const Nest& nest, const ir::Bounds& grid, int loop);

/// A Reduce that adds products, perhaps under a guard: a dot or a convolution.
bool is_sum_of_products(const ir::Expr& e);

}  // namespace isoform::codegen
