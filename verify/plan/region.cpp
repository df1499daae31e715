#include "verify/plan/region.h"

#include <algorithm>
#include <numeric>

#include "ir/affine/integers.h"
#include "ir/affine/open.h"
#include "verify/plan/objection.h"

namespace isoform::verify {
namespace {

using ir::Affine;

constexpr int64_t kNoLeast = ir::Interval{}.low;
/// How deep in nested divisions the guards are put to use.
constexpr int kEffort = 2;

Condition within_bounds(const ir::Bounds& bounds) {
  Condition all;
  for (int dim = 0; dim < std::ssize(bounds); ++dim) {
    const auto [low, high] = bounds[dim];
    if (bounds[dim] == ir::Interval{}) continue;
    all.parts.push_back(holds(ir::at_least(Affine::dim(dim), low)));
    all.parts.push_back(holds(ir::at_least(high, Affine::dim(dim))));
  }
  return all;
}

int64_t coefficient_of(const Affine& e, const ir::AffineTerm& like) {
  const auto terms = e.terms();
  const auto found = std::ranges::find(terms, like.atom, &ir::AffineTerm::atom);
  return found == terms.end() ? 0 : found->coefficient;
}

struct Split {
  int dim;
  int64_t period;
};

std::optional<Split> split_in(const Affine& e, int first, const ir::Ints& shape) {
  using enum ir::AffineAtom::Kind;
  for (const ir::AffineTerm& term : e.terms()) {
    const ir::AffineAtom& atom = *term.atom;
    if (atom.kind == Dim) continue;
    for (const Affine* operand : {&atom.lhs, &atom.rhs}) {
      if (const auto inner = split_in(*operand, first, shape)) return inner;
    }
    if ((atom.kind != FloorDiv && atom.kind != Mod) || !atom.rhs.is_constant()) continue;
    for (int loop = 0; loop < std::ssize(shape); ++loop) {
      const int64_t divisor = atom.rhs.constant();
      const int64_t period = divisor / std::gcd(divisor, atom.lhs.stride(first + loop).value_or(0));
      if (period > 1 && period < shape[loop] && shape[loop] % period == 0)
        return Split{first + loop, period};
    }
  }
  return std::nullopt;
}

}  // namespace

Loops split_at_divisions(int first, ir::Ints shape, ir::Affines indices) {
  constexpr int kMostDims = 40;
  const int given = first + static_cast<int>(shape.size());
  Loops loops{std::move(shape), ir::dims(given)};
  for (size_t k = 0; k < indices.size();) {
    const int depth = first + static_cast<int>(loops.shape.size());
    const std::optional<Split> split = split_in(indices[k], first, loops.shape);
    if (!split || depth >= kMostDims) {
      ++k;
      continue;
    }
    // The dimensions of inner loops move up, to make room for the new one.
    ir::Affines dims = ir::join(ir::dims(depth), ir::dims(kMostDims, depth + 1));
    dims[split->dim] = dims[split->dim] * split->period + Affine::dim(depth);
    loops.shape[split->dim - first] /= split->period;
    loops.shape.push_back(split->period);
    const ir::Bounds bounds = ir::join(ir::Bounds(first), ir::bounds_of(loops.shape));
    for (Affine& e : loops.dims) e = e.substitute(dims);
    for (size_t later = k; later < indices.size(); ++later)
      indices[later] = ir::simplify(indices[later].substitute(dims), bounds);
  }
  return loops;
}

std::pair<ir::Affines, Affine> index_at(Affine position, const ir::Ints& strides,
                                        const Region& region) {
  ir::Ints axes = ir::range(0, std::ssize(strides));
  std::ranges::sort(axes, std::greater(), [&](int64_t axis) { return strides[axis]; });
  ir::Affines index(strides.size());
  for (const int64_t axis : axes) {
    if (strides[axis] == 0) break;
    index[axis] = region.simplify(ir::floordiv(position, strides[axis]));
    position = region.simplify(ir::mod(position, strides[axis]));
  }
  return {std::move(index), position};
}

bool uses_dims(const Affine& e, int first, int end) {
  for (int dim = first; dim < end; ++dim) {
    if (e.uses_dim(dim)) return true;
  }
  return false;
}

Region Region::extended(const ir::Amounts& sizes) const {
  Region wider = *this;
  wider.bounds_ = ir::join(bounds_, ir::bounds_of(ir::bounds_on(sizes)));
  for (int k = 0; k < std::ssize(sizes); ++k) {
    if (sizes[k].is_open())
      wider.given_ = wider.given_ && holds(below(Affine::dim(depth() + k), sizes[k]));
  }
  return wider;
}

Region Region::where(const ir::Guard& guard, bool holds) const {
  const Condition known = holds ? verify::holds(guard) : !verify::holds(guard);
  Region part(ir::assume(conjuncts(known), bounds_));
  const auto is_empty = [](const ir::Interval& range) { return range.low > range.high; };
  if (std::ranges::any_of(part.bounds_, is_empty)) {
    part = hull();
    part.given_ = truth(false);
  } else {
    part.given_ = given_ && verify::simplify(known, part.bounds_);
  }
  return part;
}

/// As intervals give it, but with the guards at work inside each quotient.
int64_t Region::least_by_terms(const Affine& e, int effort) const {
  int64_t total = e.offset();
  for (const ir::AffineTerm& term : e.terms()) {
    int64_t low = ir::range_of(Affine::of_terms({term}, 0), bounds_).low;
    if (low == kNoLeast) return kNoLeast;
    const ir::AffineAtom& atom = *term.atom;
    if (effort > 0 && atom.kind == ir::AffineAtom::Kind::FloorDiv && atom.rhs.is_constant()) {
      const int sign = term.coefficient > 0 ? 1 : -1;
      const int64_t end = sign * least(atom.lhs * sign, effort - 1);
      low = term.coefficient * ir::floor_quotient(end, atom.rhs.constant());
    }
    total += low;
  }
  return total;
}

/// Takes away multiples of what is known not to be negative, wherever a term cancels to advantage.
int64_t Region::least(const Affine& e, int effort) const {
  Affine rest = e;
  int64_t best = least_by_terms(rest, effort);
  for (const ir::Constraint& fact : conjuncts(given_)) {
    for (const ir::AffineTerm& term : fact.value.terms()) {
      const int64_t times = coefficient_of(rest, term) / term.coefficient;
      if (times == 0 || (times < 0 && !fact.is_equality)) continue;
      const Affine less = rest - fact.value * times;
      if (const int64_t low = least_by_terms(less, effort); low > best) {
        std::tie(rest, best) = std::pair(less, low);
      }
    }
  }
  return best;
}

ir::Interval Region::range(const Affine& e) const {
  const ir::Interval plain = ir::range_of(e, bounds_);
  if (given_.is_true() || plain.low == kNoLeast || plain.high == ir::Interval{}.high) return plain;
  return {least(e, kEffort), -least(-e, kEffort)};
}

bool Region::plainly_holds(const ir::Constraint& c) const {
  const auto [low, high] = range(c.value);
  return low >= 0 && (!c.is_equality || high <= 0);
}

std::optional<Point> Region::find_exception(const Condition& goal) const {
  Point point;
  const Condition rest = transform(verify::simplify(goal, bounds_), [&](const ir::Constraint& c) {
    return plainly_holds(c) ? truth(true) : holds(c);
  });
  if (rest.is_true() || given_.is_false()) return std::nullopt;
  // A corner is the likeliest exception, and the cheapest.
  for (const auto end : {&ir::Interval::low, &ir::Interval::high}) {
    point.dims.clear();
    for (const ir::Interval& range : bounds_) {
      point.dims.push_back(range == ir::Interval{} ? 0 : range.*end);
    }
    if (substitute(given_ && !rest, ir::to_affines(point.dims)).is_true()) return point;
  }
  const Answer answer =
      find_point(within_bounds(bounds_) && given_ && !rest, point, Patience::Brief);
  if (answer == Answer::Unknown) give_up("a question about its indices is too hard for the solver");
  return answer == Answer::Satisfiable ? std::optional(point) : std::nullopt;
}

std::optional<bool> Region::decide(const ir::Guard& guard) const {
  if (proves(holds(guard))) return true;
  if (proves(!holds(guard))) return false;
  return std::nullopt;
}

void Region::demand_within(const Affine& e, const Affine& count, std::string_view what) const {
  if (ir::range_of(e, bounds_).low >= 0 && ir::range_of(count - e, bounds_).low > 0) return;
  std::optional<Point> point = find_exception(within({e}, {count}));
  if (!point) return;
  point->dims.resize(bounds_.size());
  demand(false, "{} is at {} of {} elements, in round {}", what,
         e.substitute(ir::to_affines(point->dims)).str(), count.str(), ir::str(point->dims));
}

}  // namespace isoform::verify
