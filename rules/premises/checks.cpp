#include "rules/premises/checks.h"

#include <algorithm>
#include <list>
#include <unordered_map>
#include <unordered_set>

#include "ir/builder.h"
#include "ir/ops/ops.h"
#include "ir/segment_sums.h"
#include "rules/graph/closure.h"
#include "rules/graph/steps.h"
#include "rules/premises/measures.h"

namespace isoform::rules {
namespace {

using ir::Node;
using ir::Value;
using ir::Values;

/// A step, and the values of the derivation's places that its claim's arguments stand for.
struct PlacedStep {
  const ir::Step* step;
  Values places;
};

/// Which values of the input and of the output are equal by some of the steps.
class Agreement {
 public:
  Agreement(const ir::Program& input, const ir::Program& places)
      : input_(closure_.add(input)), places_(closure_.add(places)) {}

  void admit(const PlacedStep& placed) {
    closure_.equate(placed.step->claim, ir::pick(places_, placed.places));
  }
  /// Appends the next node of the output.
  void extend(const Node& node) {
    output_.push_back(closure_.add(node, ir::pick(output_, node.operands)));
  }
  /// From now on, the output's users of `v` get the input's `written`.
  void settle(Value v, Value written) { output_[v] = input_[written]; }

  // Equal values have one class.
  Value of_input(Value v) { return closure_.find(input_[v]); }
  Value of_output(Value v) { return closure_.find(output_[v]); }
  Value of_place(Value v) { return closure_.find(places_[v]); }
  bool holds(Value v, Value written) { return of_output(v) == of_input(written); }

 private:
  Closure closure_;
  Values input_, places_, output_;
};

/// The nodes that `root` needs, in order. It looks no further than those at which `stops` holds.
template <class Stops>
Values cone_of(const ir::Program& program, Value root, Stops stops) {
  std::unordered_set<Value> seen{root};
  Values cone{root};
  for (size_t next = 0; next < cone.size(); ++next) {
    if (stops(cone[next])) continue;
    for (const Value operand : program[cone[next]].operands) {
      if (seen.insert(operand).second) cone.push_back(operand);
    }
  }
  std::ranges::sort(cone);
  return cone;
}

class Checker {
 public:
  Checker(const ir::Program& input, const Derivation& derivation)
      : input_(input),
        output_(derivation.output),
        places_(derivation.places),
        is_weight_(ir::constant_nodes(output_)),
        users_(output_.size()),
        b_(builder_for(input)),
        always_(input, places_),
        in_range_(always_),
        if_stable_(always_),
        by_all_(always_) {
    sort_steps(derivation.steps);
    for (Value v = 0; v < output_.size(); ++v) {
      by_all_.extend(output_[v]);
      for (const Value operand : output_[v].operands) users_[operand].push_back(v);
    }
    for (const Value result : output_.results()) users_[result].push_back(result);
    for (Value w = 0; w < input.size(); ++w) written_forms_[by_all_.of_input(w)].push_back(w);
  }

  ir::Program run() {
    for (Value v = 0; v < output_.size(); ++v) visit(v);
    Values results;
    for (size_t k = 0; k < output_.results().size(); ++k) {
      const Value v = output_.results()[k], written = input_.results()[k];
      results.push_back(always_.holds(v, written) ? values_[v] : checked(v, written));
    }
    return b_.finish_like(output_, results);
  }

 private:
  void sort_steps(const std::vector<ir::Step>& steps) {
    auto next = places_.results().begin();
    for (const ir::Step& step : steps) {
      const PlacedStep placed{&step, {next, next + step.claim.argument_count()}};
      next += step.claim.argument_count();
      by_all_.admit(placed);
      if (step.has_range_premise()) {
        unchecked_.push_back(placed);
        continue;
      }
      if_stable_.admit(placed);
      if (step.needs_stability) continue;
      in_range_.admit(placed);
      always_.admit(placed);
    }
  }

