// Finds how one sum is indexed in terms of another, by solving "these two reads have one index".

#include <algorithm>

#include "verify/tensor/summand.h"

namespace isoform::verify {

using ir::Affine;
using ir::Affines;
using ir::Expr;

namespace {

std::vector<Expr> reads_of(const Expr& e) {
  std::vector<Expr> reads;
  ir::for_each(e, [&](const Expr& part) {
    if (part->kind == Expr::Kind::Read || part->kind == Expr::Kind::Index) reads.push_back(part);
  });
  return reads;
}

const ir::AffineAtom* lone_atom(const Affine& e) {
  const bool is_lone = e.terms().size() == 1 && e.terms()[0].coefficient == 1 && e.offset() == 0;
  return is_lone ? e.terms()[0].atom.get() : nullptr;
}

bool uses_any_dim(const Affine& e, int begin, int end) {
  for (int dim = begin; dim < end; ++dim) {
    if (e.uses_dim(dim)) return true;
  }
  return false;
}

/// a floordiv b, without a division where b is a symbol plus a constant and divides a evenly.
Affine divide_evenly(const Affine& a, const Affine& b) {
  const ir::AffineAtom* atom = lone_atom(b - b.offset());
  if (atom && atom->kind == ir::AffineAtom::Kind::Symbol) {
    Affines symbols;
    for (int k = 0; k < atom->index; ++k) symbols.push_back(Affine::symbol(k));
    symbols.push_back(1 - b.offset());
    if (Affine quotient = a.substitute({}, symbols); quotient * b == a) return quotient;
  }
  return floordiv(a, b);
}

/// Where one of a summand's dimensions starts, if its `where` says so in terms of no other.
Affine least_value(const Summand& s, int dim) {
  for (const ir::Constraint& c : conjuncts(s.where)) {
    Affine start = Affine::dim(dim) - c.value;
    if (!uses_any_dim(start, s.depth, s.inner_depth())) return max(start, 0);
  }
  return 0;
}

/// Equations whose unknowns are the dimensions from `first` on.
class Equations {
 public:
  Equations(int first, Affines sizes) : first_(first), sizes_(std::move(sizes)) {
    values_ = ir::dims(end());
  }

  void equate(const Affine& unknown, const Affine& known) {
    const ir::AffineAtom *a = lone_atom(unknown), *b = lone_atom(known);
    if (a && b && a->kind == ir::AffineAtom::Kind::FloorDiv && b->kind == a->kind &&
        a->rhs == b->rhs && !a->rhs.is_constant()) {
      return equate(a->lhs, b->lhs);
    }
    zeros_.push_back(without_divisions(unknown) - known);
  }

  void solve() {
    while (true) {
      std::erase_if(zeros_, [&](const Affine& zero) { return unknowns(zero).empty(); });
      if (zeros_.empty()) return;
      const auto easiest = std::ranges::min_element(zeros_, {}, [&](const Affine& zero) {
        return std::pair(unknowns(zero).size(), zero.size());
      });
      const Affine zero = *easiest;
      zeros_.erase(easiest);
      solve_leading_unknown(zero);
    }
  }

  bool is_solved(int unknown) const { return value(unknown) != Affine::dim(first_ + unknown); }
  const Affine& value(int unknown) const { return values_[first_ + unknown]; }
  int count() const { return static_cast<int>(sizes_.size()); }

  void set(int unknown, const Affine& value) {
    Affines step = ir::dims(end());
    step[first_ + unknown] = value;
    for (Affine& e : values_) e = e.substitute(step);
    for (Affine& e : zeros_) e = e.substitute(step);
  }

 private:
  struct Division {
    Affine dividend, divisor, quotient, remainder;
  };

  int end() const { return first_ + count(); }

  std::vector<int> unknowns(const Affine& e) const {
    std::vector<int> used;
    for (int k = 0; k < count(); ++k) {
      if (e.uses_dim(first_ + k)) used.push_back(k);
    }
    return used;
  }

  Affine fresh(const Affine& size) {
    values_.push_back(Affine::dim(end()));
    sizes_.push_back(size);
    return values_.back();
  }

