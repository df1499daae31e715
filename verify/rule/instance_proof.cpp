#include "verify/rule/instance_proof.h"

#include <algorithm>
#include <set>

#include "ir/program.h"
#include "support/error.h"
#include "verify/index/solver.h"
#include "verify/scalar/fold.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Affine;
using ir::Affines;
using ir::Expr;
using ir::ScalarOp;
using ir::Verdict;
using Term = rules::Instance::Term;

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
  if (e->kind == Expr::Kind::If)
    return (holds(e->guard) && args[0]) || (!holds(e->guard) && args[1]);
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

/// What the left side and the guard say: of sizes, of constants, and of both at once.
struct Hypotheses {
  Condition sizes;
  std::vector<Expr> facts, mixed;

  void add(const Expr& truth) {
    if (std::optional<Condition> condition = as_condition(truth)) {
      sizes = std::move(sizes) && std::move(*condition);
    } else if (applies(truth, ScalarOp::And) || applies(truth, ScalarOp::Multiply)) {
      for (const Expr& part : truth->args) add(part);
    } else {
      (size_question(truth) ? mixed : facts).push_back(truth);
    }
  }
};

Hypotheses hypotheses_of(const SymbolicInstance& instance) {
  Hypotheses all{holds(ir::join(instance.choices.natural, instance.left_valid))};
  for (const Expr& condition : instance.conditions) all.add(condition);
  for (const auto& [asked, bound] : instance.choices.facts) {
    if (ir::is_float(bound->type)) all.add(Expr::apply(ScalarOp::Eq, {bound, bound}));
  }
  return all;
}

/// Hypotheses with nothing mixed that together cover the given ones.
void list_cases(Hypotheses given, std::vector<Hypotheses>& cases) {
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
      next.add(
          fold_all(truth, [&](const Expr& e) { return e == question ? boolean(answer) : Expr(); }));
    }
    list_cases(std::move(next), cases);
  }
}

/// Sets `witness` to values of the symbolic scalars that make every fact true, if it finds some.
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
      if (number == std::ssize(leaves)) leaves.push_back(e), absurd.variables.push_back(e->type);
      return Expr::read(number, e->type, {});
    }));
  }
  const LemmaResult result = decide(absurd);
  if (result.verdict == Verdict::Proved) return Answer::Unsatisfiable;
  for (size_t k = 0; k < result.values.size(); ++k) {
    if (leaves[k]->kind == Expr::Kind::Read)
      witness.elements.emplace_back(leaves[k]->source, result.values[k]);
  }
  return result.verdict == Verdict::Refuted ? of_sizes : Answer::Unknown;
}

/// Puts what the equations among the hypotheses say into the terms, so that sizes that are equal
/// are also spelled alike. Definitions, reshape's above all, are simpler for it.
class Solved {
 public:
  Solved(Condition sizes, int symbol_count) : sizes_(std::move(sizes)) {
    for (int k = 0; k < symbol_count; ++k) symbols_.push_back(Affine::symbol(k));
    const Affines unsolved = symbols_;
    ir::Guard equations = conjuncts(sizes_);
    std::erase_if(equations, [](const ir::Constraint& c) { return !c.is_equality; });
    for (const ir::Constraint& c : equations) solve(c.value.substitute({}, symbols_), unsolved);
    if (symbols_ != unsolved) {
      sizes_ = substitute(sizes_, {}, symbols_);
      solve_pinned(unsolved);
    }
    for (const ir::Constraint& c : conjuncts(sizes_)) {
      if (c.is_equality && c.value.terms().size() == 1 && c.value.terms()[0].coefficient == 1) {
        known_atoms_.emplace_back(c.value - c.value.offset(), -c.value.offset());
      }
    }
  }

  const Condition& sizes() const { return sizes_; }
  const Affines& symbols() const { return symbols_; }

  Affine operator()(const Affine& given) const {
    const Affine e = given.substitute({}, symbols_);
    if (known_atoms_.empty()) return e;
    return rewrite(e, [&](ir::AffineAtom::Kind kind, const Affine& a, const Affine& b) {
      const Affine whole = combine(kind, a, b);
      const auto known = std::ranges::find(known_atoms_, whole, &std::pair<Affine, Affine>::first);
      return known == known_atoms_.end() ? whole : known->second;
    });
  }
  Affines operator()(Affines list) const {
    for (Affine& e : list) e = (*this)(e);
    return list;
  }
  Expr operator()(const Expr& scalar) const {
    return fold_all(scalar, [&](const Expr& e) {
      return e->kind == Expr::Kind::Index ? Expr::index((*this)(e->index[0])) : Expr();
    });
  }

