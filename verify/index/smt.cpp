// Z3 is unreliable on products of unknowns, so it gets a linear problem in which each monomial is a
// variable. Where a model breaks the rule of signs for some product, that rule is added, and it is
// asked again. Its own nonlinear solver comes last.

#include "verify/smt.h"

#include <algorithm>
#include <unordered_map>

#include "support/task.h"
#include "verify/index/problem.h"

namespace isoform::verify {

using ir::Affine;
using ir::Affines;

namespace {

void add_new(Affines& list, const Affine& e) {
  if (!e.is_constant() && std::ranges::count(list, e) == 0) list.push_back(e);
}

/// `e` without its offset, and with its first coefficient positive.
Affine direction(const Affine& e) {
  if (e.is_constant()) return 0;
  return e.terms()[0].coefficient < 0 ? e.offset() - e : e - e.offset();
}

bool is_product(const ir::AffineTerm& term) {
  return term.atom->kind == ir::AffineAtom::Kind::Product;
}

class IndexEncoder {
 public:
  IndexEncoder(const Problem& problem, bool is_linearized, unsigned steps)
      : query_(steps), is_linearized_(is_linearized) {
    for (const Problem::Slot& slot : problem.slots) slots_.push_back(polynomial(slot));
    for (const Problem::Clause& clause : problem.clauses) query_.solver.add(encode(clause));
  }

  Solution solve() {
    constexpr int kMostRounds = 80, kMostWidenings = 2;
    int widenings = 0;
    for (int round = 0; round < kMostRounds; ++round) {
      stop_if_interrupted();
      const z3::check_result result = query_.solver.check();
      if (result != z3::sat) return {result == z3::unsat ? Answer::Unsatisfiable : Answer::Unknown};
      if (!read_model()) return {};
      if (is_model_exact()) {
        Solution solution{Answer::Satisfiable};
        for (const Affine& slot : slots_) {
          solution.values.push_back(static_cast<int64_t>(value(slot)));
        }
        return solution;
      }
      if (products_.empty()) list_products();
      if (add_broken_rules()) continue;
      if (++widenings > kMostWidenings || !widen()) return {};
      products_.clear();
    }
    return {};
  }

 private:
  using Number = __int128;

  struct Monomial {
    ir::AffineTerm term;
    z3::expr expr;
    int64_t value = 0;
  };
  struct Division {
    Affine dividend, divisor, quotient;
  };
  struct Product {
    Affine factor, multiplier, whole;
  };

  Affine fresh() { return Affine::symbol(symbol_count_++); }

  z3::expr encode(const ir::AffineTerm& term) {
    if (const auto it = numbers_.find(term.atom.get()); it != numbers_.end()) {
      return monomials_[it->second].expr;
    }
    z3::context& c = query_.context;
    std::optional<z3::expr> expr;
    if (is_product(term)) expr = encode(term.atom->lhs) * encode(term.atom->rhs);
    if (!expr || is_linearized_) {
      expr = c.constant(c.int_symbol(static_cast<int>(monomials_.size())), c.int_sort());
    }
    numbers_[term.atom.get()] = monomials_.size();
    return monomials_.emplace_back(Monomial{term, *expr}).expr;
  }

  z3::expr encode(const Affine& e) {
    z3::expr_vector parts(query_.context);
    if (e.offset() != 0 || e.is_constant()) parts.push_back(query_.context.int_val(e.offset()));
    for (const ir::AffineTerm& term : e.terms()) {
      parts.push_back(term.coefficient == 1
                          ? encode(term)
                          : query_.context.int_val(term.coefficient) * encode(term));
    }
    return parts.size() == 1 ? parts[0] : z3::sum(parts);
  }

  /// A polynomial whose sign matters.
  z3::expr compared(const Affine& e) {
    add_new(compared_, direction(e));
    return encode(e);
  }

  Affine polynomial(const Problem::Sum& sum) const {
    Affine total = sum.offset;
    for (const auto& [slot, factor] : sum.terms) total = total + slots_[slot] * factor;
    return total;
  }

