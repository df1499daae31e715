#pragma once

// What the StableHLO readers share with each other and with the printer.

#include <array>
#include <string>

#include "formats/term.h"
#include "ir/gather_scatter.h"

namespace isoform::formats::mlir {

struct Attr;
struct Binding;
struct Site;

/// Of an elementwise op. StableHLO leaves the error functions to chlo.
inline std::string stablehlo_name(ir::ScalarOp op) {
  const bool is_chlo = op == ScalarOp::Erf || op == ScalarOp::Erfc;
  return (is_chlo ? "chlo." : "stablehlo.") + std::string(ir::info(op).name);
}

/// The dimension numbers that spell ir::kGather, and with axis 0 and indices of rank 1, kScatter.
inline ir::IndexLayout take_layout(int rank, int indices_rank, int64_t axis) {
  return {.window_dims =
              ir::join(ir::range(0, axis), ir::range(axis + indices_rank, rank - 1 + indices_rank)),
          .collapsed_dims = {axis},
          .index_map = {axis},
          .index_vector_dim = indices_rank};
}

inline bool same(const ir::IndexLayout& a, const ir::IndexLayout& b) {
  return a.window_dims == b.window_dims && a.collapsed_dims == b.collapsed_dims &&
         a.operand_batching_dims == b.operand_batching_dims &&
         a.indices_batching_dims == b.indices_batching_dims && a.index_map == b.index_map &&
         a.index_vector_dim == b.index_vector_dim;
}

/// `keys` name the layout's lists, in order.
ir::IndexLayout index_layout(Site& s, const Attr& numbers,
                             const std::array<std::string_view, 5>& keys);

/// Sets a window's `low` and `high` from a flat list of pairs.
void set_padding(ir::Window& window, const Amounts& pairs);

/// The custom calls that stand for these ops where their amounts are open.
ir::Values read_dynamic_reduce_window(Site& s);
ir::Values read_dynamic_top_k(Site& s);

/// Nothing unless the target is one of the routines that JAX calls.
std::vector<Binding> read_lapack_call(Site& s, std::string_view target);

/// Compares as the op's direction and type say.
Term compare(Site& s, Term x, Term y);

}  // namespace isoform::formats::mlir
