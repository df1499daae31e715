#include "verify/index/condition.h"

#include <algorithm>
#include <utility>

namespace isoform::verify {

using ir::Affine;
using ir::Affines;
using AtomKind = ir::AffineAtom::Kind;

namespace {

Condition connect(Condition::Kind kind, Condition a, Condition b) {
  const auto is_unit = [&](const Condition& c) { return c.kind == kind && c.parts.empty(); };
  const auto absorbs = [&](const Condition& c) {
    return !is_unit(c) && (c.is_true() || c.is_false());
  };
  if (is_unit(b) || absorbs(a)) return a;
  if (is_unit(a) || absorbs(b)) return b;
  Condition joined{kind};
  if (a.kind == kind) {
    joined = std::move(a);
  } else {
    joined.parts.push_back(std::move(a));
  }
  const auto add = [&](Condition& part) {
    if (std::ranges::find(joined.parts, part) == joined.parts.end()) {
      joined.parts.push_back(std::move(part));
    }
  };
  if (b.kind == kind) {
    for (Condition& part : b.parts) add(part);
  } else {
    add(b);
  }
  return joined;
}

Affine of_atom(const ir::AffineTerm& term) { return Affine::of_terms({{term.atom, 1}}, 0); }

/// Divisors are positive, so dividing twice is dividing by the product.
Affine quotient(const Affine& a, const Affine& b) {
  if (a.terms().size() == 1 && a.offset() == 0 && a.terms()[0].coefficient == 1) {
    const ir::AffineAtom& inner = *a.terms()[0].atom;
    if (inner.kind == AtomKind::FloorDiv) return floordiv(inner.lhs, inner.rhs * b);
  }
  return floordiv(a, b);
}

}  // namespace

Condition truth(bool value) { return {value ? Condition::Kind::All : Condition::Kind::Any}; }

Condition holds(const ir::Constraint& constraint) {
  if (const auto decided = constraint.decided()) return truth(*decided);
  return {Condition::Kind::Leaf, constraint};
}

Condition holds(const ir::Guard& guard) {
  Condition all;
  for (const ir::Constraint& constraint : guard) all = std::move(all) && holds(constraint);
  return all;
}

Condition operator&&(Condition a, Condition b) {
  return connect(Condition::Kind::All, std::move(a), std::move(b));
}

Condition operator||(Condition a, Condition b) {
  return connect(Condition::Kind::Any, std::move(a), std::move(b));
}

Condition operator!(const Condition& c) {
  if (c.kind == Condition::Kind::Leaf) {
    const Affine& value = c.constraint.value;
    Condition negative = holds(ir::below(value, 0));
    return c.constraint.is_equality ? std::move(negative) || holds(ir::below(0, value)) : negative;
  }
  Condition negated = truth(c.kind == Condition::Kind::Any);
  const Condition::Kind kind = negated.kind;
  for (const Condition& part : c.parts) negated = connect(kind, std::move(negated), !part);
  return negated;
}

Condition within(const Affines& index, const Affines& sizes) {
  Condition all;
  for (size_t k = 0; k < index.size(); ++k) {
    all =
        std::move(all) && holds(ir::at_least(index[k], 0)) && holds(ir::below(index[k], sizes[k]));
  }
  return all;
}

Condition same(const Affines& a, const Affines& b) {
  Condition all;
  for (size_t k = 0; k < a.size(); ++k) {
    if (a[k] != b[k]) all = std::move(all) && holds(ir::equal(a[k], b[k]));
  }
  return all;
}

Condition has_positive_divisors(const Affines& list) {
  Condition all;
  for (const Affine& e : list) {
    for (const ir::AffineTerm& term : e.terms()) {
      const ir::AffineAtom& atom = *term.atom;
      all = std::move(all) && has_positive_divisors({atom.lhs, atom.rhs});
      if (atom.kind == AtomKind::FloorDiv || atom.kind == AtomKind::Mod) {
        all = std::move(all) && holds(ir::at_least(atom.rhs, 1));
      }
    }
  }
  return all;
}

Condition transform(const Condition& c,
                    const std::function<Condition(const ir::Constraint&)>& leaf) {
  if (c.kind == Condition::Kind::Leaf) return leaf(c.constraint);
  Condition result{c.kind};
  for (const Condition& part : c.parts) {
    result = connect(c.kind, std::move(result), transform(part, leaf));
  }
  return result;
}

Condition substitute(const Condition& c, const Affines& dims, const Affines& symbols) {
  return transform(c, [&](const ir::Constraint& leaf) {
    return holds(ir::Constraint{leaf.value.substitute(dims, symbols), leaf.is_equality});
  });
}

Condition simplify(const Condition& c, const ir::Bounds& bounds) {
  return transform(c, [&](const ir::Constraint& leaf) {
    const auto simpler = ir::simplify(ir::Guard{leaf}, bounds);
    return simpler ? holds(*simpler) : truth(false);
  });
}

ir::Guard conjuncts(const Condition& c) {
  if (c.kind == Condition::Kind::Leaf) return {c.constraint};
  ir::Guard guard;
  if (c.kind == Condition::Kind::All) {
    for (const Condition& part : c.parts) {
      if (part.kind == Condition::Kind::Leaf) guard.push_back(part.constraint);
    }
  }
  return guard;
}

Affine rewrite(const Affine& e,
               const std::function<Affine(AtomKind, const Affine&, const Affine&)>& atom) {
  Affine sum = e.offset();
  for (const ir::AffineTerm& term : e.terms()) {
    const ir::AffineAtom& old = *term.atom;
    const Affine fresh = old.is_variable()
                             ? of_atom(term)
                             : atom(old.kind, rewrite(old.lhs, atom), rewrite(old.rhs, atom));
    sum = sum + fresh * term.coefficient;
  }
  return sum;
}

Affine as_polynomial(const Affine& e) {
  return rewrite(e, [](AtomKind kind, const Affine& a, const Affine& b) {
    if (kind == AtomKind::FloorDiv) return quotient(a, b);
    if (kind == AtomKind::Mod) return a - quotient(a, b) * b;
    return combine(kind, a, b);
  });
}

}  // namespace isoform::verify
