#include "ir/affine/open.h"

#include <algorithm>
#include <cmath>

#include "ir/affine/integers.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

using AtomKind = AffineAtom::Kind;

constexpr int64_t kNoLeast = Interval{}.low;

Affine atom_of(const AffineTerm& term) { return Affine::of_terms({{term.atom, 1}}, 0); }

/// `e` with each open size replaced by what `value` makes of its number and its range.
Affine with_each_size(const Affine& e, const auto& value) {
  Affines values;
  for (const Affine& size : open_sizes_in(e)) {
    const AffineAtom& atom = *size.terms()[0].atom;
    values.resize(std::max<size_t>(values.size(), atom.index + 1));
    values[atom.index] = value(atom.index, atom.lhs.offset(), atom.rhs.offset());
  }
  return e.at_sizes(values);
}

/// With each size counted from the low end of its range, so that no term cancels another.
int64_t least_of_polynomial(const Affine& e) {
  const auto from_low = [](int k, int64_t low, int64_t high) {
    return Affine::open(k, 0, high - low) + low;
  };
  return range_of(with_each_size(e, from_low), {}).low;
}

/// Each minimum or maximum doubles the work, so only so many of them are taken apart.
int64_t least(const Affine& e, int forks = 6) {
  const int64_t plain = range_of(e, {}).low;
  if (plain == kNoLeast || e.size() < 2) return plain;
  for (const AffineTerm& term : e.terms()) {
    const auto& [a, b] = std::tie(term.atom->lhs, term.atom->rhs);
    const AtomKind kind = term.atom->kind;
    const Affine rest = e - atom_of(term) * term.coefficient;
    if (kind == AtomKind::Min || kind == AtomKind::Max) {
      if (forks == 0) return plain;
      const auto [low, high] = std::minmax({least(rest + a * term.coefficient, forks - 1),
                                            least(rest + b * term.coefficient, forks - 1)});
      return std::max(plain, (kind == AtomKind::Min) == (term.coefficient > 0) ? low : high);
    }
    if (kind == AtomKind::FloorDiv && b.is_constant()) {
      // b * (a floordiv b) lies between a - b + 1 and a.
      const int64_t scaled =
          least(rest * b + (term.coefficient > 0 ? a - b + 1 : a) * term.coefficient, forks);
      return scaled == kNoLeast ? plain : std::max(plain, -floor_quotient(-scaled, b.offset()));
    }
  }
  const auto is_product = [](const AffineTerm& t) { return t.atom->kind == AtomKind::Product; };
  return std::ranges::any_of(e.terms(), is_product) ? std::max(plain, least_of_polynomial(e))
                                                    : plain;
}

/// A term of a polynomial. Its factors are in the order of their hashes.
struct Monomial {
  Affines factors;
  int64_t coefficient;
};

/// The term of the highest degree, and among those the last in the order of their factors.
Monomial leading_term(const Affine& e) {
  Monomial best{{}, e.offset()};
  for (const AffineTerm& term : e.terms()) {
    Affines factors{atom_of(term)};
    while (factors.back().terms()[0].atom->kind == AtomKind::Product) {
      const AffineAtom pair = *factors.back().terms()[0].atom;
      factors.back() = pair.lhs;
      factors.push_back(pair.rhs);
    }
    std::ranges::sort(factors, std::greater(), &Affine::hash);
    const bool leads = factors.size() != best.factors.size()
                           ? factors.size() > best.factors.size()
                           : std::ranges::lexicographical_compare(best.factors, factors, {},
                                                                  &Affine::hash, &Affine::hash);
    if (leads) best = {std::move(factors), term.coefficient};
  }
  return best;
}

}  // namespace

Undecided::Undecided(Need what, Constraint about)
    : LocatedError(what == Need::Number
                       ? fmt::format("{} is open, where a number is needed", about.value.str())
                       : fmt::format("{} holds only for some sizes", about.str())),
      need(what),
      constraint(std::move(about)) {}

Interval open_range(const Affine& e) {
  const Interval plain = range_of(e, {});
  if (plain.low == kNoLeast || plain.high == Interval{}.high) return plain;
  return {least(e), -least(-e)};
}

int64_t bound_of(const Affine& size) {
  return size.is_open() ? std::max<int64_t>(open_range(size).high, 2) : size.constant();
}

std::vector<int64_t> bounds_on(const Affines& sizes) {
  std::vector<int64_t> bounds(sizes.size());
  std::ranges::transform(sizes, bounds.begin(), bound_of);
  return bounds;
}

Affine typical(const Affine& e) {
  return with_each_size(e, [](int, int64_t low, int64_t high) {
    // Long calls take most of the time, and short ones lose little by loops that suit those.
    return std::max(std::lround(std::sqrt(std::max<double>(low, 1) * high)), high / 4);
  });
}

std::vector<int64_t> typical_sizes(const Affines& sizes) {
  std::vector<int64_t> values;
  for (const Affine& size : sizes)
    values.push_back(std::max<int64_t>(typical(size).constant(), size != 0));
  return values;
}

bool decide(const Constraint& constraint, Undecided::Need need) {
  if (const std::optional<bool> answer = constraint.decided()) return *answer;
  throw Undecided(need, constraint);
}

bool agree(const Affines& a, const Affines& b) {
  return std::ranges::equal(a, b, [](const Affine& x, const Affine& y) { return agree(x, y); });
}

Affine settled(const Affine& e) {
  if (!e.is_open()) return e;
  Affine sum = e.offset();
  for (const AffineTerm& term : e.terms()) {
    const AffineAtom& atom = *term.atom;
    const Affine a = settled(atom.lhs), b = settled(atom.rhs);
    Affine value = atom.is_variable() ? atom_of(term) : combine(atom.kind, a, b);
    if (atom.kind == AtomKind::Min || atom.kind == AtomKind::Max) {
      const bool ascend = at_least(b, a).decided() == true || !decide(at_least(a, b));
      value = ascend == (atom.kind == AtomKind::Min) ? a : b;
    }
    sum = sum + value * term.coefficient;
  }
  return simplify(sum);
}

std::optional<Affine> exact_quotient(Affine dividend, const Affine& divisor) {
  if (divisor == 0) return std::nullopt;
  const Monomial by = leading_term(divisor);
  Affine quotient;
  while (dividend != 0) {
    auto [factors, coefficient] = leading_term(dividend);
    for (const Affine& factor : by.factors) {
      const auto found = std::ranges::find(factors, factor);
      if (found == factors.end()) return std::nullopt;
      factors.erase(found);
    }
    if (coefficient % by.coefficient != 0) return std::nullopt;
    const Affine term = product(factors) * (coefficient / by.coefficient);
    quotient = quotient + term;
    dividend = dividend - term * divisor;
  }
  return quotient;
}

Affines open_sizes_in(const Affine& e) {
  Affines sizes;
  const auto visit = [&](const auto& self, const Affine& part) -> void {
    if (!part.is_open()) return;
    for (const AffineTerm& term : part.terms()) {
      if (term.atom->kind == AtomKind::Open && std::ranges::count(sizes, atom_of(term)) == 0)
        sizes.push_back(atom_of(term));
      self(self, term.atom->lhs);
      self(self, term.atom->rhs);
    }
  };
  visit(visit, e);
  return sizes;
}

}  // namespace isoform::ir
