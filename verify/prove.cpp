// Goes through a rule's instances rank by rank, unless a few stand for every rank. The choices
// multiply, so element types are thinned out as ranks rise, and past the budget a rank is only
// sampled for counterexamples.

#include "verify/prove.h"

#include <algorithm>
#include <limits>
#include <map>

#include "support/error.h"
#include "verify/rule/every_rank.h"
#include "verify/rule/hypotheses.h"
#include "verify/rule/instance_proof.h"
#include "verify/rule/symmetry.h"
#include "verify/rule/trials.h"

namespace isoform::verify {

using ir::Verdict;
using Types = Family::Types;

namespace {

class RuleProver {
 public:
  RuleProver(const rules::Rule& rule, Effort effort)
      : rule_(rule),
        budget_(effort == Effort::Quick ? 4'000 : 60'000),
        one_type_budget_(effort == Effort::Exhaustive ? 4'000'000 : 110'000),
        samples_(effort == Effort::Quick ? 24 : 600),
        is_blind_(is_blind_to_types(rule)) {}

  RuleProof run() {
    climb_ranks();
    if (result_.verdict != Verdict::Proved) return {{result_.verdict, {}, result_.detail}};
    if (!has_case_in_scope_) {
      const char* reason =
          applies_ ? "it applies only where its ranks, axes and types are too many to go through; "
                     "spell some of them out"
                   : "found no case in which the left side is valid and the guard holds";
      return {{Verdict::Unknown, {}, reason}};
    }
    return {{Verdict::Proved, names(result_.trusted)}, scope()};
  }

 private:
  static constexpr int kUsualRank = 4, kHighestRank = 8,
                       kEveryRank = std::numeric_limits<int>::max();
  /// In units of one choice that leads nowhere.
  static constexpr int kCostOfProof = 10;

  bool is_refuted() const { return result_.verdict == Verdict::Refuted; }

  /// Each rung of the ladder has fewer element types. A rank takes the first that it can afford.
  void climb_ranks() {
    std::vector<Types> ladder{Types::Any, Types::EachOne, Types::One};
    if (is_blind_) ladder = {Types::Patterns, Types::One};
    size_t rung = 0;
    std::optional<size_t> settled;  // From this rung on, every rank is proved.
    for (int rank = 0; rank <= highest_rank() && !is_refuted(); ++rank) {
      if (!settled && has_case_in_scope_ && result_.verdict == Verdict::Proved) {
        settled = reach_every_rank(ladder);
      }
      if (settled == 0) return;
      doubts_ = 0;
      while (rung < ladder.size() && !can_afford(rank, ladder[rung])) ++rung;
      const bool walks_one_type = rung + 1 == ladder.size();
      if (walks_one_type) walked_type_ = one_type();
      if (rung < settled.value_or(ladder.size())) {
        walk({rank, ladder[rung], one_type()});
        for (size_t k = rung; k < settled.value_or(ladder.size()); ++k) reached_[ladder[k]] = rank;
        if (rank == kTellingRank && has_case_in_scope_ && is_blind_to_ranks(rule_)) {
          for (size_t k = rung; k < ladder.size(); ++k) reached_[ladder[k]] = kEveryRank;
          if (rung == 0) return;
          settled = rung;
        }
      }
      if (rung > 0) sample({rank, ladder[rung - 1], one_type()});
      if (walks_one_type && !has_case_in_scope_ && walked_type_ != best_type_) {
        // The rule does not apply to the type that was walked, but a sample found one.
        walked_type_ = best_type_;
        for (int r = 0; r <= rank && !is_refuted(); ++r) walk({r, Types::One, best_type_});
      }
    }
  }

  /// The scope names one type for all the ranks on the last rung, so it stays as it began.
  ElementType one_type() const { return walked_type_.value_or(best_type_); }

  /// For the most element types that it can afford. Returns that rung, or the ladder's end.
  size_t reach_every_rank(const std::vector<Types>& ladder) {
    size_t rung = 0;
    for (; rung < ladder.size(); ++rung) {
      // Its instances have few axes, and most of its paths end early.
      const bool is_last = rung + 1 == ladder.size();
      const auto paths = static_cast<int64_t>(is_last ? one_type_budget_ / 2 : 3 * budget_);
      if (const auto trusted = prove_at_every_rank(rule_, ladder[rung], one_type(), paths)) {
        result_.trusted |= *trusted;
        walked_type_ = one_type();
        for (size_t k = rung; k < ladder.size(); ++k) reached_[ladder[k]] = kEveryRank;
        break;
      }
    }
    return rung;
  }

  int highest_rank() const {
    // A rule may spell out a layout of more axes than usual.
    return applies_ || result_.verdict != Verdict::Proved ? kUsualRank : kHighestRank;
  }

  /// Breadth in ranks is worth more than breadth in types, once there is some of each.
  double budget_for(Types types) const {
    return types == Types::One ? one_type_budget_ : applies_ ? budget_ / 3 : budget_;
  }

  bool can_afford(int rank, Types types) const {
    return is_affordable(rule_, {rank, types, one_type()}, budget_for(types), kCostOfProof);
  }

  void check(const SymbolicInstance& instance) {
    // After a doubt, a few instances of each rank are tried in the hope of a counterexample.
    constexpr int kMostDoubts = 4;
    if (doubts_ == kMostDoubts) return;
    InstanceResult next = prove_instance(rule_, instance);
    result_.trusted |= next.trusted;
    doubts_ += next.verdict == Verdict::Unknown;
    if (next.verdict == Verdict::Refuted ||
        (next.verdict == Verdict::Unknown && result_.verdict == Verdict::Proved)) {
      result_.verdict = next.verdict;
      result_.detail = std::move(next.detail);
    }
    const auto is_float = [](const rules::Instance::Term& term) {
      return ir::is_float(term.type.element);
    };
    if (rule_.numerics == Numerics::Relaxed && std::ranges::any_of(instance.terms, is_float)) {
      result_.trusted |= kRelaxedPolicy;
    }
    note_application(instance);
  }

  /// Looks for a first case in which the rule applies, and then for one of a better type.
  void note_application(const SymbolicInstance& instance) {
    const ElementType type = instance.terms[instance.left[0]].type.element;
    const auto has_type = [&](const ir::SymbolicType& tensor) { return tensor.element == type; };
    const bool is_better = !applies_ || (preference(type) > preference(best_type_) &&
                                         std::ranges::all_of(instance.choices.tensors, has_type));
    if (!is_better || !can_apply(instance)) return;
    applies_ = true;
    best_type_ = type;
  }

  /// Which type stands for all at high ranks.
  static int preference(ElementType type) {
    return type == ElementType::F32 ? 2 : type == ElementType::I32 ? 1 : 0;
  }

  void walk(const Family& family) {
    constexpr int kMostOverrun = 100;  // is_affordable() only estimates.
    Odometer odometer;
    double paths = 0;
    do {
      if (++paths > kMostOverrun * std::max(budget_, budget_for(family.types))) {
        fail("the rule has too many cases at rank {}", family.rank);
      }
      if (const auto instance = choose_instance(rule_, family, odometer)) {
        check(*instance);
        has_case_in_scope_ = has_case_in_scope_ || can_apply(*instance);
      }
    } while (!is_refuted() && odometer.advance());
  }

  void sample(const Family& family) {
    for (int k = 0; k < samples_ && !is_refuted(); ++k) {
      Odometer path(&random_);
      if (const auto instance = choose_instance(rule_, family, path)) check(*instance);
    }
  }

  std::string ranks_text(Types types) const {
    const int rank = reached_.at(types);
    return rank == kEveryRank ? "every rank" : fmt::format("ranks up to {}", rank);
  }

  std::string scope() const {
    std::vector<std::pair<Types, std::string>> tiers{
        {Types::Any, "all element types"},
        {Types::EachOne, "any one element type"},
        {Types::One, std::string(ir::name(one_type()))}};
    if (is_blind_) {
      tiers = {{Types::Patterns, "all element types"}, {Types::One, "any one element type"}};
    }
    std::string text = "all sizes", last;
    for (const auto& [types, name] : tiers) {
      if (!reached_.contains(types) || ranks_text(types) == last) continue;
      last = ranks_text(types);
      text += fmt::format("; {} for {}", last, name);
    }
    if (has_unbounded_list(rule_)) {
      text += fmt::format("; lists of up to {} operands", kMostOperands);
    }
    return text;
  }

  const rules::Rule& rule_;
  double budget_, one_type_budget_;
  int samples_;
  bool is_blind_;
  std::minstd_rand random_;
  InstanceResult result_;
  int doubts_ = 0;
  bool applies_ = false;
  bool has_case_in_scope_ = false;  ///< It applies in a family that was walked, not only sampled.
  ElementType best_type_ = ElementType::F32;  ///< Of those to which the rule is known to apply.
  std::optional<ElementType> walked_type_;
  std::map<Types, int> reached_;  ///< The highest rank up to which every instance was checked.
};

RuleProof prove_symbolically(const rules::Rule& rule, Effort effort) {
  try {
    return RuleProver(rule, effort).run();
  } catch (const Error& obstacle) {
    return {{Verdict::Unknown, {}, obstacle.what()}};
  }
}

}  // namespace

RuleProof prove(const rules::Rule& rule, Effort effort) {
  RuleProof proof = prove_symbolically(rule, effort);
  if (proof.verdict != Verdict::Unknown) return proof;
  const Trials trials = try_at_random(rule);
  if (trials.counterexample) return {{Verdict::Refuted, {}, *trials.counterexample}};
  if (trials.count > 0) proof.detail += fmt::format("\nit held in {} random trials", trials.count);
  return proof;
}

}  // namespace isoform::verify
