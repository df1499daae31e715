#include "rules/graph/saturate.h"

#include <algorithm>
#include <numeric>

#include "ir/ops/ops.h"
#include "rules/graph/ranges.h"
#include "rules/graph/steps.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

/// Models use about ten nodes an op. The rest is for the few places that branch widely, such as a
/// chain of products, and a small program may be all one such place.
int64_t default_node_limit(int64_t ops) { return std::clamp<int64_t>(64 * ops, 4'000, 100'000); }

/// The elements that an op touches or the products that it sums, whichever are more.
double work_of(const ir::Program& program, const ir::Node& node) {
  auto work = static_cast<double>(node.type.count());
  if (node.is(ir::kDot)) {
    const ir::Ints& labels = node.ints("a_labels");
    for (size_t k = 0; k < labels.size(); ++k) {
      if (labels[k] < 0) work *= static_cast<double>(program[node.operands[0]].type.shape[k]);
    }
  }
  for (const ir::Value x : node.operands) {
    work = std::max(work, static_cast<double>(program[x].type.count()));
  }
  return work;
}

/// How many nodes each op may borrow, in proportion to its work. A new value is charged to one of
/// its operands, so these count the work of their users too, and of the products that lead to them.
std::vector<int64_t> credit_by_work(const ir::Program& program, int64_t nodes) {
  std::vector<double> work(program.size()), heaviest_product(program.size());
  for (ir::Value v = program.argument_count(); v < program.size(); ++v) {
    const ir::Node& node = program[v];
    double own = work_of(program, node);
    if (node.is(ir::kDot)) {
      heaviest_product[v] = own =
          std::max(own, std::ranges::max(ir::pick(heaviest_product, node.operands)));
    }
    for (const ir::Value charged : ir::join({v}, node.operands)) work[charged] += own;
  }
  const double total = std::max(std::reduce(work.begin(), work.end()), 1.0);
  std::vector<int64_t> credit;
  for (const double own : work) credit.push_back(static_cast<int64_t>(nodes * own / total));
  return credit;
}

egraph::Limits engine_limits(const TensorGraph& graph, const SaturationLimits& limits) {
  constexpr int64_t kRulesPerShare = 2;
  constexpr int64_t kMatchesPerNode = 24;
  constexpr int64_t kSiblingsPerShare = 4;
  // However large the program, the rules that shrink have room to finish.
  constexpr int64_t kShrinkingReserve = 32;
  constexpr int64_t kMostLent = 4'000;  // More would only slow the compile of a large model.
  constexpr int64_t kLargestShare = int64_t{1} << 32;  // Keeps the products below in range.

  const int64_t ops = std::max<int64_t>(graph.input.size(), 1);
  const int64_t nodes = limits.nodes.value_or(default_node_limit(ops));
  const int64_t share = std::min((nodes - 1) / ops + 1, kLargestShare);
  const int64_t matches = (share + kShrinkingReserve) * kMatchesPerNode;
  return {
      .matches = limits.matches,
      .iterations = limits.iterations,
      .seconds = limits.seconds,
      .interrupted = limits.interrupted,
      .region_of = [&graph](Id cls) { return graph.facts(cls).region; },
      .growing = {share, (share - 1) / kRulesPerShare + 1, matches},
      .shrinking = {.nodes = share + kShrinkingReserve, .matches = matches},
      .loans = {credit_by_work(graph.input, std::min(nodes, kMostLent)), nodes, kMatchesPerNode},
      .steps_per_sibling = matches / kSiblingsPerShare};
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

}  // namespace

