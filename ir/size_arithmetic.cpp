#include "ir/size_arithmetic.h"

#include <algorithm>

#include "ir/affine/open.h"
#include "ir/scalar/evaluate.h"
#include "support/error.h"

namespace isoform::ir {
namespace {

using enum ScalarOp;

/// Rounds towards zero, as the op does.
Affine truncated_quotient(const Affine& a, const Affine& b) {
  if (const std::optional<Affine> exact = exact_quotient(a, b)) return *exact;
  return decide(at_least(a, 0)) ? floordiv(a, b.constant()) : -floordiv(-a, b.constant());
}

/// Of integers, of which at least one is open. Nothing, if the op has no such form.
std::optional<Affine> apply_to_sizes(ScalarOp op, ElementType type, const Affines& x) {
  switch (op) {
    case Convert:
      return type == ElementType::I1 ? !decide(equal(x[0], 0)) : x[0];
    case Add:
      return x[0] + x[1];
    case Subtract:
      return x[0] - x[1];
    case Multiply:
      return x[0] * x[1];
    case Negate:
      return -x[0];
    case Divide:
    case Remainder:
      if (!decide(at_least(x[1], 1))) return std::nullopt;
      if (op == Divide) return truncated_quotient(x[0], x[1]);
      return simplify(x[0] - truncated_quotient(x[0], x[1]) * x[1]);
    case Minimum:
      return settled(min(x[0], x[1]));
    case Maximum:
      return settled(max(x[0], x[1]));
    case Abs:
      return settled(max(x[0], -x[0]));
    case Sign:
      return decide(at_least(x[0], 1)) ? 1 : decide(at_least(x[0], 0)) ? 0 : -1;
    case Eq:
    case Ne:
      return decide(equal(x[0], x[1])) == (op == Eq);
    case Ge:
    case Lt:
      return decide(at_least(x[0], x[1])) == (op == Ge);
    case Le:
    case Gt:
      return decide(at_least(x[1], x[0])) == (op == Le);
    default:
      return std::nullopt;
  }
}

bool fits(const Affine& value, ElementType type) {
  const auto [low, high] = open_range(value);
  if (type == ElementType::U64) return low >= 0;
  return type == ElementType::I1 || (is_integer(type) && low >= Scalar::lowest(type).to_int() &&
                                     high <= Scalar::highest(type).to_int());
}

/// Only integers are ever open, so any other constant is carried as its bits.
Affine carried(Scalar value) {
  return is_integer(value.type) ? value.to_int() : static_cast<int64_t>(value.bits);
}

Scalar scalar_of(const Affine& carried, ElementType type) {
  if (is_integer(type)) return Scalar::of_int(type, carried.constant());
  return {type, static_cast<uint64_t>(carried.constant())};
}

}  // namespace

SizeArithmetic::Origin SizeArithmetic::origin(Value v) {
  while (std::ssize(origins_) <= v) {
    const Node& node = b_[static_cast<Value>(origins_.size())];
    Origin own = node.is(kArgument) ? Origin::Arguments
                 : node.is_open()   ? Origin::Sizes
                                    : Origin::Constants;
    for (const Value operand : node.operands) own = std::max(own, origins_[operand]);
    origins_.push_back(own);
  }
  return origins_[v];
}

std::optional<Affines> SizeArithmetic::elements(Value v) {
  if (!follows_sizes(v) || is_float(b_.element(v))) {
    const std::optional<Tensor> known = numbers(v);
    return known ? std::optional(to_affines(known->to_ints())) : std::nullopt;
  }
  const Affines shape = to_affines(b_.shape(v));
  Affines all;
  for (int64_t k = 0; k < b_.type(v).count(); ++k)
    all.push_back(element(v, to_ints(delinearize(k, shape))));
  return all;
}

std::optional<Tensor> SizeArithmetic::numbers(Value v) {
  if (!follows_sizes(v)) return origin(v) == Origin::Constants ? b_.evaluate(v) : std::nullopt;
  const Affines shape = to_affines(b_.shape(v));
  Tensor all(b_.type(v));
  for (int64_t k = 0; k < b_.type(v).count(); ++k)
    all.set(k, scalar_of(element(v, to_ints(delinearize(k, shape))), b_.element(v)));
  return all;
}

Affine SizeArithmetic::element(Value v, const Ints& index) {
  if (const auto found = known_.find({v, index}); found != known_.end()) return found->second;
  const Node& node = b_[v];
  if (node.is(kResult) && follows_sizes(v)) {  // Only the interpreter can tell.
    for (Value earlier = 0; earlier <= v; ++earlier) require_numbers(b_[earlier].type.extents());
  }
  if (node.is(kConstant) || node.is(kResult)) {
    const Affine position = linearize(to_affines(index), node.type.extents());
    return carried(b_.evaluate(v)->at(position.constant()));
  }
  std::vector<Type> types;
  for (const Value operand : node.operands) types.push_back(b_.type(operand));
  return known_[{v, index}] = evaluate(define(*node.op, types, node.attrs), node, index);
}

Affine SizeArithmetic::evaluate(const Expr& e, const Node& node, const Ints& dims) {
  const auto here = [&](const Affine& index) { return index.substitute(to_affines(dims)); };
  const auto argument = [&](int k) { return evaluate(e->args[k], node, dims); };
  const auto apply = [&](const Affines& x, const std::vector<Expr>& typed) {
    if (is_open(x)) {
      const std::optional<Affine> value = apply_to_sizes(e->op, e->type, x);
      if (value && fits(*value, e->type)) return *value;
    }
    std::vector<Scalar> numbers;
    for (size_t k = 0; k < x.size(); ++k) numbers.push_back(scalar_of(x[k], typed[k]->type));
    return carried(ir::evaluate(e->op, e->type, numbers));
  };
  Affines values;
  switch (e->kind) {
    case Expr::Kind::Constant:
      return carried(e->value);
    case Expr::Kind::Index:
      return here(e->index[0]);
    case Expr::Kind::Read:
      for (const Affine& position : e->index) values.push_back(here(position));
      return element(node.operands[e->source], to_ints(values));
    case Expr::Kind::If:
      return argument(!std::ranges::all_of(
          e->guard, [&](const Constraint& c) { return decide({here(c.value), c.is_equality}); }));
    case Expr::Kind::Bind:
      values = {settled(min(max(argument(0), 0), e->index[0]))};
      return evaluate(e->args[1], node, join(dims, to_ints(values)));
    case Expr::Kind::Reduce:
      values = {argument(0), 0};
      for (int64_t k = 0; k < product(e->index).constant(); ++k) {
        values[1] = evaluate(e->args[1], node, join(dims, to_ints(delinearize(k, e->index))));
        values[0] = apply(values, e->args);
      }
      return values[0];
    case Expr::Kind::Apply:
      if (e->op == Select) return argument(argument(0) != 0 ? 1 : 2);
      for (int k = 0; k < std::ssize(e->args); ++k) values.push_back(argument(k));
      return apply(values, e->args);
  }
  bug("unknown kind of expression");
}

}  // namespace isoform::ir