  /// The values of the input that an output value stands for, if every premise holds.
  std::span<const Value> written_forms(Value v) {
    const auto found = written_forms_.find(by_all_.of_output(v));
    const bool is_value = !output_[v].op->has(ir::kOpaque);
    return found != written_forms_.end() && is_value ? found->second : std::span<const Value>();
  }

  void visit(Value v) {
    const Node& node = output_[v];
    values_.push_back(copy_into(b_, node, ir::pick(values_, node.operands)));
    for (Agreement* agreement : {&always_, &in_range_, &if_stable_}) agreement->extend(node);
    const std::span<const Value> forms = written_forms(v);
    const auto always_holds = [&](Value written) { return always_.holds(v, written); };
    if (!forms.empty() && !is_weight_[v] && std::ranges::none_of(forms, always_holds)) {
      check_ranges_for(v, forms[0]);
      if (in_range_.holds(v, forms[0]) && can_wait(v)) {
        waiting_.push_back(v);
        return;
      }
      values_[v] = checked(v, forms[0]);
      for (Agreement* agreement : {&always_, &in_range_, &if_stable_})
        agreement->settle(v, forms[0]);
    }
    computed_.try_emplace(always_.of_output(v), v);
  }

  /// Whether the fallback may come after the ops that will be fused with `v`.
  bool can_wait(Value v) {
    while (users_[v].size() == 1 && users_[v][0] != v) {
      v = users_[v][0];
      if (!output_[v].op->has(ir::kElementwise) && !output_[v].is(ir::kConcatenate)) return false;
      if (!written_forms(v).empty()) return true;
    }
    return false;
  }

  /// `v` where the premises hold that make it equal to `written`, and otherwise that.
  Value checked(Value v, Value written) {
    check_ranges_for(v, written);
    std::optional<Value> holds = ranges_hold_;
    if (!in_range_.holds(v, written)) {
      const std::unordered_set<Value> given = shared_with(v, written);
      const auto is_given = [&](Value x) { return given.contains(x); };
      holds = both(holds, check_stability(b_, values_[v], magnified_up_to(v), is_given));
    }
    Values operands{holds.value(), values_[v]};
    ir::Body body = written_body(written, operands);
    return b_.add_opaque(ir::kFallback, std::move(operands), {ir::Bodies{std::move(body)}})[0];
  }

  /// Of `v`, and of the values whose check waited for it.
  Magnified magnified_up_to(Value v) const {
    Magnified most = magnified_of(output_, v);
    for (const Value waited : waiting_) {
      Value user = waited;
      while (user < v && users_[user].size() == 1 && users_[user][0] != user)
        user = users_[user][0];
      if (user == v) most = std::max(most, magnified_of(output_, waited));
    }
    return most;
  }

  Value both(std::optional<Value> first, Value second) {
    return first ? b_.apply(ir::ScalarOp::And, {*first, second}) : second;
  }

  /// Checks range premises until `v` needs no other. Those of values at hand go first. A fallback
  /// tests all that were checked before it, which costs nothing while they hold.
  void check_ranges_for(Value v, Value written) {
    for (const bool may_compute : {false, true}) {
      for (auto placed = unchecked_.begin(); placed != unchecked_.end();) {
        if (if_stable_.holds(v, written)) return;
        placed =
            check_ranges_of(*placed, may_compute) ? unchecked_.erase(placed) : std::next(placed);
      }
    }
  }

  bool check_ranges_of(const PlacedStep& placed, bool may_compute) {
    std::unordered_map<Value, Value> at_hand;
    for (Value v = 0; v < std::ssize(values_); ++v) at_hand.try_emplace(in_range_.of_output(v), v);
    const auto is_at_hand = [&](Value place) {
      return at_hand.contains(in_range_.of_place(place));
    };

    const std::vector<ir::ValueRange>& premises = placed.step->premises;
    for (size_t k = 0; k < premises.size(); ++k) {
      if (premises[k].narrows() && !may_compute && !is_at_hand(placed.places[k])) return false;
    }
    for (size_t k = 0; k < premises.size(); ++k) {
      if (!premises[k].narrows()) continue;
      Values made(placed.places[k] + 1);
      for (const Value place : cone_of(places_, placed.places[k], is_at_hand)) {
        made[place] = is_at_hand(place)
                          ? values_[at_hand.at(in_range_.of_place(place))]
                          : b_.copy(places_[place], ir::pick(made, places_[place].operands));
      }
      ranges_hold_ = both(ranges_hold_, check_range(b_, made.back(), premises[k]));
    }
    if_stable_.admit(placed);
    if (!placed.step->needs_stability) in_range_.admit(placed);
    return true;
  }

