#include "verify/tensor/whole_sums.h"

#include <cmath>

#include "verify/scalar/fold.h"
#include "verify/tensor/outer.h"

namespace isoform::verify {
namespace {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;

/// An integer expression as if it could not wrap, and the most that its magnitude is then.
struct Unwrapped {
  Expr real;
  Affine bound;
};

class Unwrapper {
 public:
  Unwrapper(Judge& judge, ElementType real) : judge_(judge), real_(real) {}

  std::optional<Unwrapped> operator()(const Expr& e, const Context& context) const {
    if (e->kind == Expr::Kind::Reduce) return sum(e, context);
    const bool adds = applies(e, ScalarOp::Add) || applies(e, ScalarOp::Subtract);
    if (e->kind != Expr::Kind::If && !applies(e, ScalarOp::Multiply) &&
        !(adds && first_reduction(e)))
      return leaf(e, context);
    const auto a = (*this)(e->args[0], context), b = (*this)(e->args[1], context);
    if (!a || !b) return std::nullopt;
    if (e->kind == Expr::Kind::If)
      return {{Expr::if_else(e->guard, a->real, b->real), a->bound + b->bound}};
    return {
        {Expr::apply(e->op, {a->real, b->real}), adds ? a->bound + b->bound : a->bound * b->bound}};
  }

 private:
  std::optional<Unwrapped> sum(const Expr& e, const Context& context) const {
    const std::optional<Context> inner = context.extended(e->index, truth(true));
    if (e->op != ScalarOp::Add || !inner) return std::nullopt;
    const auto first = (*this)(e->args[0], context), term = (*this)(e->args[1], *inner);
    if (!first || !term) return std::nullopt;
    return {{Expr::reduce(e->op, e->first_dim, e->index, first->real, term->real),
             first->bound + ir::product(e->index) * term->bound}};
  }

  std::optional<Unwrapped> leaf(Expr e, const Context& context) const {
    while (applies(e, ScalarOp::Convert) && ir::includes(e->type, e->args[0]->type))
      e = Expr(e->args[0]);
    const Expr real = fold_all(Expr::convert(real_, e));
    // Quantized values and their differences. Z3 is asked only if the type does not tell.
    constexpr double kLargest = 256;
    if (e->kind == Expr::Kind::Constant && std::abs(e->value.to_float()) <= kLargest)
      return {{real, std::abs(e->value.to_int())}};
    const auto end = [&](double value) {
      return Expr::constant(ir::Scalar::of_float(e->type, value));
    };
    const Expr is_within =
        Expr::apply(ScalarOp::And, {Expr::apply(ScalarOp::Ge, {e, end(-kLargest)}),
                                    Expr::apply(ScalarOp::Le, {e, end(kLargest)})});
    if (ir::bit_width(e->type) > 8 && !judge_.equal(is_within, boolean(true), context))
      return std::nullopt;
    return {{real, static_cast<int64_t>(kLargest)}};
  }

  Judge& judge_;
  ElementType real_;
};

}  // namespace

Expr with_real_sums(Judge& judge, const Expr& e, const Context& context) {
  if (e->kind != Expr::Kind::Apply || !ir::is_float(e->type) || !first_reduction(e)) return e;
  if (!applies(e, ScalarOp::Convert) || e->args[0]->type != ElementType::I32) {
    ir::ExprNode node = *e;
    for (Expr& argument : node.args) argument = with_real_sums(judge, argument, context);
    return Expr::of(std::move(node));
  }
  // Sums and products that wrap on the way end right, if the whole is in range.
  const std::optional<Unwrapped> sum =
      ir::is_narrow_float(e->type) ? std::nullopt : Unwrapper(judge, e->type)(e->args[0], context);
  if (!sum || !context.implies(holds(at_least(std::numeric_limits<int32_t>::max(), sum->bound))))
    return e;
  judge.trust(kWholeNumbers);
  return sum->real;
}

}  // namespace isoform::verify
