#include "codegen/plan/product.h"
#include "codegen/plan/live.h"

#include <algorithm>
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

/// As far as masks and clamps show them.
ir::DotOperand values_of(const Expr& e) {
  const ir::DotOperand any = ir::DotOperand::any(e->type);
  if (ir::bit_width(e->type) > 32 || !ir::is_integer(e->type)) return any;
  if (e->kind == Expr::Kind::Constant) return {e->value.to_int(), e->value.to_int()};
  if (e->kind != Expr::Kind::Apply) return any;
  using enum ir::ScalarOp;
  if (e->op != Minimum && e->op != Maximum && e->op != And) return any;
  const ir::DotOperand x = values_of(e->args[0]), y = values_of(e->args[1]);
  if (e->op == Minimum) return {std::min(x.low, y.low), std::min(x.high, y.high)};
  if (e->op == Maximum) return {std::max(x.low, y.low), std::max(x.high, y.high)};
  const auto as_mask = [&](ir::DotOperand z) {
    return z.low < 0 ? any : ir::DotOperand{0, z.high};
  };
  return {std::max(as_mask(x).low, as_mask(y).low), std::min(as_mask(x).high, as_mask(y).high)};
}

}  // namespace

Expr decoded_read(const Expr& factor, int first_summed) {
  Expr e = factor;
  while (e->kind == Expr::Kind::Apply && e->op == ir::ScalarOp::Convert) e = Expr(e->args[0]);
  if (e->kind != Expr::Kind::Apply) return e->kind == Expr::Kind::Read ? e : Expr();

  FreeDims free_dims;
  Expr read;
  for (const Expr& part : subexprs({&factor, 1})) {
    if (part->kind == Expr::Kind::Apply || part->kind == Expr::Kind::Constant) continue;
    if (part->kind == Expr::Kind::Index && (free_dims(part) & ~dims_from(first_summed)) == 0)
      continue;
    const bool moves = (free_dims(part) & dims_from(first_summed)) != 0;
    if (part->kind != Expr::Kind::Read || (moves && read)) return {};
    if (moves) read = part;
  }
  const bool decodes = read && ir::byte_size(read->type) < ir::byte_size(factor->type) &&
                       ((free_dims(read) ^ free_dims(factor)) & ~dims_from(first_summed)) == 0;
  return decodes ? read : Expr();
}

Expr unwidened(Expr factor) {
  while (factor->kind == Expr::Kind::Apply && factor->op == ir::ScalarOp::Convert &&
         ir::includes(factor->type, factor->args[0]->type))
    factor = Expr(factor->args[0]);
  return factor;
}

bool only_widens(const Expr& factor) { return unwidened(factor)->kind == Expr::Kind::Read; }

std::optional<ir::DotOperand> dot_operand(const Expr& factor) {
  const Expr e = unwidened(factor);
  const auto is_read = [](const Expr& part) { return part->kind == Expr::Kind::Read; };
  if (std::ranges::count_if(subexprs({&e, 1}), is_read) != 1) return std::nullopt;
  return values_of(e);
}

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
  const Expr read = decoded_read(factors[factor], products->first_dim);
  for (int dim = first_summed; read && dim < rank(); ++dim) {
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
      const bool adds_blocks = is_sum_of_products(e) && !product.has_blocks() &&
                               e->index.size() == 1 && !e->index[0].is_open();
      if (e->kind != Expr::Kind::Apply && !adds_blocks) return std::nullopt;
      if (adds_blocks) product.sum = e;
      holders.insert(e);
    } else if (is_sum_of_products(e)) {
      if (product.sum) return std::nullopt;
      product.sum = product.products = e;
      holders.insert(e);
    }
    const auto is_read = [&](const Store& store) { return store.target == e->source; };
    // Tiles overlap, so a point may be computed twice.
    if (e->kind == Expr::Kind::Read && std::ranges::any_of(nest.stores, is_read)) return {};
  }
  if (!product.sum || product.sum->first_dim != product.first_summed) return std::nullopt;
  for (const Expr& sum : {product.sum, product.products}) {
    if (sum->args[1]->kind != Expr::Kind::Apply || sum->args[0] != Expr::constant({sum->type, 0}))
      return std::nullopt;
  }
  product.factors = {product.products->args[1]->args[0], product.products->args[1]->args[1]};
  if (product.has_blocks()) product.named = dim_bit(product.first_summed);
  for (const Expr& e : subexprs(product.factors)) {
    if (e->kind == Expr::Kind::Index)
      product.named |= dims_of(e->index[0]) & dims_from(product.first_summed);
  }
  const ir::Ints grid(grid_rank, 1);
  const ir::Affines terms = product.terms();
  product.sizes = ir::join(ir::join(grid, nest.shape), ir::bounds_on(terms));
  product.typical =
      ir::join(ir::join(grid, typical_shape(nest, grid_rank)), ir::typical_sizes(terms));
  product.open = dims_of(nest.live);
  for (int k = 0; k < std::ssize(terms); ++k) {
    if (terms[k].is_open()) product.open |= dim_bit(product.first_summed + k);
  }
  constexpr int kAddedDims = 7;  // Phases add loops, and a tile has four of its own.
  const bool fits_dim_sets = product.rank() + kAddedDims < kLastDimBit;
  if (!fits_dim_sets || ir::contains(product.sizes, 0) || product.summed().empty() ||
      product.type() == ElementType::I1) {
    return std::nullopt;
  }
  return product;
}

ir::Affine block_start(const ir::Affine& index, int64_t size, int64_t extent) {
  if (size == extent) return 0;
  return extent % size == 0 ? index * size : ir::min(index * size, extent - size);
}

}  // namespace isoform::codegen
