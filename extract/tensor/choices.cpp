#include "extract/tensor/choices.h"

#include <fmt/core.h>

#include <algorithm>

#include "extract/greedy.h"
#include "extract/tensor/prices.h"
#include "ir/ops/ops.h"

namespace isoform::extract {
namespace {

using ir::Alternatives;
using ir::Node;

/// Of two nodes that cost the same, the input's wins: it needs no proof.
constexpr double kChangeSurcharge = 1 + 1e-6;

/// The choices in a tensor program are local, and settle sooner than those in a general e-graph.
constexpr double kTensorEffort = 0.45;

/// Each view's choice is planned whole, which takes a large program as long as the search did.
constexpr int kMostClassesForTwoViews = 6000;

/// A graph whose first classes are those of the alternatives. Later ones are their twins.
class PricedGraph {
 public:
  explicit PricedGraph(const Alternatives& alternatives)
      : graph(static_cast<ClassId>(alternatives.classes.size())), alternatives_(&alternatives) {}

  /// Choosing the new node chooses alternative `position` of class `c`, unless that is kNone.
  void add(ClassId owner, ir::Value c, int32_t position, double seconds,
           std::span<const ClassId> children) {
    seconds *= alternatives_->classes[c].runs;
    graph.add_node(owner, position > 0 ? seconds * kChangeSurcharge : seconds, children);
    meanings_.push_back({c, position});
  }

  Selection input() const {
    Selection selection(graph.class_count(), kNone);
    for (NodeId n = 0; n < graph.node_count(); ++n) {
      if (meanings_[n].position <= 0) selection[graph.owner(n)] = n;
    }
    return selection;
  }

  /// Where twins disagree, the class itself has the say.
  ir::Choice choice(const Selection& selection, size_t classes) const {
    ir::Choice choice(classes, kNone);
    for (const NodeId n : selection) {
      if (n != kNone && choice[meanings_[n].c] == kNone) {
        choice[meanings_[n].c] = meanings_[n].position;
      }
    }
    return choice;
  }

  Graph graph;

