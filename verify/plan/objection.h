#pragma once

#include <fmt/core.h>

#include <optional>
#include <stdexcept>
#include <string>

#include "ir/step.h"
#include "support/error.h"

namespace isoform::verify {

/// Thrown to end the check of one step of a plan.
struct Objection {
  ir::Verdict verdict;
  std::string reason;
};

/// The plan is wrong unless this holds.
template <class... Args>
void demand(bool holds, fmt::format_string<Args...> fault, Args&&... args) {
  if (holds) return;
  throw Objection{ir::Verdict::Refuted, fmt::vformat(fault, fmt::make_format_args(args...))};
}

/// The plan may be right, but no proof was found.
[[noreturn]] inline void give_up(std::string reason) {
  throw Objection{ir::Verdict::Unknown, std::move(reason)};
}

/// What a check objects to, if anything. A limit on sizes leaves it unknown, and a number that
/// names nothing is a fault of the plan.
std::optional<Objection> objection_to(const auto& check) {
  try {
    check();
    return std::nullopt;
  } catch (const Objection& objection) {
    return objection;
  } catch (const Error& limit) {
    return Objection{ir::Verdict::Unknown, limit.what()};
  } catch (const std::out_of_range&) {
    return Objection{ir::Verdict::Refuted,
                     "it names a buffer, a node or a claim that is not there"};
  }
}

/// Counts work, so that a verdict does not depend on a clock.
class Budget {
 public:
  explicit Budget(int64_t units) : left_(units) {}

  void spend(int64_t units = 1) {
    if ((left_ -= units) < 0) give_up("its proof is past the budget");
  }

 private:
  int64_t left_;
};

}  // namespace isoform::verify
