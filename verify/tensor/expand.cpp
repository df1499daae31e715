#include "verify/tensor/expand.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "verify/scalar/fold.h"
#include "verify/tensor/outer.h"

namespace isoform::verify {

using ir::Affine;
using ir::Affines;
using ir::Expr;
using ir::ScalarOp;

namespace {

Summands operator+(Summands a, Summands b) {
  std::ranges::move(b, std::back_inserter(a));
  return a;
}

bool reduces(const Expr& e, ScalarOp combiner) {
  return e->kind == Expr::Kind::Reduce && e->op == combiner;
}

/// Whether a conversion keeps sums and products: it wraps an integer, or loses nothing.
bool keeps_arithmetic(const Expr& e, const Premises& premises) {
  const Expr& operand = e->args[0];
  if (e->type == ElementType::I1) return false;
  // f16 and bf16 stop counting exactly at 2048 and 256, which real axes pass.
  if (operand->kind == Expr::Kind::Index) return ir::accumulator_type(e->type) == e->type;
  if (ir::is_float(e->type)) {
    return ir::is_float(operand->type) &&
           (premises.has_one_float_type || holds_every(e->type, operand->type));
  }
  return ir::is_integer(operand->type) && ir::bit_width(e->type) <= ir::bit_width(operand->type);
}

bool is_used(const Summand& s, int dim) {
  bool used = false;
  const auto note = [&](const Affine& e) { used |= e.uses_dim(dim); };
  transform(s.where, [&](const ir::Constraint& c) {
    note(c.value);
    return holds(c);
  });
  for (const Expr& factor : s.factors) {
    ir::for_each(factor, [&](const Expr& e) {
      for (const Affine& index : e->index) note(index);
      for (const ir::Constraint& c : e->guard) note(c.value);
    });
  }
  return used;
}

/// `s` over another box, in terms of whose dimensions `point` gives the old ones.
Summand reboxed(Summand s, Affines sizes, const Affines& point) {
  const Affines index = s.at(point);
  s.sizes = std::move(sizes);
  if (index.size() == s.inner_depth() && point == s.own_dims()) return s;
  s.where = substitute(s.where, index);
  for (Expr& factor : s.factors) factor = ir::substitute(factor, index, s.inner_depth());
  return s;
}

Summand without_dim(Summand s, int k) {
  Affines sizes = s.sizes, point = ir::dims(static_cast<int>(sizes.size()) - 1, s.depth);
  sizes.erase(sizes.begin() + k);
  point.insert(point.begin() + k, 0);
  return reboxed(std::move(s), std::move(sizes), point);
}

Expr zero_unless(const Expr& mask, const Expr& value) {
  return Expr::apply(ScalarOp::Select, {mask, value, Expr::constant({value->type, 0})});
}

/// select(mask, x, 0), where the mask comes of integers and booleans that are read from tensors.
bool is_masked_by_data(const Expr& e) {
  if (!applies(e, ScalarOp::Select) || e->args[2] != Expr::constant({e->type, 0}) ||
      first_choice(e->args[0])) {
    return false;
  }
  bool has_floats = false;
  ir::for_each(e->args[0], [&](const Expr& part) { has_floats |= ir::is_float(part->type); });
  return !has_floats;
}

/// A sum along dimension k, with a factor that is zero unless k equals `position`, is the one term
/// at that position. `factor` is that factor.
std::optional<Summand> term_at(const Summand& s, size_t factor, int k, const Expr& position) {
  if (is_used({.depth = s.depth, .where = s.where, .factors = {position}}, s.depth + k)) return {};
  Summand term = without_dim(s, k);
  const int depth = term.inner_depth();
  Affines unbound = ir::dims(depth), bound = unbound;
  unbound.insert(unbound.begin() + s.depth + k, 0);
  bound.insert(bound.begin() + s.depth + k, Affine::dim(depth));
  const Expr at = ir::substitute(position, unbound, depth);
  for (size_t f = 0; f < s.factors.size(); ++f) {
    const Expr& value = f == factor ? s.factors[f]->args[1] : s.factors[f];
    term.factors[f] =
        is_used({.factors = {value}}, s.depth + k)
            ? Expr::bind(depth, at, s.sizes[k] - 1, ir::substitute(value, bound, depth + 1))
            : ir::substitute(value, unbound, depth);
  }
  const Expr is_inside =
      Expr::apply(ScalarOp::And, {Expr::apply(ScalarOp::Le, {Expr::index(0), at}),
                                  Expr::apply(ScalarOp::Lt, {at, Expr::index(s.sizes[k])})});
  term.factors[factor] = fold_all(zero_unless(is_inside, term.factors[factor]));
  return term;
}

/// Without a dimension that an equality with data leaves one value of, if there is such.
Summand sifted(Summand s) {
  for (size_t f = 0; f < s.factors.size(); ++f) {
    if (!is_masked_by_data(s.factors[f]) || !applies(s.factors[f]->args[0], ScalarOp::Eq)) continue;
    const std::vector<Expr>& sides = s.factors[f]->args[0]->args;
    for (int k = 0; k < std::ssize(s.sizes); ++k) {
      if (sides[1] != Expr::index(Affine::dim(s.depth + k))) continue;
      if (std::optional<Summand> term = term_at(s, f, k, sides[0])) return std::move(*term);
    }
  }
  return s;
}

class Expander {
 public:
  enum class Goal : uint8_t { Polynomial, Factors, Operands, Terms };

