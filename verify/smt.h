#pragma once

#include <z3++.h>

namespace isoform::verify {

/// One question to Z3. Its answer depends on nothing but the question: that takes a fresh context,
/// the simple solver, and a limit on steps. The clock is only the last stop.
struct Query {
  explicit Query(unsigned steps) : solver(context, z3::solver::simple()) {
    constexpr unsigned kMilliseconds = 60'000;
    z3::params limits(context);
    limits.set("rlimit", steps);
    limits.set("timeout", kMilliseconds);
    limits.set("ctrl_c", false);  // The process's signal handlers are not ours.
    solver.set(limits);
  }

  z3::context context;
  z3::solver solver;
};

}  // namespace isoform::verify
