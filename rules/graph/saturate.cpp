#include "rules/graph/saturate.h"

#include <algorithm>

#include "egraph/explain.h"
#include "ir/builder.h"
#include "rules/graph/graph.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

egraph::Limits engine_limits(const TensorGraph& graph, const SaturationLimits& limits) {
  // More than this around one op finds little, and would slow small programs down.
  constexpr int64_t kMaxNodesPerOp = 128;
  constexpr int64_t kMatchesPerNode = 64;
  constexpr int64_t kRulesPerShare = 4;
  // Rules that shrink are held back only if they turn out not to.
  constexpr int64_t kShrinkingNodesPerOp = 512;

  const int64_t ops = std::max<int64_t>(graph.input.size(), 1);
  const int64_t share = std::min((limits.nodes + ops - 1) / ops, kMaxNodesPerOp);
  return {.nodes = egraph::kUnlimited,
          .matches = limits.matches,
          .iterations = limits.iterations,
          .seconds = limits.seconds,
          .interrupted = limits.interrupted,
          .region_of = [&graph](Id cls) { return graph.facts(cls).region; },
          .growing = {share, (share + kRulesPerShare - 1) / kRulesPerShare,
                      (share + 4) * kMatchesPerNode},
          .shrinking = {.nodes = kShrinkingNodesPerOp,
                        .matches = kShrinkingNodesPerOp * kMatchesPerNode}};
}

/// Has the input's arguments, as values 0, 1, ...
ir::Builder builder_for(const ir::Program& input) {
  ir::Builder builder;
  for (int k = 0; k < input.argument_count(); ++k) {
    builder.argument(input[k].type, input.argument_names()[k]);
  }
  return builder;
}

ir::Value copy_into(ir::Builder& builder, const ir::Node& node, ir::Values operands) {
  if (node.is(ir::kArgument)) return static_cast<ir::Value>(node.number("index"));
  return builder.copy(node, std::move(operands));
}

/// The classes that a choice needs, operands first.
ir::Values chosen_classes(const ir::Alternatives& alternatives, const ir::Choice& choice) {
  enum class Visit : uint8_t { New, Open, Done };
  std::vector<Visit> visits(alternatives.classes.size());
  ir::Values order, stack(alternatives.results.rbegin(), alternatives.results.rend());
  while (!stack.empty()) {
    const ir::Value cls = stack.back();
    if (visits[cls] != Visit::New) {
      if (std::exchange(visits[cls], Visit::Done) == Visit::Open) order.push_back(cls);
      stack.pop_back();
      continue;
    }
    visits[cls] = Visit::Open;
    const std::vector<ir::Node>& nodes = alternatives.classes[cls].nodes;
    expect(choice.at(cls) >= 0 && choice[cls] < std::ssize(nodes), "a choice lacks a class");
    const ir::Values& operands = nodes[choice[cls]].operands;
    for (auto operand = operands.rbegin(); operand != operands.rend(); ++operand) {
      expect(visits[*operand] != Visit::Open, "a choice has a cycle");
      stack.push_back(*operand);
    }
  }
  return order;
}

/// The merges that the goals rest on, and the terms that their claims' arguments stand for.
class StepCollector {
 public:
  explicit StepCollector(const TensorGraph& graph)
      : graph_(graph),
        journal_(graph.journal),
        needs_term_(graph.nodes.id_count()),
        needs_witness_(graph.ranges.size()) {}

  void collect(egraph::Equalities goals, Derivation& derivation) {
    const std::vector<egraph::Reason> reasons = egraph::explain(
        graph_.nodes, std::move(goals),
        [&](egraph::Reason reason, egraph::Equalities& premises) { visit(reason, premises); });

    ir::Builder builder = builder_for(graph_.input);
    const ir::Values terms = build_terms(builder);
    const ir::Values witnesses = build_witnesses(builder, terms);
    ir::Values places;
    for (const egraph::Reason reason : reasons) {
      derivation.steps.push_back(graph_.step(reason));
      for (const Journal::Part& part : parts(reason)) {
        if (!part.is_argument) continue;
        places.push_back(part.detail == kAbsent
                             ? terms[part.node]
                             : witnesses[journal_.assumptions[part.detail].witness]);
      }
    }
    derivation.places = builder.finish(places);
  }

 private:
  std::span<const Journal::Part> parts(egraph::Reason reason) const {
    const Journal::Entry& entry = journal_.entries[reason];
    return std::span(journal_.parts).subspan(entry.begin, entry.end - entry.begin);
  }