  Expander(Goal goal, const Premises* premises, ScalarOp combiner = ScalarOp::Add)
      : goal_(goal), premises_(premises), combiner_(combiner) {}

  std::optional<Summands> run(const Expr& e, int depth) {
    Summands all = goal_ == Goal::Terms ? terms_of(e, depth) : expand(e, depth);
    if (budget_ < 0) return {};
    return all;
  }

 private:
  Summands expand(const Expr& e, int depth) {
    if (--budget_ < 0) return {};
    if (e->kind == Expr::Kind::If) return branches(e->guard, e->args[0], e->args[1], depth);
    if (premises_) {
      if (e->kind == Expr::Kind::Constant && std::isfinite(e->value.to_float())) {
        return number({e->value.to_float(), e->value.bits}, depth);
      }
      if (e->kind == Expr::Kind::Index) return polynomial_of(e->index[0], depth);
      if (is_arithmetic(e, *premises_)) return arithmetic(e, depth);
      if (is_masked_by_data(e)) return masked(e->args[0], e->args[1], depth);
    } else if (goal_ == Goal::Operands) {
      if (reduces(e, combiner_)) return expand(e->args[0], depth) + terms_of(e, depth);
      if (applies(e, combiner_)) return expand(e->args[0], depth) + expand(e->args[1], depth);
    }
    if (const Expr choice = first_choice(e); choice && choice->kind == Expr::Kind::If) {
      const ir::Guard& guard = choice->guard;
      return branches(guard, take_branch(e, guard, true), take_branch(e, guard, false), depth);
    }
    return {{.depth = depth, .factors = {e}}};
  }

  Summands arithmetic(const Expr& e, int depth) {
    const auto arg = [&](size_t k) { return expand(e->args[k], depth); };
    const auto negated = [&](Summands x) {
      return times(std::move(x), number(Coefficient::of(-1), depth));
    };
    if (e->kind == Expr::Kind::Reduce) return arg(0) + terms_of(e, depth);
    switch (e->op) {
      case ScalarOp::Add:
        return arg(0) + arg(1);
      case ScalarOp::Subtract:
        return arg(0) + negated(arg(1));
      case ScalarOp::Negate:
        return negated(arg(0));
      case ScalarOp::Multiply:
        return times(arg(0), arg(1));
      case ScalarOp::Divide:
        return times(arg(0), reciprocal(e->args[1], depth));
      case ScalarOp::Rsqrt:
        return reciprocal(Expr::apply(ScalarOp::Sqrt, e->args), depth);
      default:
        return arg(0);
    }
  }

  /// The mask is one more factor, of 1 or 0. Where it is false, it hides what is not finite.
  Summands masked(const Expr& mask, const Expr& value, int depth) {
    Summands all = expand(value, depth);
    const Expr one = Expr::constant(ir::Scalar::of_int(value->type, 1));
    for (Summand& s : all) {
      const Expr here = ir::substitute(mask, ir::dims(depth), s.inner_depth());
      if (goal_ == Goal::Polynomial) s.factors.push_back(one);
      s.factors.back() = zero_unless(here, s.factors.back());
    }
    return all;
  }

  Summands number(const Coefficient& c, int depth) const {
    if (goal_ == Goal::Factors || c.real == 0) return {};
    return {{.depth = depth, .coefficient = c}};
  }

  Summands reciprocal(const Expr& e, int depth) {
    if (e->kind == Expr::Kind::Constant && std::isnormal(e->value.to_float())) {
      return number({1.0L / e->value.to_float()}, depth);
    }
    const Expr one = Expr::constant(ir::Scalar::of_float(e->type, 1));
    return expand(Expr::apply(ScalarOp::Divide, {one, e}), depth);
  }

