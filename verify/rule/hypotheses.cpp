#include "verify/rule/hypotheses.h"

#include <algorithm>

#include "support/error.h"
#include "verify/index/solver.h"
#include "verify/scalar/fold.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Expr;
using ir::ScalarOp;
using ir::Verdict;

namespace {

/// A truth that speaks only of sizes.
std::optional<Condition> as_condition(const Expr& e) {
  if (e->type != ElementType::I1 || e->kind == Expr::Kind::Read) return {};
  if (e->kind == Expr::Kind::Constant) return truth(e->value.bits != 0);
  std::vector<Condition> args;
  for (const Expr& arg : e->args) {
    std::optional<Condition> part = as_condition(arg);
    if (!part) return {};
    args.push_back(std::move(*part));
  }
  if (e->kind == Expr::Kind::If) {
    return (holds(e->guard) && args[0]) || (!holds(e->guard) && args[1]);
  }
  if (applies(e, ScalarOp::Not)) return !args[0];
  if (applies(e, ScalarOp::And) || applies(e, ScalarOp::Multiply)) return args[0] && args[1];
  if (applies(e, ScalarOp::Or) || applies(e, ScalarOp::Add)) return args[0] || args[1];
  return {};
}

/// The outermost part of `e` that speaks of sizes and nothing else.
Expr size_question(const Expr& e) {
  if (e->kind != Expr::Kind::Constant && as_condition(e)) return e;
  for (const Expr& arg : e->args) {
    if (Expr found = size_question(arg)) return found;
  }
  return {};
}

void assume(Hypotheses& all, const Expr& truth) {
  if (std::optional<Condition> condition = as_condition(truth)) {
    all.sizes = std::move(all.sizes) && std::move(*condition);
  } else if (applies(truth, ScalarOp::And) || applies(truth, ScalarOp::Multiply)) {
    for (const Expr& part : truth->args) assume(all, part);
  } else {
    (size_question(truth) ? all.mixed : all.facts).push_back(truth);
  }
}

void add_cases(Hypotheses given, std::vector<Hypotheses>& cases) {
  constexpr size_t kMostCases = 256;
  if (given.mixed.empty()) {
    if (cases.size() == kMostCases) fail("the guard has more than {} cases", kMostCases);
    return cases.push_back(std::move(given));
  }
  const Expr question = size_question(given.mixed[0]);
  for (const bool answer : {true, false}) {
    const Condition condition = *as_condition(question);
    Hypotheses next{given.sizes && (answer ? condition : !condition), given.facts};
    for (const Expr& truth : given.mixed) {
      assume(next, fold_all(truth, [&](const Expr& e) {
               return e == question ? boolean(answer) : Expr();
             }));
    }
    add_cases(std::move(next), cases);
  }
}

}  // namespace

Hypotheses hypotheses_of(const SymbolicInstance& instance) {
  Hypotheses all{holds(ir::join(instance.choices.natural, instance.left_valid))};
  for (const Expr& condition : instance.conditions) assume(all, condition);
  // The bounds of a range are never NaN.
  for (const auto& [asked, bound] : instance.choices.facts) {
    if (ir::is_float(bound->type)) assume(all, Expr::apply(ScalarOp::Eq, {bound, bound}));
  }
  return all;
}

std::vector<Hypotheses> cases_of(Hypotheses given) {
  std::vector<Hypotheses> cases;
  add_cases(std::move(given), cases);
  return cases;
}

Answer satisfy(const Hypotheses& hypotheses, Suspect& witness) {
  Point point;
  const Answer of_sizes = find_point(hypotheses.sizes, point);
  if (of_sizes == Answer::Unsatisfiable || hypotheses.facts.empty()) return of_sizes;
  Lemma absurd{.left = boolean(true), .right = boolean(false)};
  std::vector<Expr> leaves;
  for (const Expr& fact : hypotheses.facts) {
    absurd.facts.push_back(fold_all(fact, [&](const Expr& e) {
      if (e->kind != Expr::Kind::Read && e->kind != Expr::Kind::Index) return Expr();
      const auto number = static_cast<int>(std::ranges::find(leaves, e) - leaves.begin());
      if (number == std::ssize(leaves)) {
        leaves.push_back(e);
        absurd.variables.push_back(e->type);
      }
      return Expr::read(number, e->type, {});
    }));
  }
  const LemmaResult result = decide(absurd);
  if (result.verdict == Verdict::Proved) return Answer::Unsatisfiable;
  for (size_t k = 0; k < result.values.size(); ++k) {
    if (leaves[k]->kind == Expr::Kind::Read) {
      witness.elements.emplace_back(leaves[k]->source, result.values[k]);
    }
  }
  return result.verdict == Verdict::Refuted ? of_sizes : Answer::Unknown;
}

bool can_apply(const SymbolicInstance& instance) {
  return std::ranges::any_of(cases_of(hypotheses_of(instance)), [](const Hypotheses& hypotheses) {
    Suspect witness;
    return satisfy(hypotheses, witness) == Answer::Satisfiable;
  });
}

}  // namespace isoform::verify
