#include "verify/tensor/outer.h"

#include <unordered_set>

#include "verify/scalar/fold.h"

namespace isoform::verify {

using ir::Expr;
using Kind = ir::Expr::Kind;

namespace {

/// The first subexpression outside every binder and branch that is wanted, innermost first.
Expr find_outer(const Expr& root, bool (*wanted)(const Expr&)) {
  std::unordered_set<const ir::ExprNode*> seen;
  const auto visit = [&](const auto& self, const Expr& e) -> Expr {
    if (!e->args.empty() && !seen.insert(e.get()).second) return {};
    const size_t open = e->kind == Kind::Apply ? e->args.size() : e->kind == Kind::Bind ? 1 : 0;
    for (size_t k = 0; k < open; ++k) {
      if (Expr found = self(self, e->args[k])) return found;
    }
    return wanted(e) ? e : Expr();
  };
  return visit(visit, root);
}

/// fold_all() that does not pass under a binder, where the same node could mean something else.
Expr replace_outer(const Expr& root, const std::function<Expr(const Expr&)>& replace) {
  return fold_all(root, [&](const Expr& e) -> Expr {
    if (Expr fresh = replace(e)) return fresh;
    if (e->kind == Kind::Bind) return fold(e, {replace_outer(e->args[0], replace), e->args[1]});
    return e->kind == Kind::Reduce ? e : Expr();
  });
}

}  // namespace

Expr first_reduction(const Expr& e) {
  return find_outer(e, [](const Expr& part) { return part->kind == Kind::Reduce; });
}

Expr replace_outer(const Expr& root, const Expr& old, const Expr& fresh) {
  return replace_outer(root, [&](const Expr& e) { return e == old ? fresh : Expr(); });
}

Expr first_choice(const Expr& e) {
  return find_outer(
      e, [](const Expr& part) { return part->kind == Kind::If || part->kind == Kind::Bind; });
}

Expr take_branch(const Expr& e, const ir::Guard& guard, bool holds) {
  return replace_outer(e, [&](const Expr& part) {
    if (part->kind != Kind::If || part->guard != guard) return Expr();
    return take_branch(part->args[holds ? 0 : 1], guard, holds);
  });
}

}  // namespace isoform::verify