 private:
  /// After lo + hi == 0 is solved, lo >= 0 and hi >= 0 are an equation too.
  void solve_pinned(const Affines& unsolved) {
    const ir::Guard known = conjuncts(sizes_);
    const Affines before = symbols_;
    for (const ir::Constraint& c : known) {
      const bool is_upper_bound = c.value.size() == 1 && c.value.terms()[0].coefficient == -1;
      if (is_upper_bound && std::ranges::count(known, ir::at_least(0, c.value)) > 0) {
        solve(c.value.substitute({}, symbols_), unsolved);
      }
    }
    if (symbols_ != before) sizes_ = substitute(sizes_, {}, symbols_);
  }

  void solve(const Affine& zero, Affines step) {
    for (auto term = zero.terms().rbegin(); term != zero.terms().rend(); ++term) {
      if (term->atom->kind != ir::AffineAtom::Kind::Symbol || std::abs(term->coefficient) != 1)
        continue;
      Affine& entry = step[term->atom->index];
      const Affine symbol = entry, value = symbol - zero * term->coefficient;
      entry = Affine::symbol(static_cast<int>(step.size()));
      const bool is_circular = value.substitute({}, step) != value;
      entry = is_circular ? symbol : value;
      if (is_circular) continue;
      for (Affine& e : symbols_) e = e.substitute({}, step);
      return;
    }
  }

  Condition sizes_;
  Affines symbols_;
  std::vector<std::pair<Affine, Affine>> known_atoms_;
};

std::vector<Expr> define_terms(const SymbolicInstance& instance, const Solved& solved) {
  std::vector<Expr> definitions;
  std::vector<ir::SymbolicType> types;
  for (const Term& term : instance.terms) {
    const int rank = term.type.rank();
    types.push_back({term.type.element, solved(term.type.shape)});
    if (term.kind == Term::Kind::Variable) {
      definitions.push_back(
          Expr::read(static_cast<int>(definitions.size()), term.type.element, ir::dims(rank)));
    } else if (term.kind == Term::Kind::Splat) {
      definitions.push_back(solved(term.value));
    } else {
      if (!term.op->define) fail("{} has no element definition", term.op->name);
      std::vector<ir::Attribute> attrs = term.attrs;
      for (ir::Attribute& attr : attrs) {
        if (auto* amounts = std::get_if<Affines>(&attr)) *amounts = solved(*amounts);
      }
      const ir::Ints operands(term.operands.begin(), term.operands.end());
      ir::Guard already_assumed;
      const Expr element =
          ir::OpView(*term.op, ir::pick(types, operands), attrs, &already_assumed).define(rank);
      definitions.push_back(inline_operands(element, rank, ir::pick(definitions, operands)));
    }
  }
  return definitions;
}

Premises premises_of(const rules::Rule& rule, const SymbolicInstance& instance,
                     const Hypotheses& hypotheses, const Solved& solved) {
  Premises premises{.numerics = rule.numerics,
                    .symbol_count = instance.choices.symbol_count,
                    .sizes = solved.sizes()};
  for (const Expr& fact : hypotheses.facts) premises.facts.push_back(solved(fact));
  std::vector<ElementType> types;
  for (const Term& term : instance.terms) {
    types.push_back(term.type.element);
    if (term.value) ir::for_each(term.value, [&](const Expr& e) { types.push_back(e->type); });
  }
  premises.has_one_float_type = has_one_float_type(types);
  premises.sources.resize(instance.terms.size());
  for (const auto& [asked, value] : instance.choices.facts) {
    SourceFacts& facts = premises.sources[asked.first];
    if (asked.second == rules::Fact::Lower) facts.lower = value;
    if (asked.second == rules::Fact::Upper) facts.upper = value;
    if (asked.second == rules::Fact::MayBeNan) facts.may_be_nan = value;
  }
  const auto guarded = [&solved](const std::function<Affines(const Affines&)>& map) {
    return [&map, &solved](const Affines& index) -> std::optional<Affines> {
      try {
        return solved(map(index));
      } catch (const Error&) {
        return {};
      }
    };
  };
  if (instance.to_right && instance.to_left) {
    premises.to_right = guarded(instance.to_right);
    premises.to_left = guarded(instance.to_left);
  }
  return premises;
}

int count_telling_axes(const Expr& left, const Expr& right) {
  std::set<int> sources;
  std::vector<ir::Guard> guards;
  int reads = 0;
  ir::for_each(unknown_function(0, left->type, {left, right}), [&](const Expr& e) {
    if (e->kind == Expr::Kind::If && std::ranges::count(guards, e->guard) == 0)
      guards.push_back(e->guard);
    if (e->kind == Expr::Kind::Read && !sources.insert(e->source).second) ++reads;
  });
  return static_cast<int>(guards.size()) + reads;
}

/// A proof, or the first thing that could not be shown.
struct Attempt {
  Outcome outcome;
  std::string_view obstacle;
  Affines symbols;
  int telling_axes = 0;
};

