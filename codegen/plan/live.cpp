#include "codegen/plan/live.h"

#include <algorithm>
#include <bit>
#include <set>

#include "ir/limits.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

/// With the dimensions from `first` on at zero.
Affine from_zero(const Affine& e, int first) {
  return e.substitute(ir::join(ir::dims(first), ir::Affines(kLastDimBit, 0)));
}

/// A row of 64 is live as a whole if the limit is a multiple of 64.
Affine without_low_digits(Affine value, const ir::Bounds& bounds) {
  const Affine given = value;
  for (const auto& [atom, coefficient] : given.terms()) {
    if (atom->kind != ir::AffineAtom::Kind::Dim || coefficient > -2) continue;
    const Affine coarse = ir::simplify(floordiv(given, -coefficient), bounds);
    const auto is_plain = [](const ir::AffineTerm& t) {
      return t.atom->dims == 0 || t.atom->is_variable();
    };
    if (std::ranges::all_of(coarse.terms(), is_plain) &&
        std::popcount(dims_of(coarse)) < std::popcount(dims_of(value)))
      value = coarse;
  }
  return value;
}

/// The guard as it is where the open sizes favour it most.
ir::Guard at_its_widest(ir::Guard guard) {
  for (ir::Constraint& c : guard) {
    const Affine sizes = from_zero(c.value, 0);
    if (!c.is_equality && sizes.is_open()) c.value = c.value - sizes + ir::open_range(sizes).high;
  }
  return guard;
}

class OverrunFinder {
 public:
  explicit OverrunFinder(const Kernel& kernel) : kernel_(kernel) {}

  DimSet exact = 0;

  void access(int array, const Affine& position, const ir::Bounds& bounds, DimSet guarding) {
    const Parameter& parameter = kernel_.parameters[array];
    const auto [low, high] = ir::range_of(position, bounds);
    if (parameter.end().is_open() || low < 0 || high >= parameter.count)
      exact |= dims_of(position) | guarding;
  }

  void visit(const Expr& e, const ir::Bounds& bounds, DimSet guarding,
             std::set<const ir::ExprNode*>& seen) {
    if (!seen.insert(e.get()).second) return;
    if (e->kind == Expr::Kind::Read) access(e->source, e->index[0], bounds, guarding);
    for (size_t k = 0; k < e->args.size(); ++k) {
      std::set<const ir::ExprNode*> inside;
      if (e->kind == Expr::Kind::If) {
        const bool has_opposite = e->guard.size() == 1 && !e->guard[0].is_equality;
        const ir::Guard known = k == 0         ? e->guard
                                : has_opposite ? ir::Guard{{-e->guard[0].value - 1}}
                                               : ir::Guard();
        visit(e->args[k], ir::assume(at_its_widest(known), bounds), guarding | dims_of(e->guard),
              inside);
      } else if (k == 1 && binds_dims(e)) {
        visit(e->args[k], bounds_inside(e, bounds), guarding, inside);
      } else {
        visit(e->args[k], bounds, guarding, seen);
      }
    }
  }

 private:
  const Kernel& kernel_;
};

}  // namespace

ir::Guard live_in(const ir::Affines& extents, const ir::Ints& shape) {
  ir::Guard live;
  for (int k = 0; k < std::ssize(shape); ++k) {
    if (extents[k].is_open() && shape[k] > 1) live.push_back(below(Affine::dim(k), extents[k]));
  }
  return live;
}

ir::Guard moved(const ir::Guard& live, const ir::Affines& dims, const ir::Bounds& bounds) {
  ir::Guard result;
  for (const ir::Constraint& c : live) {
    const Affine value = without_low_digits(ir::simplify(c.value.substitute(dims), bounds), bounds);
    if (ir::range_of(value, bounds).low < 0) result.push_back({value});
  }
  return result;
}

ir::Guard at_start(const ir::Guard& live, int first) {
  ir::Guard start;
  for (const ir::Constraint& c : live) {
    if (const ir::Constraint there{from_zero(c.value, first)}; there.decided() != true)
      start.push_back(there);
  }
  return start;
}

Affine limit_of(const ir::Guard& live, int dim, int64_t size, int known) {
  Affine limit = size;
  for (const ir::Constraint& c : live) {
    const std::optional<int64_t> stride = c.value.stride(dim);
    expect(stride && *stride <= 0, "a nest's live points begin at its corner");
    if (*stride < 0) limit = min(limit, floordiv(from_zero(c.value, known), -*stride) + 1);
  }
  return ir::simplify(limit, ir::Bounds(known, {0, ir::kMaxElements}));
}

ir::Ints typical_shape(const Nest& nest, int first) {
  if (nest.live.empty()) return nest.shape;
  ir::Affines limits;
  for (const int64_t size : nest.shape) limits.push_back(limit_of(nest.live, first++, size, 0));
  return ir::typical_sizes(limits);
}

DimSet exact_dims(const Nest& nest, const Kernel& kernel) {
  if (nest.live.empty()) return 0;
  const ir::Bounds bounds = bounds_of(bounds_of(kernel.grid), nest);
  const std::vector<int> sources = sources_of(nest);
  OverrunFinder finder(kernel);
  std::set<const ir::ExprNode*> seen;
  for (const Store& store : nest.stores) {
    if (store.shift || std::ranges::count(sources, store.target) > 0) return dims_of(nest.live);
    finder.access(store.target, store.position, bounds, 0);
    finder.visit(store.value, bounds, 0, seen);
  }
  return finder.exact & dims_of(nest.live);
}

bool is_open(const Expr& root) {
  return std::ranges::any_of(subexprs({&root, 1}), [](const Expr& e) {
    return ir::is_open(e->index) ||
           std::ranges::any_of(e->guard, &Affine::is_open, &ir::Constraint::value);
  });
}

bool is_open(const Nest& nest) {
  return !nest.live.empty() ||
         std::ranges::any_of(exprs_of(nest.stores), [](const Expr& e) { return is_open(e); });
}

}  // namespace isoform::codegen
