#include "verify/programs/sweep.h"

#include <algorithm>
#include <map>
#include <set>

#include "ir/builder.h"
#include "ir/zero_signs.h"
#include "support/stopwatch.h"
#include "support/task.h"
#include "verify/programs/fingerprints.h"
#include "verify/programs/pairs.h"
#include "verify/validate.h"

namespace isoform::verify {
namespace {

using ir::Value;
using ir::Values;

/// Two values as functions of some that they are made from.
struct Excerpt {
  ir::Program claim;
  Values arguments;  ///< What the claim's arguments stand for.
};

class Sweep {
 public:
  Sweep(const ir::Program& pairs, Numerics allowed, Evidence& evidence, bool is_body)
      : pairs_(pairs),
        allowed_(allowed),
        evidence_(evidence),
        fingerprints_(fingerprints(pairs)),
        zero_signs_show_(ir::zero_signs_show(pairs, is_body)),
        is_body_(is_body) {}

  ir::Program run() {
    merged_ = b_.arguments_like(pairs_);
    is_weight_.assign(merged_.size(), false);
    for (Value v = 0; v < pairs_.size(); ++v) {
      stop_if_interrupted();
      if (v >= pairs_.argument_count()) merged_.push_back(merge(v));
      if (kept_.insert(merged_[v]).second) by_type_[pairs_[v].type.hash()].push_back(v);
    }
    Values results = ir::pick(merged_, pairs_.results());
    const size_t count = results.size() / 2;
    for (size_t k = 0; k < count; ++k) {
      if (are_equal(results[k], results[count + k], is_body_)) results[count + k] = results[k];
    }
    return b_.finish(results);
  }

 private:
  static constexpr int kMostCandidates = 3;

  /// The value that stands for `v`: an earlier one, if that is proved to be equal.
  Value merge(Value v) {
    const ir::Node& node = pairs_[v];
    const Values operands = ir::pick(merged_, node.operands);
    const Value own = b_.copy(node, operands);
    if (kept_.contains(own)) return own;
    is_weight_.resize(b_.size());
    is_weight_[own] = std::ranges::all_of(operands, [&](Value x) { return is_weight_[x]; });
    int candidates = 0;
    for (const Value earlier : by_type_[node.type.hash()]) {
      const Value other = merged_[earlier];
      if (node.op->has(ir::kOpaque)) {
        if (have_equal_bodies(b_[other], b_[own])) return other;
      } else if (b_.type(other) == node.type &&
                 fingerprints_[earlier].resembles(fingerprints_[v])) {
        if (are_equal(other, own, zero_signs_show_[v])) return other;
        if (++candidates == kMostCandidates) break;
      }
    }
    return own;
  }

  bool have_equal_bodies(const ir::Node& a, const ir::Node& b) {
    if (a.op != b.op || a.operands != b.operands || a.bodies().size() != b.bodies().size() ||
        a.bodies().empty() ||
        !std::equal(a.attrs.values().begin(), a.attrs.values().end() - 1,
                    b.attrs.values().begin())) {
      return false;
    }
    Evidence inner = evidence_;
    const auto are_proved = [&](const ir::Body& x, const ir::Body& y) {
      return x->result_types() == y->result_types() &&
             !first_open_result(Sweep(paired(*x, *y), allowed_, inner, true).run());
    };
    const bool is_proved = std::ranges::equal(a.bodies(), b.bodies(), are_proved);
    evidence_.seconds_to_waste = inner.seconds_to_waste;
    if (!is_proved) return false;
    evidence_.numerics = inner.numerics;
    evidence_.trusted = inner.trusted;
    return true;
  }

  bool are_equal(Value a, Value b, bool zero_signs_show) {
    if (a == b) return true;
    const auto [known, is_new] = verdicts_.try_emplace({a, b, zero_signs_show}, false);
    std::optional<ir::Program> last;
    for (const int depth : {0, 1, 2, 4, kMostOps}) {
      if (!is_new || known->second) break;
      const Excerpt part = excerpt(a, b, depth);
      if (last == part.claim) break;
      const auto is_safe = [&](Value side) {
        return ir::has_only_positive_zeros(part.claim, side);
      };
      const bool may_relax =
          allowed_ == Numerics::Relaxed &&
          (!zero_signs_show || std::ranges::all_of(part.claim.results(), is_safe));
      known->second =
          proves(part, Numerics::Strict) || (may_relax && proves(part, Numerics::Relaxed));
      last = part.claim;
    }
    return known->second;
  }