  /// The values before `v` that `written` is computed from too, so that their errors are not new.
  /// One that stands for two written forms is not among them: it may be the careless one.
  std::unordered_set<Value> shared_with(Value v, Value written) {
    constexpr Value kSeveral = -1;
    std::unordered_map<Value, Value> forms;
    for (const Value w : cone_of(input_, written, [](Value) { return false; })) {
      Value& form = forms.try_emplace(by_all_.of_input(w), always_.of_input(w)).first->second;
      if (form != always_.of_input(w)) form = kSeveral;
    }
    std::unordered_set<Value> shared;
    for (Value before = 0; before < v; ++before) {
      const auto form = forms.find(by_all_.of_output(before));
      if (form != forms.end() && form->second == always_.of_output(before)) {
        shared.insert(values_[before]);
      }
    }
    return shared;
  }

  /// Whether the output will have `v` in memory anyway, so that a fallback can start from it.
  bool is_stored(Value v) const {
    const Node& node = output_[v];
    if (node.is(ir::kArgument) || node.is(ir::kResult) || b_[values_[v]].is(ir::kResult))
      return true;
    if (is_weight_[v]) return node.is(ir::kConstant) && node.type.count() > 1;
    if (node.op->has(ir::kMovesData) || node.op->has(ir::kOpaque)) return false;
    const auto reads_often = [&](Value user) {
      return !output_[user].op->has(ir::kElementwise) && !output_[user].is(ir::kConcatenate);
    };
    return users_[v].size() > 1 || std::ranges::any_of(users_[v], reads_often);
  }

  /// The input's `written` as a program. The values that it starts from are added to `operands`.
  ir::Body written_body(Value written, Values& operands) {
    const auto source_of = [&](Value w) -> std::optional<Value> {
      const auto found = computed_.find(always_.of_input(w));
      if (found == computed_.end() || !is_stored(found->second)) return std::nullopt;
      return values_[found->second];
    };
    ir::Builder body;
    Values made(written + 1);
    for (const Value w : cone_of(input_, written, source_of)) {
      const Node& node = input_[w];
      if (const std::optional<Value> source = source_of(w)) {
        operands.push_back(*source);
        made[w] = body.argument(node.type);
      } else {
        made[w] = node.is(ir::kPinned) ? made[node.operands[0]]
                                       : body.copy(node, ir::pick(made, node.operands));
      }
    }
    return ir::make_body(ir::without_segment_sums(body.finish({made.back()})));
  }

  const ir::Program &input_, &output_, &places_;
  const std::vector<bool> is_weight_;  ///< Of the output, as are `users_`.
  std::vector<Values> users_;          ///< A result uses itself.
  ir::Builder b_;
  Values values_;  ///< In `b_`, for the nodes of the output so far.

  /// By the steps without a premise; also by those whose ranges are checked by now; also by those
  /// that need stability; and by all.
  Agreement always_, in_range_, if_stable_, by_all_;
  std::list<PlacedStep> unchecked_;
  Values waiting_;
  std::optional<Value> ranges_hold_;
  std::unordered_map<Value, Values> written_forms_;  ///< For each class of `by_all_`.
  std::unordered_map<Value, Value> computed_;        ///< An output value for classes of `always_`.
};

}  // namespace

ir::Program with_checks(const ir::Program& input, const Derivation& derivation) {
  if (std::ranges::none_of(derivation.steps, &ir::Step::has_premise)) return derivation.output;
  return Checker(input, derivation).run();
}

}  // namespace isoform::rules
