// A counterexample of any rank stays one when its loose strands are taken out or merged, but for
//   - one that makes an `any` of the guard true,
//   - one that tells two reads apart, or puts the element outside a pad, and
//   - one for each role among those that are summed.

#include "verify/rule/every_rank.h"

#include <algorithm>

#include "ir/limits.h"
#include "support/error.h"
#include "verify/rule/hypotheses.h"
#include "verify/rule/instance_proof.h"
#include "verify/rule/left_strands.h"
#include "verify/rule/strands.h"
#include "verify/rule/symmetry.h"

namespace isoform::verify {
namespace {

using rules::NodeId;
using rules::Rule;
using rules::RuleNode;

/// How many strands it may take to keep a truth `wanted`; or as it is, without one.
int witnesses_of(const Rule& rule, NodeId id, std::optional<bool> wanted) {
  const RuleNode& node = rule[id];
  if (node.calls("not") && wanted) wanted = !*wanted;
  int count =
      (node.calls("any") && wanted != false) || (node.calls("all") && wanted != true) ? 1 : 0;
  const bool passes_on = node.calls("not") || node.calls("and") || node.calls("or") ||
                         node.calls("any") || node.calls("all") ||
                         node.kind == RuleNode::Kind::Repeat;
  if (count > 0 && node.repeats) count = kMostOperands;
  if (node.is_matched) return 0;
  for (const NodeId argument : node.args)
    count += witnesses_of(rule, argument, passes_on ? wanted : std::nullopt);
  return count;
}

bool is_length(const Rule& rule, NodeId id) {
  const RuleNode& node = rule[id];
  const auto holds_length = [&](NodeId argument) { return is_length(rule, argument); };
  return node.calls("len") || node.calls("rank") ||
         ((node.calls("+") || node.calls("-")) && node.sort == rules::Sort::Integer &&
          std::ranges::any_of(node.args, holds_length));
}

/// Whether it weighs all axes together, as conditions that only steer the search often do.
bool counts_axes(const Rule& rule, NodeId id) {
  const RuleNode& node = rule[id];
  if (node.kind != RuleNode::Kind::Primitive && node.kind != RuleNode::Kind::Repeat) return false;
  return node.calls("product") || node.calls("sum") ||
         std::ranges::any_of(node.args, [&](NodeId argument) {
           return counts_axes(rule, argument) ||
                  (node.sort == rules::Sort::Truth && is_length(rule, argument));
         });
}

/// With fewer conditions, and so a stronger claim.
Rule weakened(Rule rule, bool keeps_witnesses) {
  std::vector<NodeId> kept;
  for (const NodeId id : rule.conditions) {
    if (spells_out_rank(rule, id) ||
        (!counts_axes(rule, id) && (keeps_witnesses || witnesses_of(rule, id, true) == 0))) {
      kept.push_back(id);
    }
  }
  rule.conditions = std::move(kept);
  rule.is_stable_anyway.reset();
  return rule;
}

class EveryRankProver {
 public:
  EveryRankProver(Rule rule, Family family, int64_t budget)
      : rule_(std::move(rule)), family_(family), budget_(budget), spare_(3 * budget) {
    for (const NodeId id : rule_.conditions) {
      const int64_t named = spells_out_rank(rule_, id) ? rule_[rule_[id].args[1]].integer : 0;
      witnesses_ += witnesses_of(rule_, id, true) +
                    static_cast<int>(std::clamp<int64_t>(named, 0, ir::kMaxRank));
    }
    for (const rules::RangePremise& premise : rule_.range_premises) {
      if (!premise.bounds) continue;
      for (const NodeId bound : {premise.bounds->first, premise.bounds->second})
        witnesses_ += witnesses_of(rule_, bound, std::nullopt);
    }
    witnesses_ += witnesses_of(rule_, rule_.right[0], std::nullopt);
    has_lists_ = std::ranges::any_of(rule_.nodes, [](const RuleNode& node) {
      return node.sort == rules::Sort::List || !keeps_places(node.op);
    });
  }

  std::optional<Trusted> prove() && {
    constexpr int kMostStrands = 6;
    for (int done = -1; done < needed();) {
      const int most = needed();
      family_.rank = family_.strands = most;
      if (most > kMostStrands || !is_affordable(rule_, family_, budget_, 1)) return std::nullopt;
      for (family_.rank = 0; family_.rank <= most && most == needed(); ++family_.rank) {
        if (!walk(done, most)) return std::nullopt;
      }
      if (most == needed()) done = most;
    }
    return applies_ ? std::optional(trusted_) : std::nullopt;
  }

 private:
  /// Two loose strands show any entanglement. One more than the telling ones shows that there are
  /// no further ones.
  int needed() const {
    return pinned_ + witnesses_ +
           std::max<int>(has_lists_ ? 2 : 1,
                         std::ssize(roles_) + (telling_ > 0 ? telling_ + 1 : 0));
  }

  /// Proves the family's instances with more strands than `done`, and at most `most`.
  bool walk(int done, int most) {
    Odometer odometer;
    do {
      std::optional<Strands> strands;
      bool is_traced = true;
      const auto trace = [&](rules::Evaluator& evaluator, bool applies) {
        strands = trace_strands(rule_, evaluator, applies);
        is_traced = strands.has_value();
      };
      const std::optional<SymbolicInstance> instance =
          choose_instance(rule_, family_, odometer, trace);
      if (!is_traced || --spare_ < 0) return false;
      if (strands) pinned_ = std::max(pinned_, strands->pinned);
      if (!instance || !strands || strands->count <= done || strands->count > most) continue;
      roles_.merge(strands->summed_roles);
      const InstanceResult result =
          prove_instance(rule_, *instance, {.is_loose = strands->is_loose, .refutes = false});
      if (result.verdict != ir::Verdict::Proved) return false;
      trusted_ |= result.trusted;
      telling_ = std::max(telling_, result.telling_axes);
      applies_ = applies_ || can_apply(*instance);
    } while (most == needed() && odometer.advance());
    return true;
  }

  Rule rule_;
  Family family_;
  int64_t budget_, spare_;  ///< For an estimate of one walk, and for the paths of all.
  int pinned_ = 0, witnesses_ = 0, telling_ = 0;
  std::set<std::set<NodeId>> roles_;
  Trusted trusted_ = 0;
  bool has_lists_ = false, applies_ = false;
};

}  // namespace

std::optional<Trusted> prove_at_every_rank(const Rule& rule, Family::Types types, ElementType type,
                                           int64_t budget) {
  const Rule boldest = weakened(rule, false), nearest = weakened(rule, true);
  try {
    const Family family{.types = types, .type = type};
    const std::optional<Trusted> trusted = EveryRankProver(boldest, family, budget).prove();
    if (trusted || nearest.conditions == boldest.conditions) return trusted;
    return EveryRankProver(nearest, family, budget).prove();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace isoform::verify
