#include "verify/rule/solved_sizes.h"

#include <algorithm>
#include <cstdlib>

#include "verify/index/solver.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {

using ir::Affine;
using ir::Affines;
using ir::Expr;

namespace {

Affines first_symbols(size_t count) {
  Affines symbols;
  while (symbols.size() < count) {
    symbols.push_back(Affine::symbol(static_cast<int>(symbols.size())));
  }
  return symbols;
}

ir::Guard equations_of(const Condition& sizes) {
  ir::Guard equations = conjuncts(sizes);
  std::erase_if(equations, [](const ir::Constraint& c) { return !c.is_equality; });
  return equations;
}

/// The upper bounds of single symbols that are lower bounds too.
ir::Guard tight_bounds_of(const Condition& sizes) {
  const ir::Guard known = conjuncts(sizes);
  ir::Guard tight;
  for (const ir::Constraint& c : known) {
    const bool is_upper_bound = c.value.size() == 1 && c.value.terms()[0].coefficient == -1;
    if (is_upper_bound && std::ranges::count(known, ir::at_least(0, c.value)) > 0) {
      tight.push_back(c);
    }
  }
  return tight;
}

/// Solves for the last symbol that occurs just once, with a coefficient of 1 or -1.
void solve_for_symbol(const Affine& zero, Affines& symbols) {
  for (auto term = zero.terms().rbegin(); term != zero.terms().rend(); ++term) {
    if (term->atom->kind != ir::AffineAtom::Kind::Symbol || std::abs(term->coefficient) != 1) {
      continue;
    }
    Affines step = first_symbols(symbols.size());
    Affine& entry = step[term->atom->index];
    const Affine value = entry - zero * term->coefficient;
    entry = Affine::symbol(static_cast<int>(step.size()));
    const bool is_circular = value.substitute({}, step) != value;
    if (is_circular) continue;
    entry = value;
    for (Affine& e : symbols) e = e.substitute({}, step);
    return;
  }
}

/// The other factors of an atom that has `factor` among them.
std::optional<Affine> cofactor_in(const Affine& atom, const Affine& factor) {
  if (atom == factor) return 1;
  const ir::AffineAtom& parts = *atom.terms()[0].atom;
  if (parts.kind != ir::AffineAtom::Kind::Product) return std::nullopt;
  if (const auto rest = cofactor_in(parts.lhs, factor)) return *rest * parts.rhs;
  const auto rest = cofactor_in(parts.rhs, factor);
  return rest ? std::optional(parts.lhs * *rest) : std::nullopt;
}

/// Works out the divisions of q * t and of q * t - 1 by t.
Affine without_even_divisions(const Affine& e) {
  using Kind = ir::AffineAtom::Kind;
  return rewrite(e, [](Kind kind, const Affine& a, const Affine& b) {
    Affine quotient = a.offset();
    bool is_even = (kind == Kind::FloorDiv || kind == Kind::Mod) && !b.is_constant() &&
                   (quotient == 0 || quotient == -1);
    for (const auto& [atom, coefficient] : a.terms()) {
      const std::optional<Affine> rest = cofactor_in(Affine::of_terms({{atom, 1}}, 0), b);
      is_even &= rest.has_value();
      if (is_even) quotient = quotient + *rest * coefficient;
    }
    return !is_even ? combine(kind, a, b) : kind == Kind::Mod ? a - quotient * b : quotient;
  });
}

}  // namespace

SolvedSizes::SolvedSizes(Condition sizes, int symbol_count)
    : sizes_(std::move(sizes)), symbols_(first_symbols(symbol_count)) {
  const Affines unsolved = symbols_;
  eliminate(equations_of(sizes_));
  // After lo + hi == 0 is solved, lo >= 0 and hi >= 0 are an equation too.
  if (symbols_ != unsolved) eliminate(tight_bounds_of(sizes_));
  const auto counts = [&](const ir::Constraint& c) { return count_in_multiples(c.value); };
  // Each turn uses up an equation, and may make another one solvable.
  for (size_t turns = equations_of(sizes_).size();
       turns > 0 && std::ranges::any_of(equations_of(sizes_), counts); --turns) {
    eliminate(equations_of(sizes_));
  }
  for (const ir::Constraint& c : equations_of(sizes_)) {
    if (c.value.terms().size() == 1 && c.value.terms()[0].coefficient == 1) {
      known_atoms_.emplace_back(c.value - c.value.offset(), -c.value.offset());
    }
  }
}

Affine SolvedSizes::operator()(const Affine& given) const {
  Affine e = given.substitute({}, symbols_);
  if (has_multiples_) e = without_even_divisions(e);
  if (known_atoms_.empty()) return e;
  return rewrite(e, [&](ir::AffineAtom::Kind kind, const Affine& a, const Affine& b) {
    const Affine whole = combine(kind, a, b);
    const auto known = std::ranges::find(known_atoms_, whole, &std::pair<Affine, Affine>::first);
    return known == known_atoms_.end() ? whole : known->second;
  });
}

Affines SolvedSizes::operator()(Affines list) const {
  for (Affine& e : list) e = (*this)(e);
  return list;
}

Expr SolvedSizes::operator()(const Expr& scalar) const {
  return fold_all(scalar, [&](const Expr& e) {
    return e->kind == Expr::Kind::Index ? Expr::index((*this)(e->index[0])) : Expr();
  });
}

void SolvedSizes::eliminate(const ir::Guard& equations) {
  Affines solved = first_symbols(symbols_.size());
  const Affines unsolved = solved;
  for (const ir::Constraint& c : equations)
    solve_for_symbol(c.value.substitute({}, solved), solved);
  if (solved == unsolved) return;
  for (Affine& e : symbols_) e = e.substitute({}, solved);
  sizes_ = substitute(sizes_, {}, solved);
}

/// After s % t == 0, the symbol s counts the multiples of t.
bool SolvedSizes::count_in_multiples(const Affine& zero) {
  const auto only_atom = [](const Affine& e, ir::AffineAtom::Kind kind) {
    const bool is_lone = e.terms().size() == 1 && e.offset() == 0 && e.terms()[0].coefficient == 1;
    return is_lone && e.terms()[0].atom->kind == kind ? e.terms()[0].atom.get() : nullptr;
  };
  const ir::AffineAtom* remainder = only_atom(zero, ir::AffineAtom::Kind::Mod);
  const ir::AffineAtom* whole =
      remainder ? only_atom(remainder->lhs, ir::AffineAtom::Kind::Symbol) : nullptr;
  const ir::AffineAtom* part =
      remainder ? only_atom(remainder->rhs, ir::AffineAtom::Kind::Symbol) : nullptr;
  if (!whole || !part || whole == part || !implies(sizes_, holds(ir::at_least(remainder->rhs, 1))))
    return false;
  Affines step = first_symbols(symbols_.size());
  step[whole->index] = remainder->lhs * remainder->rhs;
  const bool is_natural = implies(sizes_, holds(ir::at_least(remainder->lhs, 0)));
  for (Affine& e : symbols_) e = e.substitute({}, step);
  sizes_ = substitute(sizes_, {}, step) &&
           (is_natural ? holds(ir::at_least(remainder->lhs, 0)) : truth(true));
  sizes_ = transform(sizes_, [](const ir::Constraint& c) {
    return holds(ir::Constraint{without_even_divisions(c.value), c.is_equality});
  });
  return has_multiples_ = true;
}

}  // namespace isoform::verify
