#include "rules/graph/steps.h"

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
        visit_witness(part.detail, premises);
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

  const TensorGraph& graph_;
  const Journal& journal_;
  std::vector<bool> needs_term_, needs_witness_;
};

}  // namespace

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

void collect_steps(const TensorGraph& graph, egraph::Equalities goals, Derivation& derivation) {
  StepCollector(graph).collect(std::move(goals), derivation);
}

}  // namespace isoform::rules