  /// The quotient and the remainder of an unknown become unknowns themselves.
  Affine without_divisions(const Affine& e) {
    using Kind = ir::AffineAtom::Kind;
    return rewrite(e, [&](Kind kind, const Affine& a, const Affine& b) {
      if ((kind != Kind::FloorDiv && kind != Kind::Mod) || unknowns(a).empty()) {
        return combine(kind, a, b);
      }
      auto known = std::ranges::find_if(
          divisions_, [&](const Division& d) { return d.dividend == a && d.divisor == b; });
      if (known == divisions_.end()) {
        known = divisions_.insert(known, {a, b, fresh(0), fresh(b)});
        zeros_.push_back(a - known->quotient * b - known->remainder);
      }
      return kind == Kind::Mod ? known->remainder : known->quotient;
    });
  }

  /// Reads `zero` as digits, a * u + b * v + ... = target, and takes the most significant.
  void solve_leading_unknown(const Affine& zero) {
    const auto at_unit = [&](int unknown) {
      Affines point = ir::join(ir::dims(first_), Affines(count(), 0));
      if (unknown >= 0) point[first_ + unknown] = 1;
      return zero.substitute(point);
    };
    Affine target = -at_unit(-1), linear;
    std::vector<std::pair<Affine, int>> digits;
    for (const int unknown : unknowns(zero)) {
      digits.emplace_back(at_unit(unknown) + target, unknown);
      linear = linear + digits.back().first * Affine::dim(first_ + unknown);
    }
    if (linear - target != zero) return;
    const auto significance = [](const std::pair<Affine, int>& digit) {
      return std::pair(digit.first.size(), std::abs(digit.first.offset()));
    };
    auto [weight, unknown] = *std::ranges::max_element(digits, {}, significance);
    if ((weight.is_constant() ? weight.offset() : weight.terms()[0].coefficient) < 0) {
      weight = -weight;
      target = -target;
      linear = -linear;
    }
    Affine value = divide_evenly(target, weight);
    if (digits.size() > 1) {
      // Windows that overlap: the first digit takes what it can.
      const bool overlaps = weight == 1 && sizes_[unknown] != 0;
      if (overlaps) value = min(target, sizes_[unknown] - 1);
      const Affine rest = overlaps ? target - value : mod(target, weight);
      zeros_.push_back(linear - weight * Affine::dim(first_ + unknown) - rest);
    }
    set(unknown, value);
  }

  int first_;
  Affines sizes_;   ///< Of each unknown; 0 if it has none.
  Affines values_;  ///< Of every dimension.
  Affines zeros_;
  std::vector<Division> divisions_;
};

}  // namespace

Affines guess_map(const Summand& from, const Summand& to) {
  constexpr int kNestedDims = 16;
  const int count = static_cast<int>(to.sizes.size());
  const Affines renamed = to.at(ir::dims(count, from.inner_depth()));
  Equations equations(from.inner_depth(), to.sizes);
  Affines matched;
  for (size_t k = 0; k < from.factors.size(); ++k) {
    std::vector<Expr> known = reads_of(from.factors[k]);
    for (const Expr& read : reads_of(to.factors[k])) {
      const auto partner = std::ranges::find_if(known, [&](const Expr& other) {
        return other->kind == read->kind && other->source == read->source;
      });
      if (partner == known.end()) continue;
      for (size_t axis = 0; axis < read->index.size(); ++axis) {
        const Affine &a = read->index[axis], &b = (*partner)->index[axis];
        if (uses_any_dim(a, to.inner_depth(), to.inner_depth() + kNestedDims) ||
            uses_any_dim(b, from.inner_depth(), from.inner_depth() + kNestedDims)) {
          continue;
        }
        equations.equate(a.substitute(renamed), b);
        matched.push_back(b);
      }
      known.erase(partner);
    }
  }
  for (const ir::Constraint& c : conjuncts(to.where)) {
    if (c.is_equality) equations.equate(c.value.substitute(renamed), 0);
  }
  equations.solve();

  // Dimensions that no read uses pair up by size.
  for (int unknown = 0; unknown < equations.count(); ++unknown) {
    if (equations.is_solved(unknown)) continue;
    Affine partner = 0;
    for (int dim = from.depth; unknown < count && partner == 0 && dim < from.inner_depth(); ++dim) {
      const auto uses_dim = [&](const Affine& e) { return e.uses_dim(dim); };
      if (from.sizes[dim - from.depth] == to.sizes[unknown] &&
          std::ranges::none_of(matched, uses_dim)) {
        partner = Affine::dim(dim);
      }
    }
    if (partner == 0 && unknown < count) partner = least_value(to, to.depth + unknown);
    matched.push_back(partner);
    equations.set(unknown, partner);
  }
  Affines map;
  for (int unknown = 0; unknown < count; ++unknown) map.push_back(equations.value(unknown));
  return map;
}

}  // namespace isoform::verify
