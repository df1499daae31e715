#include "codegen/plan/pieces.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "codegen/plan/exprs.h"
#include "codegen/plan/instantiate.h"
#include "codegen/plan/live.h"
#include "codegen/plan/product.h"
#include "ir/affine/integers.h"
#include "support/scratch.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::AffineAtom;
using ir::Expr;
using ir::floor_quotient;

/// How many subexpressions cuts may add to a nest, beyond a multiple of its own.
constexpr int64_t kSpareSize = 400;
/// A piece with a smaller part of the nest's points keeps its guards rather than grow.
constexpr int64_t kSliver = 12;
/// A nest that does less is over before peeling would pay.
constexpr int64_t kLittleWork = 256;
/// The most subexpressions that unrolling may make.
constexpr int64_t kLargestUnrolled = 600;
constexpr int64_t kLargestWindow = 27;
/// A window with a side this long is better walked by vectors than written out.
constexpr int64_t kLongSide = 8;
constexpr size_t kMostLoops = 12;

int64_t code_size(const Nest& nest) { return std::ssize(subexprs(nest)) + std::ssize(nest.stores); }

void add_affines(const Expr& e, ir::Affines& affines) {
  affines.insert(affines.end(), e->index.begin(), e->index.end());
  for (const ir::Constraint& constraint : e->guard) affines.push_back(constraint.value);
}

ir::Affines affines_of(std::span<const Expr> roots) {
  ir::Affines affines;
  for (const Expr& e : subexprs(roots)) add_affines(e, affines);
  return affines;
}

ir::Affines affines_of(const Nest& nest) {
  ir::Affines affines = affines_of(exprs_of(nest.stores));
  for (const Store& store : nest.stores) affines.push_back(store.position);
  return affines;
}

/// The floordivs and mods by constants, inner ones first.
void add_divisions(const Affine& e, std::vector<const AffineAtom*>& divisions) {
  for (const ir::AffineTerm& term : e.terms()) {
    const AffineAtom& atom = *term.atom;
    if (atom.kind != AffineAtom::Kind::FloorDiv && atom.kind != AffineAtom::Kind::Mod) continue;
    add_divisions(atom.lhs, divisions);
    if (atom.rhs.is_constant()) divisions.push_back(&atom);
  }
}

struct Split {
  int loop;
  int64_t factor;
};

/// A split of one of the loops `shape`, whose dimensions start at `first`, after which the outer
/// loop passes through a division.
std::optional<Split> find_split(const ir::Affines& affines, int first, const ir::Ints& shape,
                                bool exact) {
  if (shape.size() >= kMostLoops) return std::nullopt;
  std::vector<const AffineAtom*> divisions;
  for (const Affine& e : affines) add_divisions(e, divisions);
  for (const AffineAtom* division : divisions) {
    const int64_t divisor = division->rhs.constant();
    for (int loop = 0; loop < std::ssize(shape); ++loop) {
      const int64_t factor =
          divisor / std::gcd(division->lhs.stride(first + loop).value_or(0), divisor);
      if (factor > 1 && factor < shape[loop] && (!exact || shape[loop] % factor == 0)) {
        return Split{loop, factor};
      }
    }
  }
  return std::nullopt;
}

/// The first of two neighbouring loops that may be walked as one, from loop `from` on.
std::optional<int> find_merge(const ir::Affines& affines, int first, const ir::Ints& shape,
                              const ir::Guard& live = {}, int from = 0) {
  for (int loop = from; loop + 1 < std::ssize(shape); ++loop) {
    const auto walks_as_one = [&](const Affine& e) {
      const auto outer = e.stride(first + loop), inner = e.stride(first + loop + 1);
      return outer && inner && *outer == *inner * shape[loop + 1];
    };
    const auto stays_a_range = [&](const ir::Constraint& c) {
      return !c.value.uses_dim(first + loop + 1) && c.value.stride(first + loop) >= -1;
    };
    if (std::ranges::all_of(affines, walks_as_one) && std::ranges::all_of(live, stays_a_range))
      return loop;
  }
  return std::nullopt;
}

/// The old dimensions, after a merge at `loop` that `shape` is changed to show.
ir::Affines merged_dims(int first, ir::Ints& shape, int loop) {
  shape[loop + 1] *= shape[loop];
  shape.erase(shape.begin() + loop);
  ir::Affines dims = ir::dims(first + static_cast<int>(shape.size()));
  dims.insert(dims.begin() + first + loop, 0);
  return dims;
}

Nest merged_at(Nest nest, const ir::Bounds& grid, int loop) {
  const int first = static_cast<int>(grid.size());
  const int64_t inner = nest.shape[loop + 1];
  for (ir::Constraint& c : nest.live) {
    if (c.value.uses_dim(first + loop))
      c.value = (c.value + 1) * inner - 1 - Affine::dim(first + loop + 1);
  }
  ir::Ints shape = nest.shape;
  const ir::Affines dims = merged_dims(first, shape, loop);
  return reindex(nest, grid, shape, dims);
}

