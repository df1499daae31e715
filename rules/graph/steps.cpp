#include "rules/graph/steps.h"
#include <map>
#include <set>
#include "ir/zero_signs.h"

namespace isoform::rules {
namespace {

/// The merges that the goals rest on, and the terms that their claims' arguments stand for.
class StepCollector {
 public:
  explicit StepCollector(const TensorGraph& graph)
      : graph_(graph),
        journal_(graph.journal),
        needs_term_(graph.nodes.id_count()),
        needs_witness_(graph.ranges.size()) {}

  void collect(std::vector<Goal> goals, Derivation& derivation) {
    const egraph::Explainer explainer(graph_.nodes);
    for (goals_ = std::move(goals); !goals_.empty();) {
      const Goal goal = goals_.back();
      goals_.pop_back();
      for (const egraph::Link& link : explainer.between(goal.from, goal.to)) follow(link, goal.use);
    }
    ir::Builder builder = builder_for(graph_.input);
    const ir::Values terms = build_terms(builder);
    const ir::Values witnesses = build_witnesses(builder, terms);
    ir::Values places;
    for (const auto& [reason, uses] : used_) {
      ir::Step& step = derivation.steps.emplace_back(graph_.step(reason));
      step.runs_forwards = uses.forwards || !uses.backwards;
      step.runs_backwards = uses.backwards;
      step.shows_zero_signs = uses.shows_zero_signs;
      for (const Journal::Part& part : parts(reason)) {
        if (!part.is_argument) continue;
        places.push_back(part.detail == kAbsent ? terms[part.node] : witnesses[part.detail]);
      }
    }
    derivation.places = builder.finish(places);
  }

 private:
  std::span<const Journal::Part> parts(egraph::Reason reason) const {
    const Journal::Entry& entry = journal_.entries[reason];
    return std::span(journal_.parts).subspan(entry.begin, entry.end - entry.begin);
  }

  void follow(const egraph::Link& link, Goal::Use use) {
    if (!followed_.emplace(link.from, link.to, use).second) return;
    if (link.reason == egraph::kCongruence || link.reason == egraph::kSwappedCongruence) {
      const std::span<const Id> from = graph_.nodes.original_operands(link.from);
      const std::span<const Id> to = graph_.nodes.original_operands(link.to);
      for (int k = 0; k < std::ssize(from); ++k) {
        goals_.push_back({from[k], to[link.reason == egraph::kSwappedCongruence ? 1 - k : k],
                          operand_use(graph_, link.from, k, use)});
      }
      return;
    }
    const Journal::Entry& entry = journal_.entries[link.reason];
    const bool is_forwards = journal_.parts[entry.left].node == link.from;
    const auto [uses, is_new] = used_.try_emplace(link.reason);
    if (use != Goal::Use::Fact)
      (is_forwards ? uses->second.forwards : uses->second.backwards) = true;
    uses->second.shows_zero_signs |= use == Goal::Use::SignedValue;
    if (is_new) visit_arguments(link.reason);
    visit_side(entry, is_forwards ? entry.left : entry.right, use, /*is_entered=*/true);
    visit_side(entry, is_forwards ? entry.right : entry.left, use, /*is_entered=*/false);
  }

  /// A side of a claim is a node's own term only up to equalities between their operands. They lead
  /// to the side by which a step is entered, and away from the other.
  void visit_side(const Journal::Entry& entry, PoolIndex root, Goal::Use use, bool is_entered) {
    std::vector<std::optional<Goal::Use>> uses(root + 1 - entry.begin);
    uses.back() = use;
    for (PoolIndex at = root; at >= entry.begin; --at) {
      const Journal::Part& part = journal_.parts[at];
      if (part.is_argument || !uses[at - entry.begin]) continue;
      const std::span<const Id> own = graph_.nodes.original_operands(part.node);
      for (int k = 0; k < std::ssize(own); ++k) {
        const int position = part.is_swapped ? 1 - k : k;
        const PoolIndex operand = journal_.operands[part.detail + k];
        const Goal::Use its = operand_use(graph_, part.node, position, *uses[at - entry.begin]);
        const Id spelled = journal_.parts[operand].node;
        goals_.push_back(is_entered ? Goal{own[position], spelled, its}
                                    : Goal{spelled, own[position], its});
        uses[operand - entry.begin] = std::max(uses[operand - entry.begin], std::optional(its));
      }
    }
  }

