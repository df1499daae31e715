#include "rules/dsl/matcher.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <optional>
#include <utility>

#include <map>
#include "ir/affine/open.h"
#include "ir/ops/ops.h"
#include "rules/dsl/evaluator.h"
#include "rules/dsl/facts.h"
#include "rules/dsl/misses.h"
#include "rules/dsl/structure.h"
#include "rules/graph/ranges.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

using boost::container::small_vector;

/// A `...` passes over longer lists, and a search gives up after so many goals.
constexpr size_t kMaxRepeatedOperands = 64;
constexpr int kMaxGoalsTried = 1024;

/// Like the Builder, a right side leaves out an op that hands on its operand unchanged. Such a node
/// would be its own operand, and other rules would carry it through the whole graph.
bool does_nothing(const Instance& instance, const Instance::Term& term) {
  if (term.operands.empty() || instance.terms[term.operands[0]].type != term.type) return false;
  const auto ints = [&](std::string_view name) -> const ir::Ints& {
    return std::get<ir::Ints>(term.attrs[term.op->attr_index(name)]);
  };
  const auto is_zero = [&](std::string_view name) {
    return term.attrs[term.op->attr_index(name)] == ir::Attribute(ir::Ints(term.type.rank(), 0));
  };
  if (term.op == &ir::kTranspose) return std::ranges::is_sorted(ints("perm"));
  if (term.op == &ir::kBroadcastInDim) return std::ranges::is_sorted(ints("dims"));
  if (term.op == &ir::kReverse) return ints("axes").empty();
  if (term.op == &ir::kPad) return is_zero("low") && is_zero("interior");
  if (term.op == &ir::kConcatenate) return term.operands.size() == 1;
  return term.op == &ir::kReshape || term.op == &ir::kSlice || term.op == &ir::kConvert;
}

class RuleMatcher : Oracle {
 public:
  RuleMatcher(const Outline& outline, Match& match)
      : outline_(outline), rule_(*outline.rule), match_(match) {}

  void run() {
    for (const NodeId root : rule_.left) {
      const Term term = match_[outline_.pattern_nodes[root]];
      // What only weights feed is computed once, at compile time, so more forms of it gain nothing.
      if (rule_.is_growing && match_.depends_only_on_weights(term)) {
        return match_.missed(term, kPassedOver, [] {
          return "it is marked 'growing', and so passes over values that depend only on weights";
        });
      }
      for (const Goal& other : goals_) {
        if (match_.same_class(other.term, term)) return;
      }
      goals_.push_back({root, 0, term});
    }
    solve(0);
  }

 private:
  /// Always false.
  template <class Reason>
  bool miss(int progress, Reason reason) {
    if (match_.is_watched()) match_.missed(goals_[0].term, progress, reason);
    return false;
  }

  /// A node of the left side, at one turn of its Repeat, that must match a term.
  struct Goal {
    NodeId node;
    int turn;
    Term term;
    int parent = -1;  ///< The goal whose operand number `position` this is.
    int position = 0;
    bool is_refined = false;  ///< `term` is a form that the pattern did not reach.
    bool is_repetition = false;
  };

  /// Meets the goals from `next` on, adding those of their operands. True once the rule has fired.
  bool solve(size_t next) {
    if (next == goals_.size()) return finish();
    if (++goals_tried_ > kMaxGoalsTried) return false;
    const Goal goal = goals_[next];
    const RuleNode& node = rule_[goal.node];
    const auto with = [&](Term term, bool is_repetition) {
      goals_[next].is_refined = term != goal.term;
      goals_[next].is_repetition = is_repetition;
      goals_[next].term = term;
      const bool fired = is_repetition ? solve(next + 1) : solve_operands(next);
      goals_[next] = goal;
      return fired;
    };

    for (const Goal& earlier : std::span(goals_.data(), next)) {
      if (earlier.node != goal.node || (node.repeats && earlier.turn != goal.turn)) continue;
      if (!match_.same_class(earlier.term, goal.term)) return false;
      return with(match_.op(goal.term) == nullptr && match_.op(earlier.term) != nullptr
                      ? earlier.term
                      : goal.term,
                  true);
    }
    if (node.kind == RuleNode::Kind::Variable) return solve(next + 1);
    if (node.kind == RuleNode::Kind::Splat) return may_be_splat(node, goal.term) && solve(next + 1);
    if (match_.op(goal.term) != nullptr) return has_head(node, goal.term) && solve_operands(next);
    return std::ranges::any_of(match_.forms(goal.term, node.op), [&](Term form) {
      return has_head(node, form) && with(form, false);
    });
  }

