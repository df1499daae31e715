#pragma once

#include <z3++.h>

namespace isoform::verify {

/// One question to Z3. Its answer depends on nothing but the question: that takes a fresh context,
/// a solver that does not race the clock, and a limit on steps. The clock is only the last stop.
struct Query {
  explicit Query(unsigned steps, bool is_only_bits = false)
      : solver(is_only_bits ? (tactic("simplify") & tactic("propagate-values") &
                               tactic("bit-blast") & tactic("sat"))
                                  .mk_solver()
                            : z3::solver(context, z3::solver::simple())) {
    constexpr unsigned kMilliseconds = 60'000;
    z3::params limits(context);
    limits.set("rlimit", steps);
    limits.set("timeout", kMilliseconds);
    limits.set("ctrl_c", false);  // The process's signal handlers are not ours.
    solver.set(limits);
  }

  z3::tactic tactic(const char* name) { return {context, name}; }

  z3::context context;
  z3::solver solver;
};

}  // namespace isoform::verify