Nest split_at(const Nest& nest, int loop, int64_t outer) {
  ir::Ints shape = nest.shape;
  const int64_t inner = shape[loop] /= outer;
  shape.insert(shape.begin() + loop, outer);
  ir::Affines dims = ir::dims(static_cast<int>(shape.size()));
  dims[loop] = dims[loop] * inner + dims[loop + 1];
  dims.erase(dims.begin() + loop + 1);
  return reindex(nest, {}, shape, dims);
}

/// How many of the first loops move both factors of the nest's product.
int leading_batches(const Nest& nest, int first) {
  const std::optional<Product> product = find_product(nest, first);
  return product ? std::countr_one((product->dims(0) & product->dims(1)) >> first) : 0;
}

/// An open loop must stay a range, and a product's rows one run.
bool may_split(const Nest& nest, int loop) {
  const auto limits_it = [&](const ir::Constraint& c) { return c.value.uses_dim(loop); };
  return std::ranges::none_of(nest.live, limits_it) &&
         (!has_contraction(nest) || loop < leading_batches(nest, 0));
}

Expr with_loops(const Expr& reduction, const ir::Ints& sizes, const ir::Affines& dims) {
  const int depth = reduction->first_dim + static_cast<int>(sizes.size());
  const ir::Bounds bounds = ir::join(ir::Bounds(reduction->first_dim), ir::bounds_of(sizes));
  return Expr::reduce(reduction->op, reduction->first_dim, ir::to_affines(sizes),
                      reduction->args[0],
                      ir::simplify(ir::substitute(reduction->args[1], dims, depth), bounds));
}

Expr split_reduction(Expr e) {
  while (e->kind == Expr::Kind::Reduce && !ir::is_open(e->index)) {
    ir::Ints sizes = ir::to_ints(e->index);
    const auto found = find_split(affines_of({&e->args[1], 1}), e->first_dim, sizes, true);
    if (!found) break;
    const ir::Affines dims = split_dims(e->first_dim, sizes, found->loop, found->factor);
    e = with_loops(e, sizes, dims);
  }
  return e;
}

Expr merge_reduction(Expr e) {
  while (e->kind == Expr::Kind::Reduce && !ir::is_open(e->index)) {
    ir::Ints sizes = ir::to_ints(e->index);
    const auto loop = find_merge(affines_of({&e->args[1], 1}), e->first_dim, sizes);
    if (!loop) break;
    const ir::Affines dims = merged_dims(e->first_dim, sizes, *loop);
    e = with_loops(e, sizes, dims);
  }
  return e;
}

/// Finds the points at which cutting a loop would decide a guard or make a quotient constant.
class CutFinder {
 public:
  CutFinder(const Nest& nest, const ir::Bounds& grid, bool keep_contraction)
      : shape_(nest.shape),
        first_(static_cast<int>(grid.size())),
        keep_contraction_(keep_contraction) {
    const ir::Bounds bounds = bounds_of(grid, nest);
    for (const Expr& root : exprs_of(nest.stores)) visit(root, bounds);
    for (const Store& store : nest.stores) visit_divisions(store.position, bounds);
  }

  /// For each loop that has any, outermost first.
  const std::map<int, ir::Ints>& points() const { return points_; }
  /// The dimensions that guards and divisions use.
  DimSet irregular() const { return irregular_; }

 private:
  void visit(const Expr& e, const ir::Bounds& bounds) {
    if (!seen_.insert(e.get()).second) return;
    for (const Affine& position : e->index) visit_divisions(position, bounds);
    for (const ir::Constraint& constraint : e->guard) {
      irregular_ |= dims_of(constraint.value);
      visit_divisions(constraint.value, bounds);
      add_threshold(constraint.value, bounds);
      if (constraint.is_equality) add_threshold(-constraint.value, bounds);
    }
    if (!binds_dims(e)) {
      for (const Expr& argument : e->args) visit(argument, bounds);
      return;
    }
    visit(e->args[0], bounds);
    visit(e->args[1], bounds_inside(e, bounds));
  }

  void visit_divisions(const Affine& e, const ir::Bounds& bounds) {
    if (keep_contraction_) return;
    std::vector<const AffineAtom*> divisions;
    add_divisions(e, divisions);
    for (const AffineAtom* division : divisions) {
      irregular_ |= division->dims;
      const int64_t divisor = division->rhs.constant();
      const ir::Interval range = ir::range_of(division->lhs, bounds);
      const int64_t last = floor_quotient(range.high, divisor);
      if (last - floor_quotient(range.low, divisor) <= 2) {
        add_threshold(division->lhs - last * divisor, bounds);
      }
    }
  }