  bool has_head(const RuleNode& node, Term term) const {
    return node.op != nullptr ? match_.op(term) == node.op : match_.op(term)->has(ir::kElementwise);
  }

  /// Settles the commonest mismatch before anything is evaluated.
  bool may_be_splat(const RuleNode& splat, Term term) {
    const std::optional<ir::Scalar> value = match_.splat_value(term);
    const RuleNode& fill = rule_[splat.args[0]];
    if (!value || fill.kind != RuleNode::Kind::Literal || fill.sort != Sort::Integer) {
      return value.has_value();
    }
    return *value == ir::Scalar::of_int(value->type, fill.integer) || miss(kOtherConstant, [&] {
      return fmt::format("the constant is {}, not {}", value->str(), fill.integer);
    });
  }

  bool solve_operands(size_t parent) {
    const Terms terms = match_.operands(goals_[parent].term);
    return terms.size() <= kMaxRepeatedOperands && share_out(parent, terms, 0, 0);
  }

  /// Gives the terms from `position` on to the parent's operand patterns from `index` on.
  bool share_out(size_t parent, const Terms& terms, size_t index, size_t position) {
    const Goal owner = goals_[parent];
    const std::span<const NodeId> patterns = rule_[owner.node].operands();
    if (index == patterns.size()) return position == terms.size() && solve(parent + 1);
    if (++goals_tried_ > kMaxGoalsTried) return false;

    const RuleNode& pattern = rule_[patterns[index]];
    const size_t goal_count = goals_.size();
    const auto add_goal = [&](NodeId node, int turn) {
      goals_.push_back(
          {node, turn, terms[position], static_cast<int>(parent), static_cast<int>(position)});
      ++position;
    };
    bool fired = false;
    if (pattern.kind != RuleNode::Kind::Repeat) {
      if (position == terms.size() || misses_anchor(owner, index, position)) return false;
      add_goal(patterns[index], owner.turn);
      fired = share_out(parent, terms, index + 1, position);
    } else {
      for (int turns = 0; !fired; ++turns) {
        lengths_.emplace_back(patterns[index], turns);
        fired = turns >= pattern.integer && share_out(parent, terms, index + 1, position);
        lengths_.pop_back();
        if (position == terms.size()) break;
        add_goal(pattern.args[0], turns);
      }
    }
    goals_.resize(goal_count);
    return fired;
  }

  /// The e-graph reports each position of the anchor as a match of its own.
  bool misses_anchor(const Goal& owner, size_t index, size_t position) const {
    const int pattern_node = outline_.pattern_nodes[owner.node];
    return outline_.anchors[owner.node] == static_cast<int>(index) &&
           match_[pattern_node] == owner.term &&
           match_.position(pattern_node) != static_cast<int>(position);
  }

  /// The structure fits. Attributes, constants and conditions remain.
  bool finish() {
    Evaluator evaluator(rule_, *this);
    terms_.clear();
    relied_on_.clear();
    premises_.clear();
    int progress = kOtherDetail;
    const auto failed_condition = [&](std::string_view verdict) {
      return miss(kCondition + evaluator.conditions_met(),
                  [&] { return failed_guard_text(rule_, evaluator, verdict); });
    };
    try {
      if (!bind_variables(evaluator) || !check_details(evaluator)) return false;
      for (size_t k = 0; k < rule_.left.size(); ++k) {
        evaluator.instance().left.push_back(std::get<TermRef>(evaluator.value(rule_.left[k])).id);
      }
      progress = kCondition;
      if (!evaluator.assume_conditions()) return failed_condition("is false");
      if (!evaluator.instance().conditions.empty())
        return miss(kCondition, [] { return "a condition holds only for some of the open sizes"; });
      progress = kRightSide;
      if (!can_meet_premises(evaluator)) {
        return miss(kPremise,
                    [] { return "its premise is about weights, and they do not meet it"; });
      }
      evaluator.build_right();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      if (progress == kCondition)
        return failed_condition(fmt::format("has no value ({})", error.what()));
      return miss(progress, [&] {
        return fmt::format("its {} side cannot be built: {}",
                           progress == kRightSide ? "right" : "left", error.what());
      });
    }
    const Instance& instance = evaluator.instance();
    if (!add_terms(instance))
      return miss(kRightSide, [] { return "its right side is not well typed"; });
    for (const Goal& goal : goals_) {
      if (goal.is_refined) match_.refine(goals_[goal.parent].term, goal.position, goal.term);
    }
    for (const auto& [fact, term, other, type] : relied_on_) {
      match_.rely_on(name(fact),
                     other == kNoTerm ? Terms{terms_[term]} : Terms{terms_[term], terms_[other]});
    }
    for (const auto& [variable, range] : premises_) match_.require(variable, range);
    if (instance.needs_stability) match_.require_stability();
    for (size_t k = 0; k < instance.right.size(); ++k) {
      match_.equate(goals_[k].term, terms_[instance.right[k]]);
    }
    return true;
  }