  Summands polynomial_of(const Affine& e, int depth) {
    if (goal_ == Goal::Factors) return {};
    Summands sum = number(Coefficient::of(e.offset()), depth);
    for (const auto& [atom, coefficient] : e.terms()) {
      Summands term{{.depth = depth, .factors = {Expr::index(Affine::of_terms({{atom, 1}}, 0))}}};
      if (atom->kind == ir::AffineAtom::Kind::Product) {
        term = times(polynomial_of(atom->lhs, depth), polynomial_of(atom->rhs, depth));
      }
      sum = std::move(sum) + times(std::move(term), number(Coefficient::of(coefficient), depth));
    }
    return sum;
  }

  Summands times(Summands a, Summands b) {
    if (goal_ == Goal::Factors) return std::move(a) + std::move(b);
    budget_ -= static_cast<int64_t>(a.size() * b.size());
    if (budget_ < 0) return {};
    Summands products;
    for (const Summand& x : a) {
      for (const Summand& y : b) {
        const Affines sizes = ir::join(x.sizes, y.sizes);
        Summand left = reboxed(x, sizes, x.own_dims());
        Summand right =
            reboxed(y, sizes, ir::dims(static_cast<int>(y.sizes.size()), x.inner_depth()));
        products.push_back({x.depth, sizes, std::move(left.where) && std::move(right.where),
                            x.coefficient * y.coefficient,
                            ir::join(std::move(left.factors), right.factors)});
      }
    }
    return products;
  }

  Summands branches(const ir::Guard& guard, const Expr& then, const Expr& otherwise, int depth) {
    const auto restricted = [&](const Expr& e, const Condition& where) {
      Summands all = expand(e, depth);
      for (Summand& s : all) s.where = std::move(s.where) && where;
      return all;
    };
    return restricted(then, holds(guard)) + restricted(otherwise, !holds(guard));
  }

  Summands terms_of(const Expr& reduction, int depth) {
    Summands all;
    for (Summand& s :
         expand(reduction->args[1], depth + static_cast<int>(reduction->index.size()))) {
      s.depth = depth;
      s.sizes = ir::join(reduction->index, s.sizes);
      if (premises_) s = sifted(std::move(s));
      all = std::move(all) + without_idle_dims(std::move(s), reduction->type);
    }
    return all;
  }

  /// A dimension that nothing uses only repeats the summand.
  Summands without_idle_dims(Summand s, ElementType type) {
    Affine repeats = 1;
    const bool is_set = goal_ == Goal::Factors || (!premises_ && is_idempotent(combiner_, type));
    for (int k = static_cast<int>(s.sizes.size()); k-- > 0;) {
      const Affine size = s.sizes[k];
      if (size != 1 && (!(is_set || premises_) || is_used(s, s.depth + k))) continue;
      s = without_dim(std::move(s), k);
      if (is_set) s.where = std::move(s.where) && holds(ir::at_least(size, 1));
      repeats = repeats * size;
    }
    const int depth = s.depth;
    if (is_set || repeats == 1) return {std::move(s)};
    return times({std::move(s)}, polynomial_of(repeats, depth));
  }

  Goal goal_;
  const Premises* premises_;  ///< Null unless the goal is arithmetic.
  ScalarOp combiner_;
  int64_t budget_ = 100'000;
};

}  // namespace

bool is_arithmetic(const Expr& e, const Premises& premises) {
  const bool is_real = ir::is_float(e->type);
  if (is_real && premises.numerics == Numerics::Strict) return false;
  if (e->kind != Expr::Kind::Apply) return reduces(e, ScalarOp::Add);
  switch (e->op) {
    case ScalarOp::Add:
    case ScalarOp::Subtract:
    case ScalarOp::Multiply:
    case ScalarOp::Negate:
    case ScalarOp::Rsqrt:
      return true;
    case ScalarOp::Divide:
      return is_real && !is_constant(e->args[0], 1);
    case ScalarOp::Convert:
      return keeps_arithmetic(e, premises);
    default:
      return false;
  }
}

std::optional<Summands> expand_polynomial(const Expr& e, int depth, const Premises& premises) {
  return Expander(Expander::Goal::Polynomial, &premises).run(e, depth);
}

std::optional<Summands> expand_factors(const Expr& e, int depth, const Premises& premises) {
  return Expander(Expander::Goal::Factors, &premises).run(e, depth);
}

std::optional<Summands> expand_operands(const Expr& e, int depth, ScalarOp combiner,
                                        bool only_terms) {
  const auto goal = only_terms ? Expander::Goal::Terms : Expander::Goal::Operands;
  return Expander(goal, nullptr, combiner).run(e, depth);
}

bool is_idempotent(ScalarOp combiner, ElementType type) {
  if (combiner == ScalarOp::Add || combiner == ScalarOp::Multiply) return type == ElementType::I1;
  return combiner != ScalarOp::Xor;
}

}  // namespace isoform::verify