Saturation::Saturation(std::shared_ptr<const TensorGraph> saturated, egraph::Statistics statistics)
    : graph_(std::move(saturated)), statistics_(std::move(statistics)) {
  const TensorGraph& graph = *graph_;
  std::vector<Id> reached;
  positions_.assign(graph.nodes.id_count(), -1);
  const auto position_of = [&](Id id) {
    const Id cls = graph.nodes.find(id);
    if (positions_[cls] < 0) {
      positions_[cls] = static_cast<ir::Value>(reached.size());
      reached.push_back(cls);
    }
    return positions_[cls];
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
    if (graph.facts(cls).depends_only_on_weights) {
      const ir::ValueRange range = graph.range(cls, graph.facts(cls).range);
      alternatives_.classes.back().least_nibble = least_nibble(range);
      alternatives_.classes.back().has_seven_bits =
          range.low.type == ElementType::I32 && range_contains(seven_bits(ElementType::I32), range);
    }
    if (graph.facts(cls).is_invariant) {
      alternatives_.classes.back().runs /= static_cast<double>(graph.surroundings.turns);
    }
    for (const Id id : ids) {
      ir::Node& node = alternatives_.classes.back().nodes.emplace_back(graph.node(id));
      for (ir::Value& operand : node.operands) operand = position_of(operand);
      alternatives_.classes.back().is_measured.push_back(graph.is_regrouped(id));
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
  return builder.finish_like(graph_->input, values_of(alternatives_.results));
}

bool Saturation::has_premises() const {
  const Journal& journal = graph_->journal;
  return std::ranges::any_of(journal.entries,
                             [&](const auto& e) { return journal.has_premise(e); });
}

Trace Saturation::trace(const std::string& rule) const {
  const TensorGraph& graph = *graph_;
  // Nodes that congruence made equal are listed once, under any one of their ids.
  const auto place_of = [&](Id node) -> std::optional<std::pair<ir::Value, int32_t>> {
    const auto same_class = [&](Id a, Id b) { return graph.nodes.find(a) == graph.nodes.find(b); };
    const ir::Value cls = positions_[graph.nodes.find(node)];
    for (int32_t k = 0; cls >= 0 && k < std::ssize(node_ids_[cls]); ++k) {
      const Id other = node_ids_[cls][k];
      if (&graph.label(other) == &graph.label(node) &&
          std::ranges::is_permutation(graph.nodes.operands(other),
                                      graph.nodes.original_operands(node), same_class) &&
          (graph.nodes.op(node).commutative ||
           std::ranges::equal(graph.nodes.operands(other), graph.nodes.original_operands(node),
                              same_class))) {
        return std::pair(cls, k);
      }
    }
    return std::nullopt;
  };
  Trace trace;
  for (const Cause& cause : graph.causes) {
    if (cause.name != rule) continue;
    if (cause.furthest_miss &&
        (!trace.furthest_miss || cause.furthest_miss->progress > trace.furthest_miss->progress)) {
      trace.furthest_miss = cause.furthest_miss;
    }
    for (const std::vector<Id>& nodes : cause.right_sides) {
      Trace::Form& form = trace.forms.emplace_back();
      for (const Id node : nodes) {
        if (const auto place = place_of(node)) form.push_back(*place);
      }
    }
  }
  return trace;
}

Derivation Saturation::derive(const ir::Choice& choice) const {
  Derivation derivation{.output = program(choice)};
  const auto chosen = [&](ir::Value cls) { return node_ids_[cls][choice[cls]]; };
  std::vector<Goal> goals;
  std::vector uses(alternatives_.classes.size(), Goal::Use::Value);
  const auto add_goal = [&](Id from, ir::Value cls, Goal::Use use) {
    goals.push_back({from, chosen(cls), use});
    uses[cls] = std::max(uses[cls], use);
  };
  for (size_t k = 0; k < alternatives_.results.size(); ++k) {
    add_goal(graph_->input_ids[graph_->input.results()[k]], alternatives_.results[k],
             Goal::use_of(graph_->surroundings.zero_signs_show));
  }
  const ir::Values order = chosen_classes(alternatives_, choice);
  for (auto cls = order.rbegin(); cls != order.rend(); ++cls) {
    const std::span<const Id> own = graph_->nodes.original_operands(chosen(*cls));
    const ir::Values& operands = alternatives_.classes[*cls].nodes[choice[*cls]].operands;
    for (int k = 0; k < std::ssize(own); ++k) {
      add_goal(own[k], operands[k], operand_use(*graph_, chosen(*cls), k, uses[*cls]));
    }
  }
  collect_steps(*graph_, std::move(goals), derivation);
  return derivation;
}

Saturation saturate(const ir::Program& program, std::span<const Rewrite> rewrites,
                    const SaturationLimits& limits, const Bans& bans, bool trusts_premises,
                    const ir::Surroundings& surroundings) {
  auto graph = std::make_shared<TensorGraph>(program, bans, surroundings);
  graph->trusts_premises = trusts_premises;
  egraph::Statistics statistics =
      egraph::run(graph->nodes, graph->compile(rewrites), engine_limits(*graph, limits));
  // Rules had joined two roundings of a value before it turned out to be constant, and a fold of
  // one of them was in the graph already.
  if (graph->has_clashing_constants && std::ranges::count(bans.rules, kFoldRule) == 0) {
    return saturate(program, rewrites, limits,
                    {bans.steps, ir::join(bans.rules, {std::string(kFoldRule)})}, trusts_premises,
                    surroundings);
  }
  return Saturation(std::move(graph), std::move(statistics));
}

}  // namespace isoform::rules