Attempt attempt(const rules::Rule& rule, const SymbolicInstance& instance,
                const Hypotheses& hypotheses) {
  const Solved solved(hypotheses.sizes, instance.choices.symbol_count);
  Attempt result{.outcome = {true}, .symbols = solved.symbols()};
  const auto shows = [&](const Condition& goal, std::string_view claim) {
    if (implies(solved.sizes(), goal)) return true;
    result.outcome = {false, 0, {{solved.sizes() && !goal}}};
    result.obstacle = claim;
    return false;
  };
  Condition is_valid = truth(instance.right_error.empty());
  for (const ir::Constraint& c : instance.right_valid) {
    is_valid = std::move(is_valid) && holds(ir::Constraint{solved(c.value), c.is_equality});
  }
  if (!shows(is_valid, "the right side is well formed") || instance.right.empty()) return result;

  const std::vector<Expr> definitions = define_terms(instance, solved);
  const Premises premises = premises_of(rule, instance, hypotheses, solved);
  for (size_t k = 0; k < instance.left.size(); ++k) {
    const ir::SymbolicType &a = instance.terms[instance.left[k]].type,
                           &b = instance.terms[instance.right[k]].type;
    const bool is_alike = a.element == b.element && a.rank() == b.rank();
    const Affines shape = solved(a.shape);
    if (!shows(is_alike ? same(shape, solved(b.shape)) : truth(false),
               "the two sides have one type") ||
        !is_alike) {
      return result;
    }
    const Expr &left = definitions[instance.left[k]], &right = definitions[instance.right[k]];
    const Trusted so_far = result.outcome.trusted;
    result.outcome = prove_equal(left, right, shape, premises);
    result.outcome.trusted |= so_far;
    result.obstacle = "the elements agree";
    result.telling_axes = count_telling_axes(left, right);
    if (!result.outcome.is_proved) break;
  }
  return result;
}

std::string describe(const SymbolicInstance& instance, rules::TermId id) {
  const Term& term = instance.terms[id];
  if (term.kind == Term::Kind::Splat) return "splat";
  if (term.kind == Term::Kind::Variable) {
    return fmt::format("{}: {}{}", term.name, ir::name(term.type.element),
                       ir::str({"", ir::AttrKind::Amounts}, term.type.shape));
  }
  std::string parts;
  for (const rules::TermId operand : term.operands) parts += ", " + describe(instance, operand);
  for (size_t k = 0; k < term.attrs.size(); ++k)
    parts += ", " + ir::str(term.op->attrs[k], term.attrs[k]);
  return fmt::format("{}({})", term.op->name, parts.substr(std::min<size_t>(2, parts.size())));
}

}  // namespace

InstanceResult prove_instance(const rules::Rule& rule, const SymbolicInstance& instance) {
  const Hypotheses all = hypotheses_of(instance);
  // Mixed guards mostly steer the search, so they are left out at first.
  const Attempt first = attempt(rule, instance, all);
  InstanceResult result{.telling_axes = first.telling_axes};
  if (first.outcome.is_proved) {
    result.trusted = first.outcome.trusted;
    return result;
  }
  std::vector<Hypotheses> cases;
  list_cases(all, cases);
  for (const Hypotheses& hypotheses : cases) {
    Suspect witness;
    if (satisfy(hypotheses, witness) == Answer::Unsatisfiable) continue;
    Attempt tried = all.mixed.empty() ? first : attempt(rule, instance, hypotheses);
    result.trusted |= tried.outcome.trusted;
    result.telling_axes = std::max(result.telling_axes, tried.telling_axes);
    if (tried.outcome.is_proved) continue;

    // A last place to look: anywhere that the rule applies, with something in every tensor.
    Condition anywhere = hypotheses.sizes;
    for (const Term& term : instance.terms) {
      anywhere = std::move(anywhere) && within(Affines(term.type.rank(), 1), term.type.shape);
    }
    for (const Condition& where : {anywhere, hypotheses.sizes}) {
      tried.outcome.suspects.push_back({substitute(where, {}, tried.symbols)});
    }
    for (Suspect& suspect : tried.outcome.suspects) {
      suspect.elements = ir::join(witness.elements, suspect.elements);
      if (auto found = refute(rule, instance, suspect, tried.symbols))
        return {Verdict::Refuted, 0, std::move(*found)};
    }
    result.verdict = Verdict::Unknown;
    result.detail = fmt::format("could not show that {} for\n{}", tried.obstacle,
                                describe(instance, instance.left[0]));
  }
  return result;
}

bool can_apply(const SymbolicInstance& instance) {
  std::vector<Hypotheses> cases;
  list_cases(hypotheses_of(instance), cases);
  return std::ranges::any_of(cases, [](const Hypotheses& hypotheses) {
    Suspect witness;
    return satisfy(hypotheses, witness) == Answer::Satisfiable;
  });
}

}  // namespace isoform::verify