  /// For `value >= 0`, along the loop that moves it fastest.
  void add_threshold(const Affine& value, const ir::Bounds& bounds) {
    const int loops = static_cast<int>(shape_.size());
    if (keep_contraction_ && (dims_of(value) & dims_from(first_ + loops)) != 0) return;
    int loop = -1;
    int64_t stride = 0;
    for (int k = 0; k < loops; ++k) {
      const int64_t step = value.stride(first_ + k).value_or(0);
      const bool is_longer =
          step != 0 && std::abs(step) == std::abs(stride) && shape_[k] > shape_[loop];
      if (std::abs(step) > std::abs(stride) || is_longer) {
        std::tie(loop, stride) = std::pair(k, step);
      }
    }
    if (loop < 0) return;
    if (stride < 0) return add_threshold(-value - 1, bounds);
    const ir::Interval rest = ir::range_of(value - Affine::dim(first_ + loop) * stride, bounds);
    const int64_t false_below = -floor_quotient(rest.high, stride);
    const int64_t true_from = -floor_quotient(rest.low, stride);
    const int64_t undecided = std::min(true_from, shape_[loop]) - std::max<int64_t>(false_below, 0);
    if (2 * undecided > shape_[loop]) return;
    for (const int64_t point : {false_below, true_from}) {
      if (point > 0 && point < shape_[loop]) points_[loop].push_back(point);
    }
  }

  const ir::Ints& shape_;
  int first_;
  bool keep_contraction_;
  ScratchSet<const ir::ExprNode*> seen_;
  std::map<int, ir::Ints> points_;
  DimSet irregular_ = 0;
};

class Cutter {
 public:
  Cutter(const Nest& nest, const ir::Bounds& grid, bool keep_contraction)
      : grid_(grid),
        keep_contraction_(keep_contraction),
        points_(ir::product(nest.shape)),
        spare_(kSpareSize + 4 * code_size(nest)) {
    add(nest);
  }

  std::vector<Nest> pieces() && { return std::move(pieces_); }

 private:
  void add(Nest nest) {
    nest = straighten(std::move(nest), grid_);
    const int first = static_cast<int>(grid_.size());
    const int64_t size = code_size(nest);
    if (keep_contraction_ && !has_contraction(nest)) return pieces_.push_back(std::move(nest));
    const CutFinder finder(nest, grid_, keep_contraction_);
    for (int loop = 0; !keep_contraction_ && loop < std::ssize(nest.shape); ++loop) {
      if ((finder.irregular() & ~dims_of(nest.live) & dim_bit(first + loop)) == 0 ||
          nest.shape[loop] > kFewTerms) {
        continue;
      }
      if (size * nest.shape[loop] > 4 * kLargestUnrolled) continue;
      Nest unrolled = unroll(nest, grid_, loop);
      if (code_size(unrolled) <= kLargestUnrolled) return add(std::move(unrolled));
    }
    for (auto [loop, points] : finder.points()) {
      // The median makes a concatenation of n parts take n log n steps.
      std::ranges::sort(points);
      if (try_cut(nest, size, loop, points[points.size() / 2])) return;
    }
    if (const auto found = find_split(affines_of(nest), first, nest.shape, false);
        found && !keep_contraction_) {
      const int64_t whole = nest.shape[found->loop] / found->factor * found->factor;
      if (whole < nest.shape[found->loop] && try_cut(nest, size, found->loop, whole)) return;
    }
    pieces_.push_back(std::move(nest));
  }

  bool try_cut(const Nest& nest, int64_t size, int loop, int64_t point) {
    Nest larger = cut(nest, grid_, loop, 0, point);
    Nest smaller = cut(nest, grid_, loop, point, nest.shape[loop]);
    const int64_t growth = code_size(larger) + code_size(smaller) - size;
    const int64_t points = ir::product(nest.shape);
    const bool pays = keep_contraction_ || (points * kSliver >= points_ &&
                                            (points * size >= kLittleWork || !grid_.empty()));
    if (growth > 2 && (!pays || growth > spare_)) return false;
    spare_ -= std::max<int64_t>(growth - 2, 0);
    if (larger.shape[loop] < smaller.shape[loop]) std::swap(larger, smaller);
    add(std::move(larger));
    add(std::move(smaller));
    return true;
  }

  const ir::Bounds& grid_;
  bool keep_contraction_;
  int64_t points_;
  int64_t spare_;
  std::vector<Nest> pieces_;
};

