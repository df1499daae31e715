#include "verify/plan/match.h"

#include "verify/scalar/fold.h"

namespace isoform::verify {
namespace {

using ir::Expr;
using ir::ScalarOp;

constexpr int64_t kCostOfSolver = 200;

std::optional<ir::Affine> as_index(const Expr& e) {
  if (e->kind == Expr::Kind::Index) return e->index[0];
  if (e->kind == Expr::Kind::Constant && e->type == ElementType::I64) return e->value.to_int();
  return std::nullopt;
}

Expr negated(const Expr& e) {
  return applies(e, ScalarOp::Negate) ? e->args[0] : folded(ScalarOp::Negate, {e});
}

bool is_step_of_sum(const Expr& e) { return e->kind == Expr::Kind::Reduce && e->index.empty(); }

}  // namespace

bool Matcher::same(const Expr& actual, const Expr& wanted) {
  if (actual == wanted) return true;
  if (actual->type != wanted->type) return false;
  const std::pair key(actual.get(), wanted.get());
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  matching_.budget.spend();
  alive_.insert(alive_.end(), {actual, wanted});
  return known_[key] = compare(actual, wanted);
}

bool Matcher::compare(const Expr& actual, const Expr& wanted) {
  for (const Expr& e : {actual, wanted}) {
    if (e->kind == Expr::Kind::If) return same_by_cases(actual, wanted, e->guard);
  }
  if (is_step_of_sum(actual)) return same(folded(actual->op, actual->args), wanted);
  if (wanted->kind == Expr::Kind::Reduce && !is_step_of_sum(wanted)) {
    return same_reduction(actual, wanted);
  }
  if (applies(actual, ScalarOp::Fma) && !applies(wanted, ScalarOp::Fma)) {
    return same_when_fused(actual, wanted);
  }
  if (is_step_of_sum(wanted)) return same(actual, folded(wanted->op, wanted->args));
  if (const auto a = as_index(actual), b = as_index(wanted); a && b) return same_index(*a, *b);
  if (actual->kind != wanted->kind) return false;
  switch (actual->kind) {
    case Expr::Kind::Read:
      return actual->source == wanted->source && same_index(actual->index[0], wanted->index[0]);
    case Expr::Kind::Apply:
      return actual->op == wanted->op && same_arguments(actual, wanted);
    case Expr::Kind::Bind:
      return actual->index == wanted->index && same(actual->args[0], wanted->args[0]) &&
             same_inside({actual->index[0] + 1}, actual->args[1], wanted->args[1]);
    default:
      return false;
  }
}

bool Matcher::same_index(const ir::Affine& a, const ir::Affine& b) {
  const ir::Affine difference = region_.simplify(a - b);
  if (difference == 0 || region_.simplify(as_polynomial(difference)) == 0) return true;
  matching_.budget.spend(kCostOfSolver);
  const std::optional<Point> exception = region_.find_exception(holds(ir::equal(difference, 0)));
  if (exception) matching_.suspects.push_back(*exception);
  return !exception;
}

bool Matcher::same_arguments(const Expr& actual, const Expr& wanted) {
  for (size_t k = 0; k < actual->args.size(); ++k) {
    if (!same(actual->args[k], wanted->args[k])) return false;
  }
  return true;
}

bool Matcher::same_by_cases(const Expr& actual, const Expr& wanted, const ir::Guard& guard) {
  for (const bool holds : {true, false}) {
    const auto side = [&](const Expr& e) {
      return e->kind == Expr::Kind::If && e->guard == guard ? e->args[holds ? 0 : 1] : e;
    };
    if (side(actual) == side(wanted)) continue;
    // Where both have the guard, it is rarely decided, and asking costs more than matching.
    const auto is_void = [&] {
      matching_.budget.spend(kCostOfSolver);
      return region_.proves(holds ? !verify::holds(guard) : verify::holds(guard));
    };
    const bool is_shared = actual->guard == wanted->guard;
    if (!is_shared && is_void()) continue;
    if (Matcher(matching_, region_.where(guard, holds)).same(side(actual), side(wanted))) continue;
    if (!is_shared || !is_void()) return false;
  }
  return true;
}

bool Matcher::same_when_fused(const Expr& fma, const Expr& wanted) {
  const Expr &x = fma->args[0], &y = fma->args[1], &addend = fma->args[2];
  const Expr product = folded(ScalarOp::Multiply, {x, y});
  if (is_identity(addend, ScalarOp::Add) && same(product, wanted)) return true;
  if (is_identity(product, ScalarOp::Add) && (is_constant(x, 0) || is_constant(y, 0))) {
    return same(addend, wanted);
  }
  if (is_step_of_sum(wanted)) {
    return with(Liberty::FusedMultiplyAdd,
                same(product, wanted->args[1]) && same(addend, wanted->args[0]));
  }
  if (matching_.numerics == Numerics::Strict) return false;
  const auto is = [&](ScalarOp op, const Expr& a, const Expr& b) {
    const Expr unfused = folded(op, {a, b});
    return (unfused->kind == wanted->kind && unfused->op == wanted->op) && same(unfused, wanted);
  };
  return with(Liberty::FusedMultiplyAdd,
              is(ScalarOp::Add, addend, product) || is(ScalarOp::Add, product, addend) ||
                  is(ScalarOp::Subtract, product, negated(addend)) ||
                  is(ScalarOp::Subtract, addend, folded(ScalarOp::Multiply, {negated(x), y})));
}

bool Matcher::same_inside(const ir::Amounts& sizes, const Expr& actual, const Expr& wanted) {
  return Matcher(matching_, region_.extended(sizes)).same(actual, wanted);
}

bool Matcher::with(Liberty liberty, bool is_taken) {
  if (is_taken) matching_.liberties.insert(liberty);
  return is_taken;
}

}  // namespace isoform::verify
