#include "codegen/plan/instantiate.h"

#include <algorithm>
#include <utility>

#include "codegen/plan/exprs.h"
#include "ir/scalar/evaluate.h"
#include "support/scratch.h"

namespace isoform::codegen {
namespace {

using ir::Affine;
using ir::Expr;
using ir::ScalarOp;

bool is_constant_expr(const Expr& e) { return e->kind == Expr::Kind::Constant; }

Expr fold_scalars(const Expr& e) {
  if (e->kind != Expr::Kind::Apply) return e;
  if (e->op == ScalarOp::Select && is_constant_expr(e->args[0])) {
    return e->args[e->args[0]->value.bits != 0 ? 1 : 2];
  }
  if (!std::ranges::all_of(e->args, is_constant_expr)) return e;
  std::vector<ir::Scalar> arguments;
  for (const Expr& argument : e->args) arguments.push_back(argument->value);
  return Expr::constant(ir::evaluate(e->op, e->type, arguments));
}

bool bounds_one_dim(const ir::Constraint& constraint) {
  const auto terms = constraint.value.terms();
  return terms.size() == 1 && terms[0].atom->kind == ir::AffineAtom::Kind::Dim;
}

/// Walks one scope of a definition: its dimensions and its context stay the same throughout.
class Instantiator {
 public:
  Instantiator(ir::Affines dims, Context context, bool has_fma, const ReadOperand& read)
      : dims_(std::move(dims)), context_(std::move(context)), has_fma_(has_fma), read_(read) {}

  Expr operator()(const Expr& e) {
    if (const auto found = done_.find(e.get()); found != done_.end()) return found->second;
    return done_[e.get()] = visit(e);
  }

 private:
  Expr visit(const Expr& e) {
    switch (e->kind) {
      case Expr::Kind::Constant:
        return e;
      case Expr::Kind::Index: {
        const Affine value = place(e->index[0]);
        if (!value.is_constant()) return Expr::index(value);
        return Expr::constant(ir::Scalar::of_int(ElementType::I64, value.constant()));
      }
      case Expr::Kind::Read: {
        ir::Affines index;
        for (const Affine& position : e->index) index.push_back(place(position));
        return read_(e, index, context_);
      }
      case Expr::Kind::Apply: {
        ir::ExprNode node = *e;
        for (Expr& argument : node.args) argument = (*this)(argument);
        if (e->op == ScalarOp::Convert && ir::is_float(e->type)) {
          node.args[0] = narrow(node.args[0]);
        }
        return fold_scalars(Expr::of(std::move(node)));
      }
      case Expr::Kind::If:
        return branch(e);
      case Expr::Kind::Reduce:
        return reduce(e);
      case Expr::Kind::Bind:
        return bind(e);
    }
    return e;
  }

  Affine place(const Affine& e) const { return ir::simplify(e.substitute(dims_), context_.bounds); }

  /// Few processors convert vectors of i64 to floats.
  Expr narrow(const Expr& e) const {
    if (e->kind != Expr::Kind::Index) return e;
    const ir::Interval range = ir::range_of(e->index[0], context_.bounds);
    const bool fits = std::in_range<int32_t>(range.low) && std::in_range<int32_t>(range.high);
    return fits ? Expr::convert(ElementType::I32, e) : e;
  }

  /// Visits `e` with the definition's dimensions from `first_dim` on set to `inner`.
  Expr within(const Expr& e, int first_dim, const ir::Affines& inner, Context context) const {
    ir::Affines dims = dims_;
    dims.resize(first_dim, 0);
    return Instantiator(ir::join(std::move(dims), inner), std::move(context), has_fma_, read_)(e);
  }

  Expr guarded_by(const ir::Guard& guard, bool exactly, const Expr& e) const {
    Context context = context_;
    context.bounds = ir::assume(guard, context.bounds);
    context.ragged |= !exactly || !std::ranges::all_of(guard, bounds_one_dim);
    const auto is_empty = [](const ir::Interval& range) { return range.low > range.high; };
    if (std::ranges::any_of(context.bounds, is_empty)) return {};
    return Instantiator(dims_, std::move(context), has_fma_, read_)(e);
  }