  void visit_arguments(egraph::Reason reason) {
    for (const Journal::Part& part : parts(reason)) {
      if (!part.is_argument) continue;
      if (part.detail == kAbsent) {
        needs_term_[part.node] = true;
      } else {
        goals_.push_back({part.node, graph_.ranges[part.detail].node, Goal::Use::Fact});
        visit_witness(part.detail);
      }
    }
  }

  void visit_witness(PoolIndex first) {
    for (std::vector<PoolIndex> stack{first}; !stack.empty();) {
      const PoolIndex index = stack.back();
      stack.pop_back();
      if (needs_witness_[index]) continue;
      needs_witness_[index] = true;
      const Witness& witness = graph_.ranges[index];
      const std::span<const Id> own = graph_.nodes.original_operands(witness.node);
      for (size_t k = 0; k < own.size(); ++k) {
        if (witness.operands[k] == kAbsent) {
          needs_term_[own[k]] = true;
        } else {
          goals_.push_back({own[k], graph_.ranges[witness.operands[k]].node, Goal::Use::Fact});
          stack.push_back(witness.operands[k]);
        }
      }
    }
  }

  ir::Values build_terms(ir::Builder& builder) {
    for (Id id = graph_.nodes.id_count(); id-- > 0;) {
      if (!needs_term_[id]) continue;
      for (const Id operand : graph_.nodes.original_operands(id)) needs_term_[operand] = true;
    }
    ir::Values terms(needs_term_.size());
    for (Id id = 0; id < terms.size(); ++id) {
      if (!needs_term_[id]) continue;
      ir::Values operands;
      for (const Id operand : graph_.nodes.original_operands(id)) {
        operands.push_back(terms[operand]);
      }
      terms[id] = copy_into(builder, graph_.node(id), std::move(operands));
    }
    return terms;
  }

  ir::Values build_witnesses(ir::Builder& builder, const ir::Values& terms) const {
    ir::Values witnesses(needs_witness_.size());
    for (size_t index = 0; index < witnesses.size(); ++index) {
      if (!needs_witness_[index]) continue;
      const Witness& witness = graph_.ranges[index];
      const std::span<const Id> own = graph_.nodes.original_operands(witness.node);
      ir::Values operands;
      for (size_t k = 0; k < own.size(); ++k) {
        const PoolIndex inner = witness.operands[k];
        operands.push_back(inner == kAbsent ? terms[own[k]] : witnesses[inner]);
      }
      witnesses[index] = copy_into(builder, graph_.node(witness.node), std::move(operands));
    }
    return witnesses;
  }

  struct Uses {
    bool forwards = false, backwards = false, shows_zero_signs = false;
  };

  const TensorGraph& graph_;
  const Journal& journal_;
  std::vector<Goal> goals_;
  std::set<std::tuple<Id, Id, Goal::Use>> followed_;
  std::map<egraph::Reason, Uses> used_;
  std::vector<bool> needs_term_, needs_witness_;
};

}  // namespace

ir::Builder builder_for(const ir::Program& input) {
  ir::Builder builder;
  builder.arguments_like(input);
  return builder;
}

ir::Value copy_into(ir::Builder& builder, const ir::Node& node, ir::Values operands) {
  if (node.is(ir::kArgument)) return static_cast<ir::Value>(node.number("index"));
  return builder.copy(node, std::move(operands));
}

Goal::Use operand_use(const TensorGraph& graph, Id node, int operand, Goal::Use use) {
  if (use == Goal::Use::Fact) return use;
  const auto uniform = [&](int k) -> std::optional<ir::Scalar> {
    const KnownConstant& known = graph.facts(graph.nodes.original_operands(node)[k]).constant;
    if (known.form != KnownConstant::Form::Splat) return std::nullopt;
    return graph.label(known.literal).splat;
  };
  return Goal::use_of(
      ir::zero_signs_show(graph.node(node), operand, use == Goal::Use::SignedValue, uniform));
}

void collect_steps(const TensorGraph& graph, std::vector<Goal> goals, Derivation& derivation) {
  StepCollector(graph).collect(std::move(goals), derivation);
}

}  // namespace isoform::rules
