#include "ir/expr.h"

#include <algorithm>
#include <map>

#include "ir/rebuild.h"
#include "support/error.h"
#include "support/hash.h"
#include "support/interner.h"
#include "support/scratch.h"
#include "support/text.h"

namespace isoform::ir {
namespace {

using ExprKind = Expr::Kind;

/// The number of dimensions that a node introduces for its last argument.
int bound_dims(const ExprNode& node) {
  if (node.kind == ExprKind::Reduce) return static_cast<int>(node.index.size());
  return node.kind == ExprKind::Bind ? 1 : 0;
}

/// Like Expr::of, but decides a guard that has become constant.
Expr rebuilt(ExprNode node) {
  if (node.kind != ExprKind::If) return Expr::of(std::move(node));
  return Expr::if_else(std::move(node.guard), node.args[0], node.args[1]);
}

class Substitution {
 public:
  Substitution(Affines index, int depth)
      : shift_(depth - static_cast<int>(index.size())), dims_(std::move(index)) {}

  Expr operator()(const Expr& e) {
    if (const auto found = memo_.find(e.get()); found != memo_.end()) return found->second;
    ExprNode node = *e;
    if (node.kind == ExprKind::Reduce || node.kind == ExprKind::Bind) {
      while (dims_.size() < node.first_dim + bound_dims(node)) {
        dims_.push_back(Affine::dim(static_cast<int>(dims_.size()) + shift_));
      }
      node.first_dim += shift_;
    }
    for (Affine& a : node.index) a = a.substitute(dims_);
    for (Constraint& c : node.guard) c.value = c.value.substitute(dims_);
    for (Expr& argument : node.args) argument = (*this)(argument);
    return memo_[e.get()] = rebuilt(std::move(node));
  }

 private:
  int shift_;
  Affines dims_;
  ScratchMap<const ExprNode*, Expr> memo_;
};

class BoundedSimplifier {
 public:
  explicit BoundedSimplifier(Bounds bounds) : bounds_(std::move(bounds)) {}

  Expr operator()(const Expr& e) {
    if (const auto found = memo_.find(e.get()); found != memo_.end()) return found->second;
    return memo_[e.get()] = visit(*e);
  }

 private:
  /// One simplifier for each set of bounds, so that shared subexpressions stay shared.
  BoundedSimplifier& within(Bounds bounds) {
    if (bounds == bounds_) return *this;
    for (const auto& inner : inner_) {
      if (inner->bounds_ == bounds) return *inner;
    }
    return *inner_.emplace_back(std::make_unique<BoundedSimplifier>(std::move(bounds)));
  }

  Expr visit(ExprNode node) {
    node.index = simplify(node.index, bounds_);
    if (node.kind == ExprKind::If) return visit_if(node);
    if (node.kind == ExprKind::Reduce || node.kind == ExprKind::Bind) {
      Bounds inner = bounds_;
      inner.resize(node.first_dim);
      for (const Affine& size : node.index) {
        int64_t high = range_of(size, bounds_).high;
        if (node.kind == ExprKind::Reduce && high != Interval().high) --high;
        if (high < 0 && node.kind == ExprKind::Reduce) return (*this)(node.args[0]);
        inner.push_back({0, std::max<int64_t>(high, 0)});
      }
      node.args = {(*this)(node.args[0]), within(std::move(inner))(node.args[1])};
    } else {
      for (Expr& argument : node.args) argument = (*this)(argument);
    }
    return Expr::of(std::move(node));
  }

  Expr visit_if(const ExprNode& node) {
    std::optional<Guard> guard = simplify(node.guard, bounds_);
    if (!guard) return (*this)(node.args[1]);
    if (guard->empty()) return (*this)(node.args[0]);
    Guard negation;
    if (guard->size() == 1 && !guard->front().is_equality) {
      negation = {below(guard->front().value, 0)};
    }
    Expr then = within(assume(*guard, bounds_))(node.args[0]);
    Expr otherwise = within(assume(negation, bounds_))(node.args[1]);
    return Expr::if_else(std::move(*guard), std::move(then), std::move(otherwise));
  }