  void define_quotient(const Affine& a, const Affine& b, const Affine& q,
                       const z3::expr& is_defined) {
    query_.solver.add(
        z3::implies(is_defined, compared(a - q * b) >= 0 && compared(b - 1 - a + q * b) >= 0));
    add_new(multipliers_, b);
  }

  Affine quotient(const Affine& a, const Affine& b) {
    for (const Division& known : divisions_) {
      if (known.dividend == a && known.divisor == b) return known.quotient;
    }
    const Affine q = fresh();
    define_quotient(a, b, q, encode(b) > 0);
    // Dividing twice is dividing by the product.
    for (const Division& inner : divisions_) {
      const bool is_nested = std::ranges::count(a.terms(), inner.quotient.terms()[0]) > 0;
      if (is_nested && !(b.is_constant() && inner.divisor.is_constant())) {
        define_quotient(inner.dividend + (a - inner.quotient) * inner.divisor, inner.divisor * b, q,
                        encode(b) > 0 && encode(inner.divisor) > 0);
      }
    }
    return divisions_.emplace_back(Division{a, b, q}).quotient;
  }

  Affine polynomial(const Problem::Slot& slot) {
    using Kind = ir::AffineAtom::Kind;
    if (slot.is_variable()) return fresh();
    const Affine a = polynomial(slot.lhs), b = polynomial(slot.rhs);
    if (slot.kind == Kind::Product) return a * b;
    if (slot.kind == Kind::FloorDiv) return quotient(a, b);
    if (slot.kind == Kind::Mod) return a - quotient(a, b) * b;
    const Affine picked = fresh();
    const int64_t sign = slot.kind == Kind::Max ? 1 : -1;
    const z3::expr past_a = compared((picked - a) * sign), past_b = compared((picked - b) * sign);
    query_.solver.add(past_a >= 0 && past_b >= 0 && (past_a <= 0 || past_b <= 0));
    return picked;
  }

  z3::expr encode(const Problem::Clause& clause) {
    if (clause.kind == Condition::Kind::Leaf) {
      const z3::expr value = compared(polynomial(clause.value));
      return clause.is_equality ? value == 0 : value >= 0;
    }
    z3::expr_vector parts(query_.context);
    for (const Problem::Clause& part : clause.parts) parts.push_back(encode(part));
    return clause.kind == Condition::Kind::All ? z3::mk_and(parts) : z3::mk_or(parts);
  }

  bool read_model() {
    constexpr int64_t kLargest = int64_t{1} << 50;
    const z3::model model = query_.solver.get_model();
    return std::ranges::all_of(monomials_, [&](Monomial& m) {
      return model.eval(m.expr, true).is_numeral_i64(m.value) && -kLargest < m.value &&
             m.value < kLargest;
    });
  }

  Number value(const Affine& e) const {
    Number total = e.offset();
    for (const ir::AffineTerm& term : e.terms()) {
      const auto known = numbers_.find(term.atom.get());
      if (known != numbers_.end()) {
        total += Number{monomials_[known->second].value} * term.coefficient;
      }
    }
    return total;
  }

  bool is_model_exact() const {
    return std::ranges::all_of(monomials_, [&](const Monomial& m) {
      return !is_product(m.term) || m.value == value(m.term.atom->lhs) * value(m.term.atom->rhs);
    });
  }

  /// What multiplies the variable `s` in `e`.
  static Affine cofactor(const Affine& e, const Affine& s, const Affines& symbols) {
    Affines at = symbols;
    Affine& entry = at[s.terms()[0].atom->index];
    entry = 1;
    const Affine at_one = e.substitute({}, at);
    entry = 0;
    return direction(at_one - e.substitute({}, at));
  }

