#include "verify/smt.h"

#include <string>

#include "verify/index/problem.h"

namespace isoform::verify {

namespace {

/// How a quotient is put to Z3. Neither way wins everywhere.
enum class Division : uint8_t { Witness, Builtin };

class IndexEncoder {
 public:
  IndexEncoder(const Problem& problem, Division division, unsigned steps)
      : query_(steps), division_(division) {
    for (const Problem::Slot& slot : problem.slots) slots_.push_back(encode(slot));
    for (const Problem::Clause& clause : problem.clauses) query_.solver.add(encode(clause));
  }

  Solution solve() {
    const z3::check_result result = query_.solver.check();
    if (result != z3::sat) return {result == z3::unsat ? Answer::Unsatisfiable : Answer::Unknown};
    Solution solution{Answer::Satisfiable, ir::Ints(slots_.size())};
    const z3::model model = query_.solver.get_model();
    for (size_t k = 0; k < slots_.size(); ++k) {
      if (!model.eval(slots_[k], true).is_numeral_i64(solution.values[k])) return {};
    }
    return solution;
  }

 private:
  struct Divided {
    z3::expr dividend, divisor, quotient, remainder;
  };

  z3::expr fresh() { return query_.context.int_const(("v" + std::to_string(names_++)).c_str()); }

  z3::expr encode(const Problem::Sum& sum) {
    z3::expr total = query_.context.int_val(sum.offset);
    for (const auto& [slot, factor] : sum.terms) {
      total = total + query_.context.int_val(factor) * slots_[slot];
    }
    return total.simplify();
  }

  const Divided& divide(const z3::expr& a, const z3::expr& b) {
    for (const Divided& known : divisions_) {
      if (z3::eq(known.dividend, a) && z3::eq(known.divisor, b)) return known;
    }
    if (division_ == Division::Builtin) {
      return divisions_.emplace_back(Divided{a, b, a / b, z3::mod(a, b)});
    }
    const z3::expr q = fresh(), r = fresh();
    query_.solver.add(z3::implies(b > 0, a == q * b + r && 0 <= r && r < b));
    return divisions_.emplace_back(Divided{a, b, q, r});
  }

  z3::expr encode(const Problem::Slot& slot) {
    using Kind = ir::AffineAtom::Kind;
    if (slot.is_variable()) return fresh();
    const z3::expr a = encode(slot.lhs), b = encode(slot.rhs);
    if (slot.kind == Kind::Product) return a * b;
    if (slot.kind == Kind::Min) return z3::ite(a <= b, a, b);
    if (slot.kind == Kind::Max) return z3::ite(a <= b, b, a);
    return slot.kind == Kind::FloorDiv ? divide(a, b).quotient : divide(a, b).remainder;
  }

  z3::expr encode(const Problem::Clause& clause) {
    if (clause.kind == Condition::Kind::Leaf) {
      return clause.is_equality ? encode(clause.value) == 0 : encode(clause.value) >= 0;
    }
    z3::expr_vector parts(query_.context);
    for (const Problem::Clause& part : clause.parts) parts.push_back(encode(part));
    return clause.kind == Condition::Kind::All ? z3::mk_and(parts) : z3::mk_or(parts);
  }

  Query query_;
  Division division_;
  std::vector<z3::expr> slots_;
  std::vector<Divided> divisions_;
  int names_ = 0;
};

}  // namespace

Solution solve(const Problem& problem) {
  for (const unsigned steps : {30'000U, 300'000U}) {
    for (const Division division : {Division::Witness, Division::Builtin}) {
      Solution solution = IndexEncoder(problem, division, steps).solve();
      if (solution.answer != Answer::Unknown) return solution;
    }
  }
  return {};
}

}  // namespace isoform::verify
