#include "ir/affine/simplify.h"

#include <algorithm>
#include <numeric>

#include "ir/affine/integers.h"

namespace isoform::ir {
namespace {

using AtomKind = AffineAtom::Kind;
__extension__ using Wide = __int128;

constexpr Interval kUnbounded;

bool is_bounded(Interval r) { return r.low != kUnbounded.low && r.high != kUnbounded.high; }

/// An end that does not fit becomes unbounded.
Interval narrowed(Wide low, Wide high) {
  const auto fits = [](Wide v) { return v > kUnbounded.low && v < kUnbounded.high; };
  return {fits(low) ? static_cast<int64_t>(low) : kUnbounded.low,
          fits(high) ? static_cast<int64_t>(high) : kUnbounded.high};
}

Interval interval_sum(Interval a, Interval b) {
  Interval sum = narrowed(Wide{a.low} + b.low, Wide{a.high} + b.high);
  if (a.low == kUnbounded.low || b.low == kUnbounded.low) sum.low = kUnbounded.low;
  if (a.high == kUnbounded.high || b.high == kUnbounded.high) sum.high = kUnbounded.high;
  return sum;
}

Interval interval_product(Interval a, Interval b) {
  if (b == Interval{1, 1}) return a;
  if (!is_bounded(a) || !is_bounded(b)) return kUnbounded;
  const auto [low, high] = std::minmax(
      {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  return narrowed(low, high);
}

Interval atom_range(const AffineAtom& atom, const Bounds& bounds) {
  if (atom.kind == AtomKind::Symbol) return kUnbounded;
  if (atom.kind == AtomKind::Open) return {atom.lhs.offset(), atom.rhs.offset()};
  if (atom.kind == AtomKind::Dim) {
    return atom.index < bounds.size() ? bounds[atom.index] : kUnbounded;
  }
  const Interval a = range_of(atom.lhs, bounds), b = range_of(atom.rhs, bounds);
  const int64_t divisor = atom.rhs.offset();
  switch (atom.kind) {
    case AtomKind::Product:
      return interval_product(a, b);
    case AtomKind::FloorDiv:
      if (atom.rhs.is_open() && a.low >= 0) return {0, a.high};
      if (!atom.rhs.is_constant() || !is_bounded(a)) return kUnbounded;
      return {floor_quotient(a.low, divisor), floor_quotient(a.high, divisor)};
    case AtomKind::Mod:
      if (atom.rhs.is_open() && is_bounded(b)) return {0, std::max<int64_t>(b.high - 1, 0)};
      if (!atom.rhs.is_constant()) return {0, kUnbounded.high};
      if (is_bounded(a) && floor_quotient(a.low, divisor) == floor_quotient(a.high, divisor)) {
        return {floor_remainder(a.low, divisor), floor_remainder(a.high, divisor)};
      }
      return {0, divisor - 1};
    case AtomKind::Min:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    default:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
  }
}

Affine term_value(const AffineTerm& term) { return Affine::of_terms({term}, 0); }

/// e = factor * coarse + fine, with 0 <= fine < factor within the bounds.
struct Digits {
  int64_t factor;
  Affine coarse, fine;
};

/// The split by the largest factor of `divisor` that has one.
std::optional<Digits> split_digits(const Affine& e, int64_t divisor, const Bounds& bounds) {
  std::vector<int64_t> factors{divisor};
  for (const AffineTerm& term : e.terms()) factors.push_back(std::gcd(divisor, term.coefficient));
  std::ranges::sort(factors, std::greater());
  factors.erase(std::unique(factors.begin(), factors.end()), factors.end());
  for (const int64_t factor : factors) {
    if (factor == 1) break;
    std::vector<AffineTerm> coarse, fine;
    for (const auto& [atom, coefficient] : e.terms()) {
      int64_t whole = coefficient / factor;
      if (const int64_t left = coefficient % factor; whole != 0 && std::abs(left) > factor / 2)
        whole += left > 0 ? 1 : -1;
      coarse.push_back({atom, whole});
      fine.push_back({atom, coefficient - whole * factor});
    }
    const Affine rest = Affine::of_terms(std::move(fine), e.offset());
    const Interval r = range_of(rest, bounds);
    const int64_t carry = floor_quotient(r.low, factor);
    if (is_bounded(r) && carry == floor_quotient(r.high, factor)) {
      return Digits{factor, Affine::of_terms(std::move(coarse), carry), rest - carry * factor};
    }
  }
  return std::nullopt;
}

Affine bounded_floordiv(const Affine& e, int64_t divisor, const Bounds& bounds) {
  const auto digits = divisor > 1 ? split_digits(e, divisor, bounds) : std::nullopt;
  return digits ? bounded_floordiv(digits->coarse, divisor / digits->factor, bounds)
                : floordiv(e, divisor);
}

Affine bounded_mod(const Affine& e, int64_t divisor, const Bounds& bounds) {
  const auto digits = divisor > 1 ? split_digits(e, divisor, bounds) : std::nullopt;
  if (!digits) return mod(e, divisor);
  return bounded_mod(digits->coarse, divisor / digits->factor, bounds) * digits->factor +
         digits->fine;
}

Affine simplify_atom(const AffineTerm& term, const Bounds& bounds) {
  const AffineAtom& atom = *term.atom;
  if (const Interval r = atom_range(atom, bounds); r.low == r.high) return r.low;
  if (atom.is_variable()) return term_value({term.atom, 1});
  const Affine a = simplify(atom.lhs, bounds), b = simplify(atom.rhs, bounds);
  if (atom.kind == AtomKind::Min || atom.kind == AtomKind::Max) {
    const Interval gap = range_of(a - b, bounds);
    if (gap.high <= 0) return atom.kind == AtomKind::Min ? a : b;
    if (gap.low >= 0) return atom.kind == AtomKind::Min ? b : a;
  } else if (atom.kind != AtomKind::Product && b.is_constant() && b.offset() > 0) {
    return atom.kind == AtomKind::Mod ? bounded_mod(a, b.offset(), bounds)
                                      : bounded_floordiv(a, b.offset(), bounds);
  }
  return combine(atom.kind, a, b);
}

bool is_division(const AffineTerm& term) {
  return term.atom->kind == AtomKind::FloorDiv || term.atom->kind == AtomKind::Mod;
}

/// `e` with one term, a mod, spelled with floordiv.
Affine unfold_mod(const Affine& e, const AffineTerm& term, const Bounds& bounds) {
  const Affine &a = term.atom->lhs, &b = term.atom->rhs;
  const Affine quotient =
      b.is_constant() ? bounded_floordiv(a, b.offset(), bounds) : floordiv(a, b);
  return e - term_value(term) + (a - b * quotient) * term.coefficient;
}

/// `e` with c * (a floordiv c) spelled with mod, where that is shorter.
Affine fold_mods(Affine e) {
  const Affine given = e;
  for (const AffineTerm& term : given.terms()) {
    const Affine &a = term.atom->lhs, &b = term.atom->rhs;
    if (term.atom->kind != AtomKind::FloorDiv || !b.is_constant()) continue;
    if (term.coefficient % b.offset() != 0) continue;
    const Affine folded = e - term_value(term) + (a - mod(a, b)) * (term.coefficient / b.offset());
    if (folded.size() < e.size()) e = folded;
  }
  return e;
}

/// Puts together again the digits of a number that divisions took apart.
Affine join_digits(const Affine& e, const Bounds& bounds) {
  constexpr size_t kMostTerms = 24;  // The search below is quadratic.
  const auto terms = e.terms();
  if (terms.size() < 2 || terms.size() > kMostTerms || std::ranges::none_of(terms, is_division)) {
    return e;
  }
  for (size_t i = 0; i < terms.size(); ++i) {
    if (terms[i].atom->kind != AtomKind::Mod) continue;
    const Affine once = unfold_mod(e, terms[i], bounds);
    if (once.size() < e.size()) return join_digits(once, bounds);
    for (size_t j = i + 1; j < terms.size(); ++j) {
      if (terms[j].atom->kind != AtomKind::Mod || terms[j].atom->dims != terms[i].atom->dims) {
        continue;
      }
      const Affine twice = fold_mods(unfold_mod(once, terms[j], bounds));
      if (twice.size() < e.size()) return join_digits(twice, bounds);
    }
  }
  return fold_mods(e);
}

bool is_just(const Affine& e, const AffineAtom* atom) {
  return e.offset() == 0 && e.terms().size() == 1 && e.terms()[0].coefficient == 1 &&
         e.terms()[0].atom.get() == atom;
}

Affine simplify_once(const Affine& e, const Bounds& bounds) {
  Affine result = e;
  for (const AffineTerm& term : e.terms()) {
    if (term.atom->is_variable()) {
      if (const Interval r = atom_range(*term.atom, bounds); r.low != r.high) continue;
    }
    const Affine atom = simplify_atom(term, bounds);
    if (!is_just(atom, term.atom.get()))
      result = result - term_value(term) + atom * term.coefficient;
  }
  return join_digits(result, bounds);
}

/// Divides out the coefficients' common factor. Nothing, if no integers can satisfy it.
std::optional<Constraint> reduced(const Constraint& c) {
  int64_t factor = 0;
  for (const AffineTerm& term : c.value.terms()) factor = std::gcd(factor, term.coefficient);
  if (c.is_equality && factor > 0 && c.value.offset() % factor != 0) return std::nullopt;
  const Affine value = factor > 1 ? floordiv(c.value, factor) : c.value;
  const bool flips = c.is_equality && factor > 0 && value.terms()[0].coefficient < 0;
  return Constraint{flips ? -value : value, c.is_equality};
}

}  // namespace

Bounds bounds_of(const std::vector<int64_t>& shape) {
  Bounds bounds;
  for (const int64_t size : shape) bounds.push_back({0, std::max<int64_t>(size - 1, 0)});
  return bounds;
}

Interval range_of(const Affine& e, const Bounds& bounds) {
  Interval total{e.offset(), e.offset()};
  for (const auto& [atom, coefficient] : e.terms()) {
    total = interval_sum(total,
                         interval_product(atom_range(*atom, bounds), {coefficient, coefficient}));
  }
  return total;
}

Affine simplify(const Affine& e, const Bounds& bounds) {
  Affine result = simplify_once(e, bounds);
  // A division that was rebuilt may have become one that the bounds decide.
  while (result != e && std::ranges::any_of(result.terms(), is_division)) {
    const Affine again = simplify_once(result, bounds);
    if (again.size() >= result.size()) break;
    result = again;
  }
  return result;
}

Affines simplify(const Affines& list, const Bounds& bounds) {
  Affines result = list;
  for (Affine& e : result) e = simplify(e, bounds);
  return result;
}

std::optional<Guard> simplify(const Guard& guard, const Bounds& bounds) {
  Guard kept;
  for (const Constraint& given : guard) {
    const auto c = reduced({simplify(given.value, bounds), given.is_equality});
    if (!c) return std::nullopt;
    const Interval r = range_of(c->value, bounds);
    if (r.high < 0 || (c->is_equality && r.low > 0)) return std::nullopt;
    const bool always = r.low >= 0 && (!c->is_equality || r.high == 0);
    if (!always && std::ranges::find(kept, *c) == kept.end()) kept.push_back(*c);
  }
  for (const Interval r : assume(kept, bounds)) {
    if (r.low > r.high) return std::nullopt;
  }
  return kept;
}

Bounds assume(const Guard& guard, Bounds bounds) {
  for (const Constraint& c : guard) {
    if (c.value.size() != 1) continue;
    const auto& [atom, coefficient] = c.value.terms()[0];
    if (atom->kind != AtomKind::Dim || atom->index >= bounds.size()) continue;
    Interval& r = bounds[atom->index];
    const auto apply = [&](int64_t slope, int64_t offset) {  // slope * d + offset >= 0
      if (slope > 0) r.low = std::max(r.low, -floor_quotient(offset, slope));
      if (slope < 0) r.high = std::min(r.high, floor_quotient(offset, -slope));
    };
    apply(coefficient, c.value.offset());
    if (c.is_equality) apply(-coefficient, -c.value.offset());
  }
  return bounds;
}

}  // namespace isoform::ir