  /// A side of a claim is a node's own term only up to equalities between their operands.
  void visit(egraph::Reason reason, egraph::Equalities& premises) {
    for (const Journal::Part& part : parts(reason)) {
      if (!part.is_argument) {
        const std::span<const Id> own = graph_.nodes.original_operands(part.node);
        for (size_t k = 0; k < own.size(); ++k) {
          premises.emplace_back(own[part.is_swapped ? 1 - k : k],
                                journal_.parts[journal_.operands[part.detail + k]].node);
        }
      } else if (part.detail == kAbsent) {
        needs_term_[part.node] = true;
      } else {
        visit_witness(journal_.assumptions[part.detail].witness, premises);
      }
    }
  }

  void visit_witness(PoolIndex first, egraph::Equalities& premises) {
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
          premises.emplace_back(own[k], graph_.ranges[witness.operands[k]].node);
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
      for (const Id operand : graph_.nodes.original_operands(id))
        operands.push_back(terms[operand]);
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

  const TensorGraph& graph_;
  const Journal& journal_;
  std::vector<bool> needs_term_, needs_witness_;
};

}  // namespace

Saturation::Saturation(std::shared_ptr<const TensorGraph> saturated, egraph::Statistics statistics)
    : graph_(std::move(saturated)), statistics_(std::move(statistics)) {
  const TensorGraph& graph = *graph_;
  std::vector<Id> reached;
  ir::Values positions(graph.nodes.id_count(), -1);
  const auto position_of = [&](Id id) {
    const Id cls = graph.nodes.find(id);
    if (positions[cls] < 0) {
      positions[cls] = static_cast<ir::Value>(reached.size());
      reached.push_back(cls);
    }
    return positions[cls];
  };
  for (const ir::Value result : graph.input.results()) {
    alternatives_.results.push_back(position_of(graph.input_ids[result]));
  }
  for (size_t next = 0; next < reached.size(); ++next) {
    const Id cls = reached[next];
    std::vector<Id>& ids = node_ids_.emplace_back();
    for (const auto& member : graph.nodes.members(cls)) ids.push_back(member.node);
    std::ranges::sort(ids);
    alternatives_.classes.push_back({graph.type(cls), graph.facts(cls).depends_only_on_weights});
    for (const Id id : ids) {
      ir::Node& node = alternatives_.classes.back().nodes.emplace_back(graph.node(id));
      for (ir::Value& operand : node.operands) operand = position_of(operand);
    }
  }
}

ir::Program Saturation::program(const ir::Choice& choice) const {
  ir::Builder builder = builder_for(graph_->input);
  ir::Values values(alternatives_.classes.size());
  const auto values_of = [&](ir::Values classes) {
    for (ir::Value& cls : classes) cls = values[cls];
    return classes;
  };
  for (const ir::Value cls : chosen_classes(alternatives_, choice)) {
    const ir::Node& node = alternatives_.classes[cls].nodes[choice[cls]];
    values[cls] = copy_into(builder, node, values_of(node.operands));
  }
  return builder.finish(values_of(alternatives_.results), graph_->input.result_names());
}

Derivation Saturation::derive(const ir::Choice& choice) const {
  Derivation derivation{.output = program(choice)};
  const auto chosen = [&](ir::Value cls) { return node_ids_[cls][choice[cls]]; };
  egraph::Equalities goals;
  for (size_t k = 0; k < alternatives_.results.size(); ++k) {
    goals.emplace_back(graph_->input_ids[graph_->input.results()[k]],
                       chosen(alternatives_.results[k]));
  }
  for (const ir::Value cls : chosen_classes(alternatives_, choice)) {
    const std::span<const Id> own = graph_->nodes.original_operands(chosen(cls));
    const ir::Values& operands = alternatives_.classes[cls].nodes[choice[cls]].operands;
    for (size_t k = 0; k < own.size(); ++k) goals.emplace_back(own[k], chosen(operands[k]));
  }
  StepCollector(*graph_).collect(std::move(goals), derivation);
  return derivation;
}

Saturation saturate(const ir::Program& program, std::span<const Rewrite> rewrites,
                    const SaturationLimits& limits, const Bans& bans) {
  auto graph = std::make_shared<TensorGraph>(program, bans);
  egraph::Statistics statistics =
      egraph::run(graph->nodes, graph->compile(rewrites), engine_limits(*graph, limits));
  return Saturation(std::move(graph), std::move(statistics));
}

}  // namespace isoform::rules