 private:
  struct Meaning {
    ir::Value c;
    int32_t position;
  };
  const Alternatives* alternatives_;
  std::vector<Meaning> meanings_;
};

/// Calls `visit(c, position, node)` for each node. In a class of weights, it leaves out those that
/// would have to wait for an argument.
template <class Visit>
void for_each_usable(const Alternatives& alternatives, Visit visit) {
  const auto is_weight = [&](ir::Value c) {
    return alternatives.classes[c].depends_only_on_weights;
  };
  for (ir::Value c = 0; c < alternatives.classes.size(); ++c) {
    const std::vector<Node>& nodes = alternatives.classes[c].nodes;
    for (int32_t k = 0; k < nodes.size(); ++k) {
      if (!is_weight(c) || std::ranges::all_of(nodes[k].operands, is_weight)) visit(c, k, nodes[k]);
    }
  }
}

/// What the checks of premises add to alternative `k` of class `c`.
double checking(const Alternatives& alternatives, const Prices& prices, ir::Value c, int32_t k) {
  const Alternatives::Class& forms = alternatives.classes[c];
  const bool is_measured = k < std::ssize(forms.is_measured) && forms.is_measured[k];
  return is_measured ? prices.measured(forms.nodes[k]) : 0;
}

PricedGraph all_stored(const Alternatives& alternatives, Prices& prices) {
  PricedGraph priced(alternatives);
  for_each_usable(alternatives, [&](ir::Value c, int32_t k, const Node& node) {
    const bool is_weight = alternatives.classes[c].depends_only_on_weights;
    const double checks = is_weight ? 0 : checking(alternatives, prices, c, k);
    priced.add(c, c, k, prices.alone(c, node) + checks, node.operands);
  });
  for (const ir::Value result : alternatives.results) priced.graph.add_root(result);
  return priced;
}

/// Whether the op's elements can be read in place, at strides, once its operand is in memory.
bool is_view(const Node& node) {
  return node.is(ir::kReshape) || node.is(ir::kSlice) || node.is(ir::kTranspose);
}

/// Each class stands for its value computed in its user's loops, and has a twin for the value in
/// memory. The twin is paid for once, and only if a result or an op needs it.
PricedGraph with_twins(const Alternatives& alternatives, Prices& prices) {
  const auto& classes = alternatives.classes;
  PricedGraph priced(alternatives);
  std::vector<ClassId> stored;
  for (ir::Value c = 0; c < classes.size(); ++c) {
    const Node& first = classes[c].nodes.front();
    if (classes[c].depends_only_on_weights || first.is(ir::kArgument) || first.is(ir::kResult)) {
      stored.push_back(c);
    } else {
      stored.push_back(priced.graph.add_class());
      priced.add(stored[c], c, kNone, prices.store(c), std::span(&c, 1));
    }
  }
  std::vector<bool> is_result(classes.size());
  for (const ir::Value result : alternatives.results) {
    is_result[result] = true;
    priced.graph.add_root(stored[result]);
  }

  for_each_usable(alternatives, [&](ir::Value c, int32_t k, const Node& node) {
    if (classes[c].depends_only_on_weights) {
      return priced.add(c, c, k, prices.folded(node), node.operands);
    }
    std::vector<ClassId> children = node.operands;
    for (int i = 0; i < children.size(); ++i) {
      if (prices.needs_stored(node, i)) children[i] = stored[children[i]];
    }
    const double seconds =
        node.is(ir::kArgument) ? 0 : prices.fused(node) + checking(alternatives, prices, c, k);
    priced.add(c, c, k, seconds, children);
    if (is_view(node) && stored[c] != c && !is_result[c]) {
      priced.add(stored[c], c, k, seconds, std::span(&stored[node.operands[0]], 1));
    }
  });
  return priced;
}

ir::Choice as_choice(const Graph& plain, const Selection& selection) {
  ir::Choice choice = trimmed(plain, selection);
  for (ClassId c = 0; c < choice.size(); ++c) {
    if (choice[c] != kNone) choice[c] -= plain.members(c).front();
  }
  return choice;
}

/// Merging twins can close a cycle.
ir::Choice without_cycles(const Graph& plain, ir::Choice choice) {
  const Selection wanted = as_selection(plain, std::move(choice));
  return as_choice(plain, needed_classes(plain, wanted) ? wanted : repaired(plain, wanted));
}

std::string label(const Node& node) {
  std::string text(node.op->name);
  for (size_t k = 0; k < node.op->attrs.size(); ++k) {
    const ir::AttrSpec& spec = node.op->attrs[k];
    if (spec.kind == ir::AttrKind::Regions) continue;
    text += fmt::format(" {}={}", spec.name, ir::str(spec, node.attrs[k]));
  }
  return text;
}

}  // namespace

std::vector<ir::Choice> promising_choices(const Alternatives& alternatives, const Pricing& pricing,
                                          const Options& options) {
  Prices prices(alternatives, pricing);
  std::vector<PricedGraph> views;
  if (pricing.audience == Audience::OwnKernels && !pricing.own_price)
    views.push_back(with_twins(alternatives, prices));
  if (views.empty() || std::ssize(alternatives.classes) <= kMostClassesForTwoViews)
    views.push_back(all_stored(alternatives, prices));

  const Graph plain = unpriced(alternatives);
  Options each = options;
  each.effort *= kTensorEffort;
  each.time_limit /= static_cast<double>(views.size());
  std::vector<ir::Choice> choices;
  for (const PricedGraph& view : views) {
    const Selection input[] = {view.input()};
    const Selection selection = extract(view.graph, each, input).selection;
    ir::Choice choice = without_cycles(plain, view.choice(selection, plain.class_count()));
    if (std::ranges::find(choices, choice) == choices.end()) choices.push_back(std::move(choice));
  }
  return choices;
}

Graph unpriced(const Alternatives& alternatives) {
  Graph graph(static_cast<ClassId>(alternatives.classes.size()));
  for (ir::Value c = 0; c < alternatives.classes.size(); ++c) {
    for (const Node& node : alternatives.classes[c].nodes) graph.add_node(c, 0, node.operands);
  }
  for (const ir::Value result : alternatives.results) graph.add_root(result);
  return graph;
}

Selection as_selection(const Graph& plain, ir::Choice choice) {
  for (ClassId c = 0; c < choice.size(); ++c) {
    if (choice[c] != kNone) choice[c] += plain.members(c).front();
  }
  return choice;
}

ir::Choice input_choice(const Alternatives& alternatives) {
  return without_cycles(unpriced(alternatives), ir::Choice(alternatives.classes.size(), 0));
}

std::optional<ir::Choice> choice_with(const Alternatives& alternatives, const Pricing& pricing,
                                      const ir::Choice& base,
                                      std::span<const std::pair<ir::Value, int32_t>> forced) {
  Prices prices(alternatives, pricing);
  const PricedGraph priced = all_stored(alternatives, prices);
  ir::Choice choice = priced.choice(greedy_tree(priced.graph).selection, base.size());
  for (size_t c = 0; c < base.size(); ++c) {
    if (base[c] != kNone) choice[c] = base[c];
  }
  for (const auto& [c, position] : forced) choice[c] = position;
  choice = without_cycles(unpriced(alternatives), std::move(choice));
  return choice[forced.back().first] == forced.back().second ? std::optional(choice) : std::nullopt;
}

std::vector<ir::Choice> every_choice(const Alternatives& alternatives, size_t most) {
  const Graph plain = unpriced(alternatives);
  std::vector<ir::Choice> found;
  ir::Choice choice(alternatives.classes.size(), kNone);
  size_t tried = 0;
  const auto choose = [&](const auto& self, ir::Values needed) -> void {
    std::erase_if(needed, [&](ir::Value c) { return choice[c] != kNone; });
    if (needed.empty()) {
      ++tried;
      if (needed_classes(plain, as_selection(plain, choice))) found.push_back(choice);
      return;
    }
    const ir::Value c = needed.front();
    const std::vector<Node>& nodes = alternatives.classes[c].nodes;
    for (choice[c] = 0; choice[c] < std::ssize(nodes) && tried < most; ++choice[c]) {
      self(self, ir::join(needed, nodes[choice[c]].operands));
    }
    choice[c] = kNone;
  };
  choose(choose, alternatives.results);
  return found;
}

ir::Choice random_choice(const Alternatives& alternatives, uint64_t seed) {
  const Graph plain = unpriced(alternatives);
  return as_choice(plain, random_selection(plain, seed));
}

NamedGraph describe(const Alternatives& alternatives, const Pricing& pricing) {
  Prices prices(alternatives, pricing);
  NamedGraph named{Graph(static_cast<ClassId>(alternatives.classes.size()))};
  for (ir::Value c = 0; c < alternatives.classes.size(); ++c) {
    const std::vector<Node>& nodes = alternatives.classes[c].nodes;
    named.class_names.push_back(std::to_string(c));
    named.class_types.push_back(alternatives.classes[c].type.str());
    for (size_t k = 0; k < nodes.size(); ++k) {
      named.graph.add_node(c, 1e9 * prices.alone(c, nodes[k]), nodes[k].operands);
      named.node_names.push_back(fmt::format("{}.{}", c, k));
      named.ops.push_back(label(nodes[k]));
    }
  }
  for (const ir::Value result : alternatives.results) named.graph.add_root(result);
  return named;
}

}  // namespace isoform::extract