Nest without_unit_loops(const Nest& nest, const ir::Bounds& grid) {
  ir::Ints order;
  for (int loop = 0; loop < std::ssize(nest.shape); ++loop) {
    if (nest.shape[loop] > 1) order.push_back(loop);
  }
  return reorder(nest, grid, order);
}

}  // namespace

bool has_contraction(const Nest& nest) {
  const auto computes = [](const Expr& e) {
    return e->kind == Expr::Kind::Apply && e->op != ir::ScalarOp::Convert;
  };
  FreeDims free_dims;
  return std::ranges::any_of(subexprs(nest), [&](const Expr& e) {
    if (!is_sum_of_products(e)) return false;
    Expr term = e->args[1];
    while (term->kind == Expr::Kind::If) term = term->args[0];
    const DimSet a = free_dims(term->args[0]), b = free_dims(term->args[1]);
    return a != b && (a & b) != 0 && std::ranges::all_of(term->args, [&](const Expr& factor) {
             return std::ranges::none_of(subexprs({&factor, 1}), computes) ||
                    decoded_read(factor, e->first_dim);
           });
  });
}

Nest straighten(Nest nest, const ir::Bounds& grid) {
  nest = without_unit_loops(nest, grid);
  const int first = static_cast<int>(grid.size());
  while (const auto found = find_split(affines_of(nest), first, nest.shape, true)) {
    nest = split(nest, grid, found->loop, found->factor);
  }
  rewrite(nest, split_reduction);
  return nest;
}

std::vector<Nest> cut_into_pieces(const Nest& nest, const ir::Bounds& grid, bool keep_contraction) {
  return Cutter(nest, grid, keep_contraction).pieces();
}

std::vector<Nest> cut_off_remainders(const Nest& nest, const ir::Bounds& grid) {
  if (!has_contraction(nest)) return {nest};
  std::vector<Expr> sums = subexprs(nest);
  std::erase_if(sums, std::not_fn(is_sum_of_products));
  const auto found = find_split(affines_of(sums), static_cast<int>(grid.size()), nest.shape, false);
  const int64_t extent = found ? nest.shape[found->loop] : 0;
  if (!found || extent % found->factor == 0) return {nest};
  const auto part = [&](int64_t begin, int64_t end) {
    return cut_off_remainders(straighten(cut(nest, grid, found->loop, begin, end), grid), grid);
  };
  const int64_t whole = extent - extent % found->factor;
  return ir::join(part(0, whole), part(whole, extent));
}

Nest merge_loops(Nest nest, const ir::Bounds& grid, bool keep_batches) {
  nest = without_unit_loops(nest, grid);
  const int first = static_cast<int>(grid.size());
  const int batches = keep_batches ? leading_batches(nest, first) : 0;
  while (const auto loop = find_merge(affines_of(nest), first, nest.shape, nest.live, batches)) {
    nest = merged_at(std::move(nest), grid, *loop);
  }
  rewrite(nest, merge_reduction);
  return nest;
}

Nest with_leading_loops_like(Nest nest, const ir::Ints& sizes) {
  for (int loop = 0; loop < std::ssize(sizes) && loop + 1 < std::ssize(nest.shape);) {
    const int64_t extent = nest.shape[loop];
    if (extent == sizes[loop]) {
      ++loop;
    } else if (sizes[loop] % (extent * nest.shape[loop + 1]) == 0 &&
               find_merge(affines_of(nest), 0, nest.shape, nest.live, loop) == loop) {
      nest = merged_at(std::move(nest), {}, loop);
    } else if (sizes[loop] > 1 && extent % sizes[loop] == 0 && may_split(nest, loop)) {
      nest = split_at(nest, loop, sizes[loop]);
    } else {
      break;
    }
  }
  return nest;
}

Nest unroll_windows(Nest nest, const ir::Bounds& grid, bool has_fma) {
  bool changed = false;
  rewrite(nest, [&](const Expr& e) {
    if (e->kind != Expr::Kind::Reduce || ir::is_open(e->index)) return e;
    const ir::Ints sizes = ir::to_ints(e->index);
    const int64_t terms = ir::product(sizes);
    if (terms > kLargestWindow || std::ranges::max(sizes) >= kLongSide ||
        terms * std::ssize(subexprs({&e->args[1], 1})) > kLargestUnrolled) {
      return e;
    }
    Expr sum = e->args[0];
    for (int64_t k = 0; k < terms; ++k) {
      const ir::Affines point = ir::join(ir::dims(e->first_dim), ir::delinearize(k, e->index));
      sum = accumulate(e->op, sum, ir::substitute(e->args[1], point, e->first_dim), has_fma);
    }
    changed = true;
    return sum;
  });
  const int depth = static_cast<int>(grid.size() + nest.shape.size());
  return changed ? reindex(nest, grid, nest.shape, ir::dims(depth)) : nest;
}

}  // namespace isoform::codegen
