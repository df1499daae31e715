#include "codegen/plan/running_total.h"

namespace isoform::codegen {

using ir::Expr;
using ir::ScalarOp;

RunningTotal::RunningTotal(ScalarOp combiner, ElementType element)
    : combiner_(combiner),
      element_(element),
      kept_(combiner == ScalarOp::Add && ir::is_float(element) ? ElementType::F64 : element),
      keeps_loss_(combiner == ScalarOp::Add && element == ElementType::F64) {}

RunningTotal::State RunningTotal::start(const Expr& initial) const {
  State state{Expr::convert(kept_, initial)};
  if (keeps_loss_) state.push_back(Expr::constant({kept_, 0}));
  return state;
}

RunningTotal::State RunningTotal::next(const State& state, const Expr& term) const {
  const Expr total = Expr::apply(combiner_, {state[0], Expr::convert(kept_, term)});
  if (!keeps_loss_) return {total};
  const auto plus = [](const Expr& a, const Expr& b) { return Expr::apply(ScalarOp::Add, {a, b}); };
  const auto minus = [](const Expr& a, const Expr& b) {
    return Expr::apply(ScalarOp::Subtract, {a, b});
  };
  const Expr taken = minus(total, state[0]);
  return {total, plus(state[1], plus(minus(state[0], minus(total, taken)), minus(term, taken)))};
}

Expr RunningTotal::value(const State& state) const {
  if (!keeps_loss_) {
    // As the op is defined: a narrow float's sum is an f32 first.
    const bool is_widened = kept_ != element_;
    return Expr::convert(element_,
                         is_widened ? Expr::convert(ElementType::F32, state[0]) : state[0]);
  }
  // Adding nothing would lose the sign of a zero, and beside an infinity the loss is NaN.
  const Expr corrects = Expr::apply(
      ScalarOp::Gt, {Expr::apply(ScalarOp::Abs, {state[1]}), Expr::constant({kept_, 0})});
  return Expr::apply(ScalarOp::Select, {corrects, Expr::apply(ScalarOp::Add, state), state[0]});
}

}  // namespace isoform::codegen
