// What Z3 is told must allow what the evaluators compute. An encoding that forbids a true result
// can prove anything of it, and no test of true or false rules need notice.

#include <gtest/gtest.h>

#include <cmath>

#include "ir/scalar/evaluate.h"
#include "verify/index/problem.h"
#include "verify/scalar/fold.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {
namespace {

using ir::Expr;
using ir::Scalar;
using ir::ScalarOp;
using enum ElementType;

/// That `e` has the value of the same expression when it is evaluated.
Expr has_its_value(const Expr& e) {
  const Expr value = fold_all(e);
  const double number = value->value.to_float();
  if (std::isnan(number)) return Expr::apply(ScalarOp::Ne, {e, e});
  const Expr is_equal = Expr::apply(ScalarOp::Eq, {e, value});
  if (e->type != F32 || number != 0) return is_equal;
  const Expr sign = Expr::apply(std::signbit(number) ? ScalarOp::Lt : ScalarOp::Ge,
                                {Expr::bitcast(I32, e), Expr::constant({I32, 0})});
  return Expr::apply(ScalarOp::And, {is_equal, sign});
}

std::vector<Expr> operands_of(ElementType type) {
  const std::vector<double> floats{0.0, -0.0, 2.5, -2.5, INFINITY, -INFINITY, NAN};
  std::vector<Expr> operands;
  if (type == F32) {
    for (const double x : floats) operands.push_back(Expr::constant(Scalar::of_float(type, x)));
  } else {
    for (const int n : {0, 1, 2, 9, -1, -128}) {
      operands.push_back(Expr::constant(Scalar::of_int(type, n)));
    }
  }
  return operands;
}

/// Z3 gives values for a lemma's variables only if it finds that the facts can hold.
bool is_consistent(std::vector<Expr> facts) {
  return !solve(Lemma{{I1}, std::move(facts), boolean(true), boolean(false)}).values.empty();
}

TEST(ScalarEncoding, AllowsWhatEachOpGives) {
  for (const ElementType type : {F32, I8, U8}) {
    const std::vector<Expr> operands = operands_of(type);
    for (const ir::ScalarOpInfo& op : ir::scalar_ops()) {
      if (op.op >= ScalarOp::Select || (op.accepts & ir::type_class(type)) == 0) continue;
      std::vector<Expr> facts;
      for (const Expr& x : operands) {
        if (op.arity == 1) {
          facts.push_back(has_its_value(Expr::apply(op.op, {x})));
          continue;
        }
        for (const Expr& y : operands) facts.push_back(has_its_value(Expr::apply(op.op, {x, y})));
      }
      EXPECT_TRUE(is_consistent(facts)) << op.name << " of " << ir::name(type);
    }
  }
}

TEST(ScalarEncoding, AllowsWhatEachConversionGives) {
  for (const ElementType from : {F32, I8, U8}) {
    std::vector<Expr> facts;
    for (const Expr& x : operands_of(from)) {
      for (const ElementType to : {I1, I8, U16, I32, F16, F32}) {
        facts.push_back(has_its_value(Expr::convert(to, x)));
      }
    }
    EXPECT_TRUE(is_consistent(facts)) << ir::name(from);
  }
}

Answer answer_of_z3(const Condition& condition) {
  const Condition* conjuncts[] = {&condition};
  std::vector<const ir::AffineAtom*> atoms;
  return solve(Problem::of(conjuncts, atoms), Patience::Long).answer;
}

TEST(IndexEncoding, AllowsWhatEachOperationGivesAndNothingElse) {
  using enum ir::AffineAtom::Kind;
  for (const auto kind : {Product, FloorDiv, Mod, Min, Max}) {
    Condition pinned, agree;
    int symbols = 0;
    for (const int a : {-4, -3, 0, 2, 3}) {
      for (const int b : {1, 3}) {
        const ir::Affine x = ir::Affine::symbol(symbols++), y = ir::Affine::symbol(symbols++);
        pinned = std::move(pinned) && same({x, y}, {a, b});
        agree = std::move(agree) && same({combine(kind, x, y)}, {combine(kind, a, b)});
      }
    }
    EXPECT_EQ(answer_of_z3(pinned && agree), Answer::Satisfiable) << static_cast<int>(kind);
    EXPECT_EQ(answer_of_z3(pinned && !agree), Answer::Unsatisfiable) << static_cast<int>(kind);
  }
}

}  // namespace
}  // namespace isoform::verify