  /// Collects the ranges that the premises ask for. Weights are worked on at compile time, where
  /// nothing falls back, so theirs must be settled.
  bool can_meet_premises(Evaluator& evaluator) {
    for (const RangePremise& premise : rule_.range_premises) {
      const Term variable = terms_[std::get<TermRef>(evaluator.value(premise.variable)).id];
      const auto [low, high] = evaluator.bounds(premise);
      const std::optional<ir::ValueRange> range =
          range_between(low->value, high->value, /*may_be_nan=*/premise.bounds.has_value());
      if (!range || low->type != match_.type(variable).element) return false;
      ir::ValueRange& required = premises_.try_emplace(variable, *range).first->second;
      const std::optional<ir::ValueRange> both = intersection(required, *range);
      if (!both) return false;
      if (match_.depends_only_on_weights(variable) && !match_.is_known_within(variable, *both)) {
        return false;
      }
      required = *both;
    }
    return !evaluator.instance().needs_stability || !match_.depends_only_on_weights(goals_[0].term);
  }

  bool bind_variables(Evaluator& evaluator) {
    for (const auto& [repeat, turns] : lengths_) {
      for (const NodeId variable : std::span(rule_[repeat].args).subspan(1)) {
        const int known = evaluator.length(variable);
        if (known >= 0 && known != turns) return false;
        evaluator.set_length(variable, turns);
      }
    }
    const auto is_free = [&](NodeId id) {
      return rule_[id].kind == RuleNode::Kind::Variable && !evaluator.is_bound(id);
    };
    details_.clear();
    evaluator.instance().terms.reserve(goals_.size() + 4);
    for (int g = 0; g < goals_.size(); ++g) {
      const Goal& goal = goals_[g];
      if (goal.is_repetition) continue;
      const RuleNode& node = rule_[goal.node];
      evaluator.set_turn(goal.turn);
      evaluator.bind(goal.node,
                     TermRef{evaluator.add_term(
                         {Instance::Term::Kind::Variable, ir::symbolic(match_.type(goal.term))})});
      terms_.push_back(goal.term);
      if (node.kind == RuleNode::Kind::Variable) continue;
      if (node.kind == RuleNode::Kind::Op) {
        for (int k = 0; k < node.attributes().size(); ++k) {
          const NodeId attr = node.attributes()[k];
          if (is_free(attr)) {
            evaluator.bind(attr, match_.attrs(goal.term)[k]);
          } else {
            details_.push_back({g, k});
          }
        }
      } else if (!is_free(node.args[0])) {
        details_.push_back({g, 0});
      } else if (node.kind == RuleNode::Kind::Splat) {
        evaluator.bind(node.args[0], Datum(ir::Expr::constant(*match_.splat_value(goal.term))));
      } else {
        evaluator.bind(node.args[0],
                       Datum(Operation{match_.op(goal.term), match_.attrs(goal.term).values()}));
      }
    }
    return true;
  }

