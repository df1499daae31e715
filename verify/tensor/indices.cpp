#include "verify/tensor/indices.h"

#include <algorithm>
#include <cmath>

#include "verify/scalar/fold.h"

namespace isoform::verify {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;
using Kind = ir::Expr::Kind;

namespace {

/// Whether `value`, if it is held by a wider index, is one of `type`. The ends of 64-bit types are
/// taken a little short, so that Affines can hold them.
Condition fits(const Affine& value, ElementType type) {
  const int64_t half = int64_t{1} << (std::min(ir::bit_width(type), 61) - 1);
  const int64_t low = ir::is_signed(type) ? -half : 0;
  return within({value - low}, {2 * half});
}

bool compares_integers(const Expr& e) {
  return e->kind == Kind::Apply && ir::is_comparison(e->op) && ir::is_integer(e->args[0]->type);
}

bool compares_indices(const Expr& root) {
  bool found = false;
  ir::for_each(root, [&](const Expr& e) {
    if (!compares_integers(e)) return;
    ir::for_each(e, [&](const Expr& part) { found |= part->kind == Kind::Index; });
  });
  return found;
}

/// The value of an op on indices, if it did not wrap.
std::optional<Affine> exact_value(ScalarOp op, const Affine& a, const Affine& b,
                                  const Context& context) {
  switch (op) {
    case ScalarOp::Convert:
      return a;
    case ScalarOp::Add:
      return a + b;
    case ScalarOp::Subtract:
      return a - b;
    case ScalarOp::Multiply:
      return a * b;
    case ScalarOp::Minimum:
      return min(a, b);
    case ScalarOp::Maximum:
      return max(a, b);
    default:
      if (!context.implies(holds(ir::Guard{ir::at_least(a, 0), ir::at_least(b, 1)}))) return {};
      return op == ScalarOp::Divide ? floordiv(a, b) : mod(a, b);
  }
}

class MaskReader {
 public:
  MaskReader(Judge& judge, Context& outer) : judge_(judge), outer_(outer) {}

  Expr read(const Expr& root, const Context& here) {
    return fold_all(root, [&](const Expr& e) -> Expr {
      if (e->kind == Kind::Reduce) return under_binder(e, e->index, here);
      if (e->kind == Kind::Bind) return bound(e, here);
      return compares_integers(e) ? as_guard(e, here) : Expr();
    });
  }

 private:
  Expr under_binder(const Expr& e, const ir::Affines& sizes, const Context& here) {
    const std::optional<Context> inner = here.extended(sizes, truth(true));
    return fold(e, {read(e->args[0], here), inner ? read(e->args[1], *inner) : e->args[1]});
  }

  Expr bound(const Expr& binder, const Context& here) {
    const std::optional<Affine> value = index(binder->args[0], here);
    if (!value) return under_binder(binder, {binder->index[0] + 1}, here);
    const ir::Affines at =
        ir::join(ir::dims(here.depth()), {max(0, min(*value, binder->index[0]))});
    return read(ir::substitute(binder->args[1], at, here.depth()), here);
  }

  /// Folding has left only these four directions.
  Expr as_guard(const Expr& test, const Context& here) {
    const std::optional<Affine> a = index(test->args[0], here), b = index(test->args[1], here);
    if (!a || !b) return {};
    const ir::Constraint constraint = test->op == ScalarOp::Lt   ? ir::below(*a, *b)
                                      : test->op == ScalarOp::Le ? ir::at_least(*b, *a)
                                                                 : ir::equal(*a, *b);
    const bool is_negated = test->op == ScalarOp::Ne;
    return Expr::if_else({constraint}, boolean(!is_negated), boolean(is_negated));
  }

  std::optional<Affine> index(const Expr& value, const Context& here) {
    return as_index(value, here, [&](const Expr& datum) -> std::optional<Affine> {
      const int depth = outer_.depth();
      const Expr outside = ir::substitute(
          datum, ir::join(ir::dims(depth), ir::Affines(here.depth() - depth, 0)), depth);
      if (ir::substitute(outside, ir::dims(depth), here.depth()) != datum) return {};
      return judge_.symbol_for(outside, outer_);
    });
  }

  Judge& judge_;
  Context& outer_;
};

}  // namespace

std::optional<Affine> as_index(const Expr& value, const Context& context, const NameDatum& name) {
  using enum ScalarOp;
  if (value->kind == Kind::Index) return value->index[0];
  if (value->kind == Kind::Constant && std::abs(value->value.to_float()) < 0x1p50) {
    return static_cast<int64_t>(value->value.to_float());
  }
  constexpr ScalarOp kKnown[] = {Convert, Add,       Subtract, Multiply,
                                 Divide,  Remainder, Minimum,  Maximum};
  if (value->kind != Kind::Apply || ir::is_float(value->args[0]->type) ||
      value->type == ElementType::I1 || std::ranges::count(kKnown, value->op) == 0) {
    return name(value);
  }
  const std::optional<Affine> a = as_index(value->args.front(), context, name);
  const std::optional<Affine> b =
      value->args.size() > 1 ? as_index(value->args.back(), context, name) : a;
  const std::optional<Affine> exact =
      a && b ? exact_value(value->op, *a, *b, context) : std::nullopt;
  const bool may_wrap = value->op == Convert
                            ? !holds_every(value->type, value->args[0]->type)
                            : value->op == Add || value->op == Subtract || value->op == Multiply;
  return exact && (!may_wrap || context.implies(fits(*exact, value->type))) ? exact : name(value);
}

bool equal_by_masks(Judge& judge, const Expr& a, const Expr& b, const Context& context) {
  if (!compares_indices(a) && !compares_indices(b)) return false;
  Context with_data = context;
  MaskReader reader(judge, with_data);
  const Expr x = reader.read(a, context), y = reader.read(b, context);
  return (x != a || y != b) && judge.equal(x, y, with_data);
}

}  // namespace isoform::verify