  Bounds bounds_;
  ScratchMap<const ExprNode*, Expr> memo_;
  std::vector<std::unique_ptr<BoundedSimplifier>> inner_;
};

}  // namespace

Expr Expr::of(ExprNode node) {
  uint64_t hash = hash_mix(static_cast<int>(node.kind), static_cast<int>(node.type));
  hash = hash_mix(hash_mix(hash, static_cast<int>(node.op)), node.value.bits);
  hash = hash_mix(hash_mix(hash, node.source), node.first_dim);
  for (const Affine& a : node.index) hash = hash_mix(hash, a.hash());
  for (const Constraint& c : node.guard) hash = hash_mix(hash, c.value.hash() + c.is_equality);
  for (const Expr& argument : node.args) hash = hash_mix(hash, argument->hash);
  node.hash = hash;
  Expr e;
  e.node_ = intern(std::move(node));
  return e;
}

Expr Expr::constant(Scalar value) {
  return of({.kind = Kind::Constant, .type = value.type, .value = value});
}

Expr Expr::index(Affine value) {
  return of({.kind = Kind::Index, .type = ElementType::I64, .index = {std::move(value)}});
}

Expr Expr::read(int source, ElementType type, Affines index) {
  return of({.kind = Kind::Read, .type = type, .source = source, .index = std::move(index)});
}

Expr Expr::apply(ScalarOp op, std::vector<Expr> args) {
  expect(args.size() == info(op).arity, "a scalar op gets its number of arguments");
  const bool tests = is_comparison(op) || op == ScalarOp::IsFinite;
  const ElementType type = tests ? ElementType::I1 : args.back()->type;
  return of({.kind = Kind::Apply, .type = type, .op = op, .args = std::move(args)});
}

Expr Expr::convert(ElementType type, Expr value) {
  if (value->type == type) return value;
  return of({.kind = Kind::Apply, .type = type, .op = ScalarOp::Convert, .args = {value}});
}

Expr Expr::bitcast(ElementType type, Expr value) {
  if (value->type == type) return value;
  return of({.kind = Kind::Apply, .type = type, .op = ScalarOp::Bitcast, .args = {value}});
}

Expr Expr::if_else(Guard guard, Expr then, Expr otherwise) {
  if (std::ranges::any_of(guard, [](const Constraint& c) { return c.decided() == false; })) {
    return otherwise;
  }
  std::erase_if(guard, [](const Constraint& c) { return c.decided().has_value(); });
  if (guard.empty() || then == otherwise) return then;
  return of(
      {.kind = Kind::If, .type = then->type, .guard = std::move(guard), .args = {then, otherwise}});
}

Expr Expr::reduce(ScalarOp combiner, int first_dim, Affines sizes, Expr initial, Expr term) {
  return of({.kind = Kind::Reduce,
             .type = initial->type,
             .op = combiner,
             .first_dim = first_dim,
             .index = std::move(sizes),
             .args = {initial, term}});
}

Expr Expr::bind(int dim, Expr value, Affine highest, Expr body) {
  return of({.kind = Kind::Bind,
             .type = body->type,
             .first_dim = dim,
             .index = {std::move(highest)},
             .args = {value, body}});
}

std::string Expr::str() const {
  const ExprNode& n = *node_;
  const std::string index = joined(n.index, ", ", &Affine::str);
  switch (n.kind) {
    case Kind::Constant:
      return n.value.str();
    case Kind::Index:
      return "(" + index + ")";
    case Kind::Read:
      return fmt::format("x{}[{}]", n.source, index);
    case Kind::Apply:
      return fmt::format("{}({})", n.op == ScalarOp::Convert ? name(n.type) : info(n.op).name,
                         joined(n.args, ", ", &Expr::str));
    case Kind::If:
      return fmt::format("({} ? {})", joined(n.guard, " and ", &Constraint::str),
                         joined(n.args, " : ", &Expr::str));
    case Kind::Reduce:
      return fmt::format("reduce_{}(d{}.. < [{}], {})", info(n.op).name, n.first_dim, index,
                         joined(n.args, ", ", &Expr::str));
    case Kind::Bind:
      return fmt::format("(d{} = clamp(0, {}, {}) in {})", n.first_dim, n.args[0].str(), index,
                         n.args[1].str());
  }
  bug("unknown kind of expression");
}

Expr substitute(const Expr& definition, const Affines& index, int depth) {
  return Substitution(index, depth)(definition);
}

Expr replace_reads(const Expr& e, int depth,
                   const std::function<Expr(const Expr& read, int depth)>& replace) {
  std::map<std::pair<const ExprNode*, int>, Expr> memo;
  const auto visit = [&](const auto& self, const Expr& at, int here) -> Expr {
    Expr& result = memo[{at.get(), here}];
    if (result) return result;
    if (at->kind == ExprKind::Read) return result = replace(at, here);
    ExprNode node = *at;
    const bool binds = node.kind == ExprKind::Reduce || node.kind == ExprKind::Bind;
    for (size_t k = 0; k < node.args.size(); ++k) {
      node.args[k] =
          self(self, at->args[k], binds && k == 1 ? node.first_dim + bound_dims(node) : here);
    }
    return result = node.args == at->args ? at : rebuilt(std::move(node));
  };
  return visit(visit, e, depth);
}

Expr inline_operands(const Expr& definition, int rank, std::span<const Expr> operands) {
  return replace_reads(definition, rank, [&](const Expr& read, int depth) {
    return substitute(operands[read->source], read->index, depth);
  });
}

Expr simplify(const Expr& e, const Bounds& bounds) { return BoundedSimplifier(bounds)(e); }

void for_each(const Expr& e, const std::function<void(const Expr&)>& visit) {
  ScratchSet<const ExprNode*> seen;
  const auto walk = [&](const auto& self, const Expr& at) -> void {
    if (!seen.insert(at.get()).second) return;
    for (const Expr& argument : at->args) self(self, argument);
    visit(at);
  };
  walk(walk, e);
}

}  // namespace isoform::ir