  bool check_details(Evaluator& evaluator) {
    return std::ranges::all_of(details_, [&](const Detail& detail) {
      const Goal& goal = goals_[detail.goal];
      const RuleNode& node = rule_[goal.node];
      evaluator.set_turn(goal.turn);
      if (node.kind == RuleNode::Kind::Splat) {
        const ir::Scalar value = *match_.splat_value(goal.term);
        const ir::Expr wanted = evaluator.scalar(node.args[0], value.type);
        return wanted == ir::Expr::constant(value) || miss(kOtherDetail, [&] {
                 return fmt::format("the constant is {}, not {}", value.str(), wanted.str());
               });
      }
      const std::vector<ir::Attribute>& attrs = match_.attrs(goal.term).values();
      if (node.kind == RuleNode::Kind::Apply) {
        const auto& function = std::get<Operation>(evaluator.value(node.args[0]));
        return (function.op == match_.op(goal.term) && function.attrs == attrs) ||
               miss(kOtherDetail, [&] {
                 return fmt::format("'{}' would stand for two ops", rule_[node.args[0]].name);
               });
      }
      // Only a number that stands for a list needs the operands, and only the first.
      const NodeId attr = node.attributes()[detail.attribute];
      std::vector<ir::SymbolicType> operands;
      if (rule_[attr].sort == Sort::Integer && !node.operands().empty()) {
        operands.push_back(ir::symbolic(match_.type(match_.operands(goal.term)[0])));
      }
      const ir::Attribute wanted =
          evaluator.attribute(attr, *node.op, operands, std::span(attrs).first(detail.attribute));
      return wanted == attrs[detail.attribute] || miss(kOtherDetail, [&] {
               const ir::AttrSpec& spec = node.op->attrs[detail.attribute];
               return fmt::format("the '{}' of {} is {}, not {}", spec.name, node.op->name,
                                  str(spec, attrs[detail.attribute]), str(spec, wanted));
             });
    });
  }

  bool add_terms(const Instance& instance) {
    for (const Instance::Term& term : std::span(instance.terms).subspan(terms_.size())) {
      small_vector<Term, 4> operands;
      for (const TermId operand : term.operands) operands.push_back(terms_[operand]);
      std::optional<Term> built;
      if (term.kind == Instance::Term::Kind::Splat) {
        if (term.value->kind == ir::Expr::Kind::Constant)
          built = match_.splat(term.value->value, term.type.shape);
      } else {
        built = does_nothing(instance, term)
                    ? operands[0]
                    : match_.add(*term.op, {operands.data(), operands.size()}, term.attrs);
      }
      if (!built) return false;
      terms_.push_back(*built);
    }
    return true;
  }

  ir::Expr fact(const Question& question, const Instance&) override {
    const Term term = terms_[question.term];
    switch (question.fact) {
      case Fact::Lower:
        return ir::Expr::constant(match_.range(term).low);
      case Fact::Upper:
        return ir::Expr::constant(match_.range(term).high);
      case Fact::MayBeNan:
        return truth(match_.range(term).may_be_nan);
      case Fact::IsWeight:
        return truth(match_.depends_only_on_weights(term));
      case Fact::IsBroadcast:
        return truth(!match_.forms(term, &ir::kBroadcastInDim).empty());
      case Fact::IsConcatenation:
        return truth(!match_.forms(term, &ir::kConcatenate).empty());
      case Fact::IsStructured:
        return truth(is_structured(match_, term));
      case Fact::IsQuantized:
        return truth(is_quantized(match_, term));
      case Fact::IsInvariant:
        return truth(match_.is_invariant(term));
      case Fact::IsLaidOut:
        return truth(is_laid_out(match_, term));
      case Fact::Fits:
        return truth(match_.fits(term, question.type));
      default: {
        const Term other = question.other == kNoTerm ? term : terms_[question.other];
        const bool holds = holds_in_graph(question.fact, match_, term, other);
        if (holds && std::ranges::count(relied_on_, question) == 0) relied_on_.push_back(question);
        return truth(holds);
      }
    }
  }

  ir::Affine lanes(ElementType element) override { return outline_.target->lanes(element); }

  ir::Affine panel(ElementType element, const ir::Affine& columns) override {
    return outline_.target->panel_widths(element, ir::bound_of(columns))[outline_.width];
  }

  bool decide(const ir::Expr&) override { fail("it depends on an open size"); }

  /// An attribute, constant or function of a goal that must equal the value of an expression.
  struct Detail {
    int goal;
    int attribute;
  };

  const Outline& outline_;
  const Rule& rule_;
  Match& match_;
  small_vector<Goal, 16> goals_;                     ///< The roots come first.
  small_vector<std::pair<NodeId, int>, 4> lengths_;  ///< The turns of each Repeat.
  small_vector<Detail, 8> details_;
  small_vector<Term, 24> terms_;  ///< For each term of the instance.
  std::vector<Question> relied_on_;
  std::map<Term, ir::ValueRange> premises_;
  int goals_tried_ = 0;
};

}  // namespace

void apply_rule(const Outline& outline, Match& match) { RuleMatcher(outline, match).run(); }

}  // namespace isoform::rules
