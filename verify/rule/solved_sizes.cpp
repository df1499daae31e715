#include "verify/rule/solved_sizes.h"

#include <algorithm>
#include <cstdlib>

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

}  // namespace

SolvedSizes::SolvedSizes(Condition sizes, int symbol_count)
    : sizes_(std::move(sizes)), symbols_(first_symbols(symbol_count)) {
  const Affines unsolved = symbols_;
  eliminate(equations_of(sizes_));
  // After lo + hi == 0 is solved, lo >= 0 and hi >= 0 are an equation too.
  if (symbols_ != unsolved) eliminate(tight_bounds_of(sizes_));
  for (const ir::Constraint& c : equations_of(sizes_)) {
    if (c.value.terms().size() == 1 && c.value.terms()[0].coefficient == 1) {
      known_atoms_.emplace_back(c.value - c.value.offset(), -c.value.offset());
    }
  }
}

Affine SolvedSizes::operator()(const Affine& given) const {
  Affine e = given.substitute({}, symbols_);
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
  const Affines before = symbols_;
  for (const ir::Constraint& c : equations) eliminate(c.value.substitute({}, symbols_));
  if (symbols_ != before) sizes_ = substitute(sizes_, {}, symbols_);
}

/// Solves for the last symbol that occurs just once, with a coefficient of 1 or -1.
void SolvedSizes::eliminate(const Affine& zero) {
  for (auto term = zero.terms().rbegin(); term != zero.terms().rend(); ++term) {
    if (term->atom->kind != ir::AffineAtom::Kind::Symbol || std::abs(term->coefficient) != 1) {
      continue;
    }
    Affines step = first_symbols(symbols_.size());
    Affine& entry = step[term->atom->index];
    const Affine value = entry - zero * term->coefficient;
    entry = Affine::symbol(static_cast<int>(step.size()));
    const bool is_circular = value.substitute({}, step) != value;
    if (is_circular) continue;
    entry = value;
    for (Affine& e : symbols_) e = e.substitute({}, step);
    return;
  }
}

}  // namespace isoform::verify