  Expr branch(const Expr& e) {
    ir::Guard placed = e->guard;
    for (ir::Constraint& constraint : placed) constraint.value = place(constraint.value);
    const std::optional<ir::Guard> guard = ir::simplify(placed, context_.bounds);
    if (!guard) return (*this)(e->args[1]);
    if (guard->empty()) return (*this)(e->args[0]);
    const Expr then = guarded_by(*guard, true, e->args[0]);
    if (!then) return (*this)(e->args[1]);
    const bool has_opposite = guard->size() == 1 && !guard->front().is_equality;
    const ir::Guard opposite = has_opposite ? ir::Guard{{-guard->front().value - 1}} : ir::Guard{};
    const Expr otherwise = guarded_by(opposite, has_opposite, e->args[1]);
    return otherwise ? Expr::if_else(*guard, then, otherwise) : then;
  }

  Expr reduce(const Expr& e) {
    Expr sum = (*this)(e->args[0]);
    const int64_t terms = ir::product(ir::bounds_on(e->index));
    if (terms == 0 || (terms <= kFewTerms && !ir::is_open(e->index))) {
      for (int64_t k = 0; k < terms; ++k) {
        const Expr term = within(e->args[1], e->first_dim, ir::delinearize(k, e->index), context_);
        sum = accumulate(e->op, sum, term, has_fma_);
      }
      return sum;
    }
    Context context = context_;
    context.in_reduction = true;
    context.in_product |= is_sum_of_products(e);
    ir::Affines inner, loops;
    for (const Affine& size : e->index) {
      inner.push_back(size == 1 ? 0 : Affine::dim(context.depth()));
      if (size == 1) continue;
      loops.push_back(size);
      context.bounds.push_back({0, ir::bound_of(size) - 1});
    }
    return Expr::reduce(e->op, context_.depth(), loops, sum,
                        within(e->args[1], e->first_dim, inner, std::move(context)));
  }

  Expr bind(const Expr& e) {
    const Affine& last = e->index[0];
    const int64_t highest = ir::open_range(last).high;
    if (highest <= 0) return within(e->args[1], e->first_dim, {0}, context_);
    const Expr value = (*this)(e->args[0]);
    if (is_constant_expr(value) && !last.is_open()) {
      const int64_t known = ir::is_signed(value->type)
                                ? std::clamp<int64_t>(value->value.to_int(), 0, highest)
                                : std::min<uint64_t>(value->value.bits, highest);
      return within(e->args[1], e->first_dim, {known}, context_);
    }
    const int dim = context_.depth();
    Context context = context_;
    context.bounds.push_back({0, highest});
    context.data_dims |= dim_bit(dim);
    return Expr::bind(dim, value, last,
                      within(e->args[1], e->first_dim, {Affine::dim(dim)}, std::move(context)));
  }

  ir::Affines dims_;
  Context context_;
  bool has_fma_;
  const ReadOperand& read_;
  ScratchMap<const ir::ExprNode*, Expr> done_;
};

}  // namespace

Expr instantiate(const Expr& definition, const ir::Affines& index, const Context& context,
                 bool has_fma, const ReadOperand& read) {
  return Instantiator(index, context, has_fma, read)(definition);
}

bool is_fusable_product(const Expr& e) {
  return e->kind == Expr::Kind::Apply && e->op == ScalarOp::Multiply &&
         (e->type == ElementType::F32 || e->type == ElementType::F64);
}

Expr accumulate(ScalarOp combiner, const Expr& sum, const Expr& term, bool has_fma) {
  if (is_constant_expr(sum) && sum->value == ir::identity(combiner, sum->type)) return term;
  if (has_fma && combiner == ScalarOp::Add && is_fusable_product(term)) {
    return Expr::apply(ScalarOp::Fma, {term->args[0], term->args[1], sum});
  }
  return fold_scalars(Expr::apply(combiner, {sum, term}));
}

}  // namespace isoform::codegen