  /// The prover's own budgets suit the few ops of a rule, so here the clock is the last stop.
  Outcome attempt(const ir::Program& claim, Numerics numerics) {
    constexpr double kSecondsForOneClaim = 4;
    const double limit = std::min(evidence_.seconds_to_waste, kSecondsForOneClaim);
    const Stopwatch stopwatch;
    Outcome outcome;
    try {
      if (limit > 0) {
        outcome = Task::run([&] { return stopwatch.seconds() > limit; },
                            [&] { return prove_claim(claim, numerics); });
      }
    } catch (const Interrupted&) {
      stop_if_interrupted();  // If it was the caller who asked.
    }
    if (!outcome.is_proved) evidence_.seconds_to_waste -= stopwatch.seconds();
    return outcome;
  }

  bool proves(const Excerpt& part, Numerics numerics) {
    const Outcome outcome = attempt(part.claim, numerics);
    if (outcome.is_proved) {
      evidence_.numerics = std::max(evidence_.numerics, numerics);
      evidence_.trusted |= outcome.trusted;
      return true;
    }
    for (const Suspect& suspect : outcome.suspects) {
      Hint hint;
      for (const auto& [source, value] : suspect.elements) {
        if (source < std::ssize(part.arguments) &&
            part.arguments[source] < pairs_.argument_count()) {
          hint.emplace_back(part.arguments[source], value);
        }
      }
      if (!hint.empty()) evidence_.hints.insert(evidence_.hints.begin(), std::move(hint));
    }
    return false;
  }

  static constexpr int kMostOps = 300, kMostNesting = 4;  ///< Of sums and gathers.

  /// Follows both values down to what they share, and then `depth` ops further. To stop anywhere
  /// is sound: the claim only gets more general.
  Excerpt excerpt(Value a, Value b, int depth) const {
    struct Reach {
      bool from_a = false, from_b = false;
      int shared_users = kMostOps, nesting = 0;
    };
    std::map<Value, Reach, std::greater<>> reached{{a, {true, false, 0}}, {b, {false, true, 0}}};
    Excerpt part;
    Values inner;
    for (const auto& [v, reach] : reached) {  // Operands are added behind the iterator.
      const ir::Node& node = b_[v];
      const bool is_shared = reach.from_a && reach.from_b;
      const int nesting = reach.nesting + (node.is_contraction() || node.is(ir::kReduce) ||
                                           node.is(ir::kReduceWindow) || node.is(ir::kGather));
      const bool is_far = (is_shared && reach.shared_users >= depth) ||
                          std::ssize(inner) >= kMostOps || nesting > kMostNesting;
      if (node.is(ir::kArgument) || node.is(ir::kResult) || (is_far && !is_weight_[v])) {
        part.arguments.push_back(v);
        continue;
      }
      inner.push_back(v);
      for (const Value operand : node.operands) {
        Reach& next = reached[operand];
        next = {next.from_a || reach.from_a, next.from_b || reach.from_b,
                std::min(next.shared_users, reach.shared_users + (is_shared ? 1 : 0)),
                std::max(next.nesting, nesting)};
      }
    }
    ir::Builder claim;
    std::map<Value, Value> copies;
    for (const Value v : part.arguments) copies[v] = claim.argument(b_.type(v));
    for (auto v = inner.rbegin(); v != inner.rend(); ++v) {
      Values operands = b_[*v].operands;
      for (Value& operand : operands) operand = copies[operand];
      copies[*v] = claim.copy(b_[*v], std::move(operands));
    }
    part.claim = claim.finish({copies[a], copies[b]});
    return part;
  }

  const ir::Program& pairs_;
  Numerics allowed_;
  Evidence& evidence_;
  std::vector<Fingerprint> fingerprints_;
  std::vector<bool> zero_signs_show_;
  bool is_body_;

  ir::Builder b_;
  Values merged_;                       ///< In `b_`, for each value of `pairs_`.
  std::vector<bool> is_weight_;         ///< For each value of `b_`.
  std::set<Value> kept_;                ///< Those of `b_` that stand for any.
  std::map<uint64_t, Values> by_type_;  ///< The first value of `pairs_` for each of them.
  std::map<std::tuple<Value, Value, bool>, bool> verdicts_;
};

}  // namespace

ir::Program sweep(const ir::Program& pairs, Numerics allowed, Evidence& evidence) {
  return first_open_result(pairs) ? Sweep(pairs, allowed, evidence, false).run() : pairs;
}

}  // namespace isoform::verify
