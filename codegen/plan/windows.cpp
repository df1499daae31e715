#include "codegen/plan/windows.h"

#include <algorithm>
#include <unordered_set>

#include "codegen/plan/exprs.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;

ir::Interval swept_by(const Span& span, const ir::Bounds& grid) {
  const auto [low, high] = ir::range_of(span.first, grid);
  return {low, high + span.size - 1};
}

Span span_of(const ir::Interval& range) { return {range.low, range.high - range.low + 1}; }

/// The point of the writer's loops at which it stores to this position.
ir::Affines point_of(const Affine& position, const Nest& writer, const ir::Bounds& bounds) {
  ir::Affines point;
  for (int loop = 0; loop < std::ssize(writer.shape); ++loop) {
    const Affine steps = floordiv(position, *writer.stores[0].position.stride(loop));
    const bool is_outermost =
        *writer.stores[0].position.stride(loop) * writer.shape[loop] == ir::product(writer.shape);
    point.push_back(ir::simplify(is_outermost ? steps : mod(steps, writer.shape[loop]), bounds));
  }
  return point;
}

/// What is known on one side of an If.
ir::Guard known_in(const Expr& branch, size_t side) {
  const ir::Guard& guard = branch->guard;
  if (side == 0) return guard;
  if (guard.size() > 1 || guard[0].is_equality) return {};
  return {ir::below(guard[0].value, 0)};
}

/// The values from `index` to `index + spread`, along an axis of this extent.
Span reach_of(const Affine& index, int64_t spread, int64_t extent, const ir::Bounds& bounds,
              Needs& needs) {
  Affine moving;
  for (int dim = 0; dim < std::ssize(needs.grid); ++dim) {
    needs.is_regular &= index.stride(dim).has_value();
    moving = moving + Affine::dim(dim) * index.stride(dim).value_or(0);
  }
  const auto [low, high] = ir::range_of(index - moving, bounds);
  const Span span{moving + low, high + spread - low + 1};
  const ir::Interval all = swept_by(span, needs.grid);
  if (all.low >= 0 && all.high < extent) return span;
  needs.is_regular &= moving.is_constant();
  const auto inside = [&](int64_t k) { return std::clamp<int64_t>(k, 0, extent - 1); };
  return span_of({inside(all.low), inside(all.high)});
}

}  // namespace

Box hull(Box a, const Box& b, Needs& needs) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    Span& x = a[axis];
    if (const Affine shift = b[axis].first - x.first; shift.is_constant()) {
      const int64_t begin = std::min<int64_t>(shift.constant(), 0);
      x = {x.first + begin, std::max(x.size, shift.constant() + b[axis].size) - begin};
      continue;
    }
    const ir::Interval one = swept_by(x, needs.grid), other = swept_by(b[axis], needs.grid);
    x = span_of({std::min(one.low, other.low), std::max(one.high, other.high)});
    needs.is_regular = false;
  }
  return a;
}

Windows::Windows(const Nest& nest, const Writers& writers)
    : loops_(static_cast<int>(nest.shape.size())) {
  using Seen = std::unordered_set<Expr>;
  const auto visit = [&](const auto& self, const Expr& e, const ir::Guard& given,
                         const ir::Bounds& bounds, Seen& seen) -> void {
    if (!seen.insert(e).second) return;
    if (e->kind == Expr::Kind::Read) {
      // Of any other array only the guards matter, as if it had no axes.
      static const Nest kNoAxes;
      const auto writer = writers.find(e->source);
      add_read(e, writer == writers.end() ? kNoAxes : *writer->second, given, bounds);
    }
    for (size_t k = 0; k < e->args.size(); ++k) {
      Seen inside;
      if (e->kind == Expr::Kind::If) {
        self(self, e->args[k], ir::join(given, known_in(e, k)), bounds, inside);
      } else if (binds_dims(e) && k == 1) {
        self(self, e->args[k], given, bounds_inside(e, bounds), inside);
      } else {
        self(self, e->args[k], given, bounds, seen);
      }
    }
  };
  Seen seen;
  for (const Expr& root : exprs_of(nest.stores))
    visit(visit, root, {}, ir::bounds_of(nest.shape), seen);
}

void Windows::add_read(const Expr& read, const Nest& writer, const ir::Guard& given,
                       const ir::Bounds& bounds) {
  const ir::Affines index = point_of(read->index[0], writer, ir::assume(given, bounds));
  if (const auto [known, is_new] = indices_.emplace(read, index); known->second != index)
    known->second = point_of(read->index[0], writer, {});

  const ir::Bounds inner(bounds.begin() + loops_, bounds.end());
  const auto moves_alike = [](const Affine& a, const Affine& b) { return (a - b).is_constant(); };
  for (Window& window : windows_) {
    if (window.buffer != read->source || window.given != given || window.inner != inner ||
        !std::ranges::equal(window.corner, index, moves_alike)) {
      continue;
    }
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const int64_t shift = (index[axis] - window.corner[axis]).constant();
      if (shift < 0) window.corner[axis] = index[axis];
      window.spread[axis] = std::max(window.spread[axis], shift) - std::min<int64_t>(shift, 0);
    }
    return;
  }
  windows_.push_back({read->source, writer.shape, given, inner, index, ir::Ints(index.size(), 0)});
}

void Windows::add_needs(const Box& box, Needs& needs) const {
  const int first = static_cast<int>(needs.grid.size());
  ir::Affines dims;
  ir::Bounds loops = needs.grid;
  for (const Span& span : box) {
    dims.push_back(span.first + Affine::dim(static_cast<int>(loops.size())));
    loops.push_back({0, span.size - 1});
  }
  for (const Window& window : windows_) {
    const ir::Affines all =
        ir::join(dims, ir::dims(static_cast<int>(window.inner.size()), first + loops_));
    ir::Bounds bounds = ir::join(loops, window.inner);
    ir::Guard given = window.given;
    for (ir::Constraint& constraint : given) constraint.value = constraint.value.substitute(all);
    const std::optional<ir::Guard> open = ir::simplify(given, bounds);
    if (!open) continue;
    needs.is_regular &= (dims_of(*open) & ~dims_from(first)) == 0;
    if (std::ranges::count(needs.arrays, window.buffer) == 0) continue;
    bounds = ir::assume(*open, bounds);
    Box read;
    for (size_t axis = 0; axis < window.shape.size(); ++axis) {
      read.push_back(reach_of(ir::simplify(window.corner[axis].substitute(all), bounds),
                              window.spread[axis], window.shape[axis], bounds, needs));
    }
    const auto [known, is_new] = needs.boxes.emplace(window.buffer, read);
    if (!is_new) known->second = hull(known->second, read, needs);
  }
}

}  // namespace isoform::codegen
