#include "codegen/plan/exprs.h"
#include "codegen/plan/live.h"
#include "support/scratch.h"

#include <unordered_set>

namespace isoform::codegen {

using ir::Affine;
using ir::Expr;

namespace {

/// What each subexpression becomes.
std::unordered_map<Expr, Expr> edit_each(std::span<const Expr> roots, const Edit& edit) {
  std::unordered_map<Expr, Expr> edited;
  for (const Expr& e : subexprs(roots)) {
    std::vector<Expr> args;
    for (const Expr& argument : e->args) args.push_back(edited.at(argument));
    if (args == e->args) {
      edited[e] = edit(e);
    } else {
      ir::ExprNode node = *e;
      node.args = std::move(args);
      edited[e] = edit(Expr::of(std::move(node)));
    }
  }
  return edited;
}

}  // namespace

DimSet dims_of(const Affine& e) {
  DimSet dims = 0;
  for (const ir::AffineTerm& term : e.terms()) dims |= term.atom->dims;
  return dims;
}

DimSet dims_of(const ir::Guard& guard) {
  DimSet dims = 0;
  for (const ir::Constraint& constraint : guard) dims |= dims_of(constraint.value);
  return dims;
}

DimSet FreeDims::operator()(const Expr& e) {
  if (const auto found = known_.find(e); found != known_.end()) return found->second;
  DimSet dims = dims_of(e->guard);
  for (const Affine& index : e->index) dims |= dims_of(index);
  for (const Expr& argument : e->args) dims |= (*this)(argument);
  if (binds_dims(e) && e->first_dim <= kLastDimBit) dims &= ~dims_from(e->first_dim);
  return known_[e] = dims;
}

ir::Bounds bounds_inside(const Expr& binder, ir::Bounds outside) {
  outside.resize(binder->first_dim);
  if (binder->kind == Expr::Kind::Reduce) {
    return ir::join(std::move(outside), ir::bounds_of(ir::bounds_on(binder->index)));
  }
  outside.push_back({0, ir::open_range(binder->index[0]).high});
  return outside;
}

std::vector<Expr> exprs_of(std::span<const Store> stores) {
  std::vector<Expr> exprs;
  for (const Store& store : stores) {
    exprs.push_back(store.value);
    if (store.shift) exprs.push_back(store.shift);
  }
  return exprs;
}

std::vector<Expr> subexprs(std::span<const Expr> roots) {
  std::vector<Expr> found;
  ScratchSet<const ir::ExprNode*> seen;
  const auto visit = [&](const auto& self, const Expr& e) -> void {
    if (!seen.insert(e.get()).second) return;
    for (const Expr& argument : e->args) self(self, argument);
    found.push_back(e);
  };
  for (const Expr& root : roots) visit(visit, root);
  return found;
}

std::vector<Occurrence> occurrences(std::span<const Expr> roots) {
  std::vector<Occurrence> found;
  ScratchSet<const ir::ExprNode*> seen;
  std::vector<Occurrence> around{{}};
  FreeDims free_dims;
  const auto visit = [&](const auto& self, const Expr& e, size_t level) -> void {
    if (!seen.insert(e.get()).second) return;
    while (level > 0 && (free_dims(e) & dims_from(around[level].reduction->first_dim)) == 0) {
      --level;
    }
    const Occurrence here{e, around[level].reduction, around[level].times};
    found.push_back(here);
    if (e->kind != Expr::Kind::Reduce) {
      for (const Expr& argument : e->args) self(self, argument, level);
      return;
    }
    self(self, e->args[0], level);
    around.push_back({e, e, here.times * ir::product(ir::typical_sizes(e->index))});
    self(self, e->args[1], around.size() - 1);
    around.pop_back();
  };
  for (const Expr& root : roots) visit(visit, root, 0);
  return found;
}

std::vector<int> sources_of(std::span<const Expr> roots) {
  std::vector<int> sources;
  std::unordered_set<int> seen;
  for (const Expr& e : subexprs(roots)) {
    if (e->kind == Expr::Kind::Read && seen.insert(e->source).second) sources.push_back(e->source);
  }
  return sources;
}

void rewrite(Nest& nest, const Edit& edit) {
  const auto edited = edit_each(exprs_of(nest.stores), edit);
  for (Store& store : nest.stores) {
    store.value = edited.at(store.value);
    if (store.shift) store.shift = edited.at(store.shift);
  }
}

Expr rewritten(const Expr& root, const Edit& edit) { return edit_each({&root, 1}, edit).at(root); }

Nest replaced(Nest nest, const Expr& from, const Expr& to) {
  rewrite(nest, [&](const Expr& e) { return e == from ? to : e; });
  return nest;
}

ir::Bounds bounds_of(const std::vector<GridLoop>& grid) {
  ir::Bounds bounds;
  for (const GridLoop& loop : grid) bounds.push_back({0, loop.extent - loop.step});
  return bounds;
}

ir::Bounds bounds_of(const ir::Bounds& grid, const Nest& nest) {
  return ir::join(grid, ir::bounds_of(nest.shape));
}

Nest reindex(const Nest& nest, const ir::Bounds& grid, ir::Ints shape, const ir::Affines& dims) {
  Nest result{.shape = std::move(shape)};
  const ir::Bounds bounds = bounds_of(grid, result);
  result.live = moved(nest.live, dims, bounds);
  const auto move = [&](const Expr& e) {
    return e ? ir::simplify(ir::substitute(e, dims, static_cast<int>(bounds.size())), bounds) : e;
  };
  for (const Store& store : nest.stores) {
    result.stores.push_back({store.target, ir::simplify(store.position.substitute(dims), bounds),
                             move(store.value), move(store.shift)});
  }
  return result;
}

Nest cut(const Nest& nest, const ir::Bounds& grid, int loop, int64_t begin, int64_t end) {
  ir::Ints shape = nest.shape;
  shape[loop] = end - begin;
  ir::Affines dims = ir::dims(static_cast<int>(grid.size() + shape.size()));
  Affine& moved = dims[grid.size() + loop];
  moved = shape[loop] == 1 ? Affine(begin) : moved + begin;
  return reindex(nest, grid, std::move(shape), dims);
}

ir::Affines split_dims(int first, ir::Ints& shape, int loop, int64_t factor) {
  shape[loop] /= factor;
  shape.insert(shape.begin() + loop + 1, factor);
  ir::Affines dims = ir::dims(first + static_cast<int>(shape.size()));
  const auto outer = dims.begin() + first + loop;
  *outer = *outer * factor + outer[1];
  dims.erase(outer + 1);
  return dims;
}

Nest split(const Nest& nest, const ir::Bounds& grid, int loop, int64_t factor) {
  ir::Ints shape = nest.shape;
  const ir::Affines dims = split_dims(static_cast<int>(grid.size()), shape, loop, factor);
  return reindex(nest, grid, std::move(shape), dims);
}

Nest reorder(const Nest& nest, const ir::Bounds& grid, const ir::Ints& order) {
  if (order == ir::range(0, std::ssize(nest.shape))) return nest;
  ir::Affines dims = ir::dims(static_cast<int>(grid.size()));
  dims.resize(grid.size() + nest.shape.size(), 0);
  for (size_t k = 0; k < order.size(); ++k) {
    dims[grid.size() + order[k]] = Affine::dim(static_cast<int>(grid.size() + k));
  }
  return reindex(nest, grid, ir::pick(nest.shape, order), dims);
}

Nest unroll(const Nest& nest, const ir::Bounds& grid, int loop) {
  Nest result{nest.shape, std::vector<Store>(nest.stores.size() * nest.shape[loop])};
  result.shape.erase(result.shape.begin() + loop);
  for (int64_t point = 0; point < nest.shape[loop]; ++point) {
    ir::Affines dims = ir::dims(static_cast<int>(grid.size() + result.shape.size()));
    dims.insert(dims.begin() + grid.size() + loop, point);
    const Nest copy = reindex(nest, grid, result.shape, dims);
    if (point == 0) result.live = copy.live;
    // The copies of one store lie together, so that what they share need not stay in registers
    // long.
    for (size_t k = 0; k < copy.stores.size(); ++k)
      result.stores[k * nest.shape[loop] + point] = copy.stores[k];
  }
  return result;
}

bool is_sum_of_products(const Expr& e) {
  if (e->kind != Expr::Kind::Reduce || e->op != ir::ScalarOp::Add) return false;
  Expr term = e->args[1];
  while (term->kind == Expr::Kind::If) term = term->args[0];
  return term->kind == Expr::Kind::Apply && term->op == ir::ScalarOp::Multiply;
}

}  // namespace isoform::codegen