  /// The ways to read sums of the problem's monomials as products: each variable or divisor, times
  /// what is compared, what it multiplies there, and the differences of those.
  void list_products() {
    Affines symbols, variables;
    for (int k = 0; k < symbol_count_; ++k) symbols.push_back(Affine::symbol(k));
    Affines everything = compared_;
    for (const Monomial& m : monomials_) {
      if (!is_product(m.term)) continue;
      everything.push_back(Affine::of_terms({{m.term.atom, 1}}, 0));
      add_new(variables, m.term.atom->lhs);
      if (!is_product(m.term.atom->rhs.terms()[0])) add_new(variables, m.term.atom->rhs);
    }
    Affines factors = compared_;
    for (const Affine& s : variables) {
      add_new(multipliers_, s);
      Affines own;
      for (const Affine& e : everything) add_new(own, cofactor(e, s, symbols));
      for (size_t i = 0; i < own.size(); ++i) {
        add_new(factors, own[i]);
        for (size_t j = 0; j < i; ++j) {
          add_new(factors, direction(own[i] - own[j]));
          add_new(factors, direction(own[i] + own[j]));
        }
      }
    }
    const auto is_known = [&](const ir::AffineTerm& term) {
      return numbers_.contains(term.atom.get());
    };
    for (const Affine& factor : factors) {
      if (!std::ranges::all_of(factor.terms(), is_known)) continue;
      for (const Affine& multiplier : multipliers_) {
        const Affine whole = factor * multiplier;
        if (std::ranges::all_of(whole.terms(), is_known)) {
          products_.push_back({factor, multiplier, whole});
        }
      }
    }
    std::ranges::stable_sort(products_, {}, [](const Product& p) { return p.whole.size(); });
  }

  /// Takes in the products that lack just one monomial.
  bool widen() {
    Affines wider;
    const auto is_new = [&](const ir::AffineTerm& term) {
      return !numbers_.contains(term.atom.get());
    };
    for (const Affine& factor : compared_) {
      for (const Affine& multiplier : multipliers_) {
        const Affine whole = factor * multiplier;
        if (factor.terms().size() > 1 && std::ranges::count_if(whole.terms(), is_new) == 1) {
          wider.push_back(whole);
        }
      }
    }
    for (const Affine& whole : wider) compared(whole);
    return !wider.empty();
  }

  /// Adds the rule of signs for (factor - j) (multiplier - k), if the model breaks it.
  bool add_if_broken(const Product& p, int j, int k) {
    const Number x = value(p.factor) - j, y = value(p.multiplier) - k;
    const Number xy = value(p.whole) - k * x - j * y - j * k;
    for (const int x_sign : {1, -1}) {
      for (const int y_sign : {1, -1}) {
        if (x * x_sign < 0 || y * y_sign < 0 || xy * x_sign * y_sign >= 0) continue;
        const Affine a = (p.factor - j) * x_sign, b = (p.multiplier - k) * y_sign;
        query_.solver.add(encode(a) < 0 || encode(b) < 0 || encode(a * b) >= 0);
        return true;
      }
    }
    return false;
  }

  bool add_broken_rules() {
    constexpr int kRulesEachRound = 40;
    int added = 0;
    for (size_t n = 0; n < products_.size() && added < kRulesEachRound; ++n) {
      for (const int j : {0, 1, -1, 2, -2}) {
        if (!add_if_broken(products_[n], j, 0) && !add_if_broken(products_[n], j, 1)) continue;
        ++added;
        break;
      }
    }
    return added > 0;
  }

  Query query_;
  bool is_linearized_;
  int symbol_count_ = 0;
  Affines slots_, compared_, multipliers_;
  std::vector<Division> divisions_;
  std::vector<Monomial> monomials_;
  std::unordered_map<const ir::AffineAtom*, size_t> numbers_;
  std::vector<Product> products_;
};

}  // namespace

Solution solve(const Problem& problem, Patience patience) {
  constexpr unsigned kLinearSteps = 3'000'000, kFewSteps = 200'000;
  if (patience == Patience::Brief) return IndexEncoder(problem, true, kFewSteps).solve();
  Solution solution = IndexEncoder(problem, true, kLinearSteps).solve();
  return solution.answer != Answer::Unknown ? solution
                                            : IndexEncoder(problem, false, kFewSteps).solve();
}

}  // namespace isoform::verify
