#pragma once

// Takes an element definition at an index, as a part of a larger expression.

#include <functional>

#include "ir/expr.h"

namespace isoform::codegen {

/// A reduction of at most this many terms is written out, and so counts as elementwise.
inline constexpr int64_t kFewTerms = 4;

/// Where in a stage an expression is evaluated.
struct Context {
  ir::Bounds bounds;       ///< Of the dimensions in scope, narrowed by the guards on the way.
  uint64_t data_dims = 0;  ///< The dimensions that are bound to data, and so are not loops.
  bool in_reduction = false;
  bool in_product = false;  ///< The reduction is a sum of products.
  bool ragged = false;      ///< The guards on the way leave a region that is not a box.

  int depth() const { return static_cast<int>(bounds.size()); }
  friend bool operator==(const Context&, const Context&) = default;
};

using ReadOperand =
    std::function<ir::Expr(const ir::Expr& read, const ir::Affines& index, const Context&)>;

/// `definition` at `index`, with each Read replaced by what `read` returns. On the way, guards are
/// decided, scalar constants folded and short reductions written out; what that leaves unreachable
/// is never passed to `read`.
ir::Expr instantiate(const ir::Expr& definition, const ir::Affines& index, const Context& context,
                     bool has_fma, const ReadOperand& read);

/// One step of a reduction that is written out.
ir::Expr accumulate(ir::ScalarOp combiner, const ir::Expr& sum, const ir::Expr& term, bool has_fma);

/// Whether `e` multiplies floats of a type that has a fused multiply-add.
bool is_fusable_product(const ir::Expr& e);

}  // namespace isoform::codegen
