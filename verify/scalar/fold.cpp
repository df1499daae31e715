#include "verify/scalar/fold.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "ir/scalar/evaluate.h"

namespace isoform::verify {

using ir::Expr;
using ir::ScalarOp;

namespace {

int digits(ElementType type) { return ir::info(type).digits(); }

/// A bitcast does, and so does a conversion between integers of one width.
bool keeps_bits(const ir::ExprNode& e) {
  if (e.kind != Expr::Kind::Apply) return false;
  const ElementType from = e.args[0]->type;
  return e.op == ScalarOp::Bitcast ||
         (e.op == ScalarOp::Convert && ir::is_integer(from) && ir::is_integer(e.type) &&
          ir::bit_width(from) == ir::bit_width(e.type));
}

Expr fold_conversion(ir::ExprNode node) {
  const Expr inner = node.args[0];
  if (inner->type == node.type) return inner;
  if (keeps_bits(node) && keeps_bits(*inner)) {
    node.op = ScalarOp::Bitcast;
    node.args = inner->args;
    return fold_conversion(std::move(node));
  }
  if (ir::is_integer(inner->type) && ir::is_integer(node.type)) node.op = ScalarOp::Convert;
  if (!applies(inner, node.op)) return Expr::of(std::move(node));
  const Expr& origin = inner->args[0];
  // From an integer, a narrower integer wraps; from the float that holds it, it saturates.
  const bool would_saturate = !ir::is_float(origin->type) && ir::is_float(inner->type) &&
                              ir::is_integer(node.type) && !holds_every(node.type, origin->type);
  const bool only_wraps = ir::is_integer(origin->type) && ir::is_integer(inner->type) &&
                          ir::is_integer(node.type) &&
                          ir::bit_width(node.type) <= ir::bit_width(inner->type);
  if (node.op == ScalarOp::Convert && !only_wraps &&
      (!holds_every(inner->type, origin->type) || would_saturate)) {
    return Expr::of(std::move(node));
  }
  node.args = {origin};
  return fold_conversion(std::move(node));
}

Expr exact_reciprocal(const Expr& e) {
  if (e->kind != Expr::Kind::Constant || !ir::is_float(e->type)) return {};
  int exponent = 0;
  const double value = e->value.to_float();
  const ir::Scalar inverse = ir::Scalar::of_float(e->type, 1 / value);
  const bool is_exact =
      std::abs(std::frexp(value, &exponent)) == 0.5 && inverse.to_float() * value == 1;
  return is_exact ? Expr::constant(inverse) : Expr();
}

Expr normalized(const Expr& e, std::vector<Expr> args) {
  const auto make = [](ScalarOp op, const std::vector<Expr>& operands) {
    return normalized(Expr::apply(op, operands), operands);
  };
  if (is_unknown_function(e)) return fold(e, std::move(args));
  if (e->op == ScalarOp::Negate && applies(args[0], e->op)) return args[0]->args[0];
  if (e->op == ScalarOp::Subtract) {
    return make(ScalarOp::Add, {args[0], make(ScalarOp::Negate, {args[1]})});
  }
  if (const Expr inverse = e->op == ScalarOp::Divide ? exact_reciprocal(args[1]) : Expr()) {
    return make(ScalarOp::Multiply, {args[0], inverse});
  }
  if (ir::is_combiner(e->op)) {
    const Expr neutral = Expr::constant(ir::identity(e->op, e->type));
    if (args[0] == neutral || args[1] == neutral) return args[args[0] == neutral ? 1 : 0];
    std::ranges::sort(args, {}, [](const Expr& arg) { return arg->hash; });
  }
  return fold(e, std::move(args));
}

}  // namespace

// An op binds no dimension, so that field is free to mark these.
Expr unknown_function(int number, ElementType result, std::vector<Expr> args) {
  return Expr::of({.kind = Expr::Kind::Apply,
                   .type = result,
                   .op = ScalarOp::Fma,
                   .source = number,
                   .first_dim = -1,
                   .args = std::move(args)});
}

bool is_unknown_function(const Expr& e) { return applies(e, ScalarOp::Fma) && e->first_dim < 0; }

bool applies(const Expr& e, ScalarOp op) { return e->kind == Expr::Kind::Apply && e->op == op; }

bool is_constant(const Expr& e, double value) {
  return e->kind == Expr::Kind::Constant && e->value.to_float() == value;
}

Expr boolean(bool value) { return Expr::constant({ElementType::I1, value ? 1U : 0U}); }

bool holds_every(ElementType wide, ElementType narrow) {
  if (wide == narrow) return true;
  if (ir::is_float(narrow)) {
    return ir::is_float(wide) && ir::bit_width(wide) > ir::bit_width(narrow);
  }
  return digits(wide) >= digits(narrow) && !(ir::is_signed(narrow) && ir::is_unsigned(wide));
}

Expr fold(const Expr& e, std::vector<Expr> args) {
  if (args.empty()) return e;
  if (e->kind == Expr::Kind::If && args[0] == args[1]) return args[0];
  ir::ExprNode node = *e;
  node.args = std::move(args);
  const bool is_apply = e->kind == Expr::Kind::Apply;
  if (node.type == ElementType::I1 && (is_apply || e->kind == Expr::Kind::Reduce)) {
    if (node.op == ScalarOp::Or || node.op == ScalarOp::Maximum) node.op = ScalarOp::Add;
    if (node.op == ScalarOp::And || node.op == ScalarOp::Minimum) node.op = ScalarOp::Multiply;
  }
  if (is_apply && !is_unknown_function(e)) {
    std::vector<ir::Scalar> values;
    for (const Expr& arg : node.args) {
      if (arg->kind == Expr::Kind::Constant) values.push_back(arg->value);
    }
    if (values.size() == node.args.size()) {
      return Expr::constant(ir::evaluate(node.op, node.type, values));
    }
    if (node.op == ScalarOp::Select && node.args[0]->kind == Expr::Kind::Constant) {
      return node.args[node.args[0]->value.bits != 0 ? 1 : 2];
    }
    if (node.op == ScalarOp::Convert || node.op == ScalarOp::Bitcast) {
      return fold_conversion(std::move(node));
    }
    if (node.op == ScalarOp::Gt || node.op == ScalarOp::Ge) {
      node.op = node.op == ScalarOp::Gt ? ScalarOp::Lt : ScalarOp::Le;
      std::swap(node.args[0], node.args[1]);
    }
  }
  return node == *e ? e : Expr::of(std::move(node));
}

Expr fold_all(const Expr& e, const std::function<Expr(const Expr&)>& replace) {
  std::unordered_map<Expr, Expr> done;
  const auto visit = [&](const auto& self, const Expr& part) -> Expr {
    if (const auto it = done.find(part); it != done.end()) return it->second;
    Expr result = replace ? replace(part) : Expr();
    if (!result) {
      std::vector<Expr> args;
      for (const Expr& arg : part->args) args.push_back(self(self, arg));
      result = fold(part, std::move(args));
    }
    return done[part] = result;
  };
  return visit(visit, e);
}

Expr normalize_arithmetic(const Expr& root) {
  std::unordered_map<Expr, Expr> done;
  const auto visit = [&](const auto& self, const Expr& e) -> Expr {
    if (e->kind != Expr::Kind::Apply) return e;
    if (const auto it = done.find(e); it != done.end()) return it->second;
    std::vector<Expr> args;
    for (const Expr& arg : e->args) args.push_back(self(self, arg));
    return done[e] = normalized(e, std::move(args));
  };
  return visit(visit, root);
}

}  // namespace isoform::verify
