#include "verify/rule/instance_proof.h"

#include <algorithm>
#include <map>

#include "ir/program.h"
#include "support/error.h"
#include "support/text.h"
#include "verify/index/solver.h"
#include "verify/rule/hypotheses.h"
#include "verify/rule/refute.h"
#include "verify/rule/solved_sizes.h"
#include "verify/scalar/fold.h"

namespace isoform::verify {

using ir::Affines;
using ir::Expr;
using ir::Verdict;
using Term = rules::Instance::Term;

namespace {

std::vector<Expr> define_terms(const SymbolicInstance& instance, const SolvedSizes& solved) {
  std::vector<Expr> definitions;
  std::vector<ir::SymbolicType> types;
  for (const Term& term : instance.terms) {
    const int rank = term.type.rank();
    types.push_back({term.type.element, solved(term.type.shape)});
    if (term.kind == Term::Kind::Variable) {
      const Expr any =
          Expr::read(static_cast<int>(definitions.size()), term.type.element, ir::dims(rank));
      definitions.push_back(
          Expr::convert(any->type, Expr::convert(term.narrow.value_or(any->type), any)));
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
                     const Hypotheses& hypotheses, const SolvedSizes& solved) {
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
    SourceFacts& facts = premises.sources[asked.term];
    if (asked.fact == rules::Fact::Lower) facts.lower = value;
    if (asked.fact == rules::Fact::Upper) facts.upper = value;
    if (asked.fact == rules::Fact::MayBeNan) facts.may_be_nan = value;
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

/// One for each guard that may be false, and one for each further read of a tensor, as far as they
/// differ along loose axes.
int count_telling_axes(const Expr& left, const Expr& right, const std::vector<bool>& is_loose) {
  if (is_loose.empty()) return 0;
  const auto is_along_loose = [&](const ir::Affine& e) {
    for (int dim = 0; dim < std::ssize(is_loose); ++dim) {
      if (is_loose[dim] && e.uses_dim(dim)) return true;
    }
    return false;
  };
  std::vector<ir::Guard> guards;
  std::map<int, std::vector<Affines>> reads;
  ir::for_each(unknown_function(0, left->type, {left, right}), [&](const Expr& e) {
    ir::Guard guard = e->guard;
    std::erase_if(guard, [&](const ir::Constraint& c) { return !is_along_loose(c.value); });
    const auto is_same = [&](const ir::Guard& other) {
      return std::ranges::is_permutation(guard, other);
    };
    if (!guard.empty() && std::ranges::none_of(guards, is_same)) guards.push_back(guard);
    if (e->kind != Expr::Kind::Read) return;
    Affines index = e->index;
    for (ir::Affine& position : index) position = is_along_loose(position) ? position : 0;
    if (std::ranges::count(reads[e->source], index) == 0) reads[e->source].push_back(index);
  });
  size_t count = guards.size();
  for (const auto& [source, indices] : reads) count += indices.size() - 1;
  return static_cast<int>(count);
}

/// A proof, or the first thing that could not be shown.
struct Attempt {
  Outcome outcome;
  std::string_view obstacle;
  Affines symbols;
  int telling_axes = 0;
};

Attempt attempt(const rules::Rule& rule, const SymbolicInstance& instance,
                const Hypotheses& hypotheses, const std::vector<bool>& is_loose) {
  const SolvedSizes solved(hypotheses.sizes, instance.choices.symbol_count);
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
    result.telling_axes = count_telling_axes(left, right, is_loose);
    if (!result.outcome.is_proved) break;
  }
  return result;
}

/// Where the attempt got stuck; then anywhere that the rule applies, at first with two elements
/// along every axis.
std::vector<Suspect> suspects_of(const SymbolicInstance& instance, const Hypotheses& hypotheses,
                                 const Attempt& tried, const Suspect& witness) {
  Condition roomy = hypotheses.sizes;
  for (const Term& term : instance.terms) {
    roomy = std::move(roomy) && within(Affines(term.type.rank(), 1), term.type.shape);
  }
  std::vector<Suspect> suspects = tried.outcome.suspects;
  for (const Condition& where : {roomy, hypotheses.sizes}) {
    suspects.push_back({substitute(where, {}, tried.symbols)});
  }
  for (Suspect& suspect : suspects) suspect.elements = ir::join(witness.elements, suspect.elements);
  return suspects;
}

std::string describe(const SymbolicInstance& instance, rules::TermId id) {
  const Term& term = instance.terms[id];
  if (term.kind == Term::Kind::Splat) return "splat";
  if (term.kind == Term::Kind::Variable) {
    return fmt::format("{}: {}{}", term.name, ir::name(term.type.element),
                       ir::str({"", ir::AttrKind::Amounts}, term.type.shape));
  }
  std::vector<std::string> parts;
  for (const rules::TermId operand : term.operands) parts.push_back(describe(instance, operand));
  for (size_t k = 0; k < term.attrs.size(); ++k) {
    parts.push_back(ir::str(term.op->attrs[k], term.attrs[k]));
  }
  return fmt::format("{}({})", term.op->name, joined(parts, ", "));
}

}  // namespace

InstanceResult prove_instance(const rules::Rule& rule, const SymbolicInstance& instance,
                              const InstanceQuestion& question) {
  const Hypotheses all = hypotheses_of(instance);
  // Mixed guards mostly steer the search, so they are left out at first.
  const Attempt first = attempt(rule, instance, all, question.is_loose);
  InstanceResult result{.telling_axes = first.telling_axes};
  if (first.outcome.is_proved) {
    result.trusted = first.outcome.trusted;
    return result;
  }
  for (const Hypotheses& hypotheses : cases_of(all)) {
    Suspect witness;
    if (satisfy(hypotheses, witness) == Answer::Unsatisfiable) continue;
    const Attempt tried =
        all.mixed.empty() ? first : attempt(rule, instance, hypotheses, question.is_loose);
    result.trusted |= tried.outcome.trusted;
    result.telling_axes = std::max(result.telling_axes, tried.telling_axes);
    if (tried.outcome.is_proved) continue;
    if (!question.refutes) return {Verdict::Unknown, 0, std::string(tried.obstacle)};

    for (const Suspect& suspect : suspects_of(instance, hypotheses, tried, witness)) {
      if (auto found = refute(rule, instance, suspect, tried.symbols)) {
        return {Verdict::Refuted, 0, std::move(*found)};
      }
    }
    result.verdict = Verdict::Unknown;
    result.detail = fmt::format("could not show that {} for\n{}", tried.obstacle,
                                describe(instance, instance.left[0]));
  }
  return result;
}

}  // namespace isoform::verify
