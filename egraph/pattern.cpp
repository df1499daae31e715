#include "egraph/pattern.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace isoform::egraph {
namespace {

using Entries = std::span<const EGraph::Entry>;

constexpr uint32_t kAnyKey = std::numeric_limits<uint32_t>::max();
constexpr int kStepsBetweenPolls = 4096;
constexpr size_t kMaxLookupArity = 8;

inline uint64_t sort_key(uint32_t kind, uint32_t key) { return uint64_t{kind} << 32 | key; }

/// The first entry that is not below `bound`. Without branches: they would be unpredictable.
inline const EGraph::Entry* lower_bound(const EGraph::Entry* first, size_t count, uint64_t bound) {
  while (count > 1) {
    const size_t half = count / 2;
    first += sort_key(first[half - 1].kind, first[half - 1].key) < bound ? half : 0;
    count -= half;
  }
  return first + (count == 1 && sort_key(first->kind, first->key) < bound);
}

/// The entries of these kinds; with a key, which needs a single kind, only those that have it.
inline Entries narrow(Entries entries, Kind first_kind, Kind last_kind, uint32_t key) {
  const EGraph::Entry* const end = entries.data() + entries.size();
  if (key == kAnyKey) {
    const auto* first = lower_bound(entries.data(), entries.size(), sort_key(first_kind, 0));
    return {first, lower_bound(first, end - first, sort_key(last_kind + 1, 0))};
  }
  const auto* first = lower_bound(entries.data(), entries.size(), sort_key(first_kind, key));
  if (first == end || first->kind != first_kind || first->key != key) return {};
  return {first, lower_bound(first, end - first, sort_key(first_kind, key + 1))};
}

/// How tightly what is bound pins a node down. A variable may be shared by any number of nodes, so
/// it counts for less than a neighbour in the pattern, and a literal for less again.
int selectivity_of(const Pattern& pattern, int node, const std::vector<bool>& bound) {
  constexpr int kLiteral = 1, kVariable = 3, kNeighbour = 8, kOneProbe = 64;
  const Pattern::Node& wanted = pattern.nodes[node];
  int score = bound[node] ? kNeighbour : 0;
  bool knows_all = wanted.rule == Pattern::Operands::Exactly && !wanted.operands.empty();
  for (const int operand : wanted.operands) {
    const Pattern::Node& below = pattern.nodes[operand];
    if (!bound[operand]) {
      knows_all = false;
    } else if (below.fixed != kNoId) {
      score += kLiteral;
    } else {
      score += below.rule == Pattern::Operands::None ? kVariable : kNeighbour;
    }
  }
  return score + (knows_all ? kOneProbe : 0);
}

}  // namespace

/// One run of a Matcher's plans. Every function returns false to unwind the search.
class Matcher::Search {
 public:
  Search(const EGraph& graph, Matcher& matcher, const Visitor& visitor)
      : graph_(graph), matcher_(matcher), seen_(matcher.seen_), visitor_(visitor) {
    for (const Pattern::Node& node : matcher.pattern_.nodes) {
      bindings_.push_back({.cls = node.fixed});
    }
  }

  bool run(const Plan& plan) {
    const Step* const step = plan.data();
    end_ = step + plan.size();
    for (int kind = step->first_kind; kind <= step->last_kind; ++kind) {
      const auto changes = graph_.changes(kind);
      auto change = std::ranges::upper_bound(changes, seen_, {}, &EGraph::Change::epoch);
      for (; change != changes.end(); ++change) {
        if (graph_.stamp(change->node) != change->epoch) continue;  // It has changed again.
        steps_left_ = matcher_.steps_per_start_;
        if (try_node(step, change->node)) continue;
        if (steps_left_ >= 0) return false;
        matcher_.has_skipped_ = true;
      }
    }
    return true;
  }

 private:
  bool advance(const Step* step) {
    if (step == end_) return visitor_.on_match(bindings_);
    if (step->lookup) return look_up(step);

    // Of the indexes that the bound classes offer, scan the shortest.
    constexpr size_t kShortEnough = 4;
    const bool has_keys = step->is_ordered && step->first_kind == step->last_kind;
    Entries best;
    Id used = kNoId;
    bool has_index = step->is_class_bound;
    if (has_index) {
      const bool knows_first = has_keys && !step->known.empty() && step->known[0] == 0;
      best = narrow(graph_.members(bindings_[step->node].cls), step->first_kind, step->last_kind,
                    knows_first ? operand_class(step, 0) : kAnyKey);
    }
    for (const int position : step->known) {
      if (has_index && best.size() <= kShortEnough) break;
      const Id cls = operand_class(step, position);
      const Entries uses = narrow(graph_.uses(cls), step->first_kind, step->last_kind,
                                  has_keys ? position : kAnyKey);
      if (has_index && uses.size() >= best.size()) continue;
      best = uses;
      used = cls;
      has_index = true;
    }

    const bool may_repeat = used != kNoId && !has_keys;
    for (const EGraph::Entry& entry : best) {
      if (may_repeat && !is_first_use(entry, used)) continue;
      if (!try_node(step, entry.node)) return false;
    }
    return true;
  }

  bool look_up(const Step* step) {
    Id key[kMaxLookupArity];
    const size_t arity = step->operands.size();
    for (size_t k = 0; k < arity; ++k) key[k] = operand_class(step, k);
    const Id node = graph_.lookup(*step->lookup, {key, arity});
    return !graph_.is_indexed(node) || !bind_node(step, node) || advance(step + 1);
  }

  bool try_node(const Step* step, Id node) {
    if (--steps_left_ < 0) return false;
    if (--steps_to_poll_ == 0) {
      steps_to_poll_ = kStepsBetweenPolls;
      if (!visitor_.on_progress()) return false;
    }
    if (!bind_node(step, node)) return true;
    if (step->rule != Pattern::Operands::Exactly) return try_variadic(step, node);

    const std::span<const Id> operands = graph_.operands(node);
    if (operands.size() != step->operands.size()) return true;
    if (step->is_ordered || !graph_.op(node).commutative || operands[0] == operands[1]) {
      return try_operands(step, operands.data());
    }
    const Id both_orders[] = {operands[0], operands[1], operands[0]};
    return try_operands(step, both_orders) && try_operands(step, both_orders + 1);
  }

  bool try_variadic(const Step* step, Id node) {
    if (step->rule == Pattern::Operands::Any) return advance(step + 1);
    // The visitor may move the operands, so they are fetched anew each time.
    for (uint32_t k = 0; k < graph_.operands(node).size(); ++k) {
      bindings_[step->node].position = k;
      if (!try_operands(step, &graph_.operands(node)[k])) return false;
    }
    return true;
  }

  bool try_operands(const Step* step, const Id* classes) {
    for (const Operand& operand : step->operands) {
      Id& bound = bindings_[operand.variable].cls;
      if (operand.is_bound && bound != *classes) return true;
      bound = *classes++;
    }
    return advance(step + 1);
  }

  bool bind_node(const Step* step, Id node) {
    if (step->must_be_old && graph_.stamp(node) > seen_) return false;
    Binding& binding = bindings_[step->node];
    if (step->is_class_bound && binding.cls != graph_.class_of(node)) return false;
    binding.cls = graph_.class_of(node);
    binding.node = node;
    return true;
  }

  Id operand_class(const Step* step, size_t position) const {
    return bindings_[step->operands[position].variable].cls;
  }

  bool is_first_use(const EGraph::Entry& use, Id cls) const {
    const std::span<const Id> earlier = graph_.operands(use.node).first(use.key);
    return std::ranges::find(earlier, cls) == earlier.end();
  }

  const EGraph& graph_;
  Matcher& matcher_;
  const Epoch seen_;
  const Visitor& visitor_;
  std::vector<Binding> bindings_;
  const Step* end_ = nullptr;
  int64_t steps_left_ = 0;
  int steps_to_poll_ = kStepsBetweenPolls;
};

Matcher::Matcher(Pattern pattern, int64_t steps_per_sibling)
    : pattern_(std::move(pattern)), plans_(pattern_.nodes.size()) {
  // Outermost first: the first plan does all the work of a first search, and is best top-down.
  for (int node = static_cast<int>(pattern_.nodes.size()) - 1; node >= 0; --node) {
    if (pattern_.nodes[node].rule != Pattern::Operands::None) ops_.push_back(node);
  }
  expect(!ops_.empty(), "a pattern needs an op");
  std::vector<bool> is_used(pattern_.nodes.size());
  for (const Pattern::Node& node : pattern_.nodes) {
    for (const int operand : node.operands) is_used[operand] = true;
  }
  if (std::count(is_used.begin(), is_used.end(), false) > 1) steps_per_start_ = steps_per_sibling;
}

Matcher::Step Matcher::make_step(int node, int start, std::vector<bool>& bound) const {
  const Pattern::Node& wanted = pattern_.nodes[node];
  const bool is_exact = wanted.rule == Pattern::Operands::Exactly;
  Step step{.node = node,
            .rule = wanted.rule,
            .first_kind = wanted.first_kind,
            .last_kind = wanted.last_kind,
            .is_class_bound = bound[node],
            .is_ordered = is_exact && !wanted.may_commute,
            .must_be_old = node > start};
  for (int k = 0; k < std::ssize(wanted.operands); ++k) {
    if (bound[wanted.operands[k]]) step.known.push_back(k);
  }
  if (is_exact && step.known.size() == wanted.operands.size() &&
      step.known.size() <= kMaxLookupArity) {
    step.lookup = wanted.only;
  }
  bound[node] = true;
  for (const int operand : wanted.operands) {
    step.operands.push_back({operand, bound[operand]});
    bound[operand] = true;
  }
  return step;
}

Matcher::Plan Matcher::plan_from(int start) const {
  std::vector<bool> bound;
  for (const Pattern::Node& node : pattern_.nodes) bound.push_back(node.fixed != kNoId);

  const auto selectivity = [&](int node) { return selectivity_of(pattern_, node, bound); };
  Plan plan{make_step(start, start, bound)};
  std::vector<int> left = ops_;
  std::erase(left, start);
  while (!left.empty()) {
    const auto next = std::ranges::max_element(left, {}, selectivity);
    expect(selectivity(*next) > 0, "the roots of a pattern must share a value");
    plan.push_back(make_step(*next, start, bound));
    left.erase(next);
  }
  return plan;
}

Epoch Matcher::last_change(const EGraph& graph, int node) const {
  Epoch last = 0;
  for (int kind = pattern_.nodes[node].first_kind; kind <= pattern_.nodes[node].last_kind; ++kind) {
    if (!graph.changes(kind).empty()) last = std::max(last, graph.changes(kind).back().epoch);
  }
  return last;
}

bool Matcher::has_work(const EGraph& graph) const {
  bool has_news = false;
  for (const int node : ops_) {
    const Epoch last = last_change(graph, node);
    if (last == 0) return false;
    has_news |= last > seen_;
  }
  return has_news;
}

bool Matcher::search(const EGraph& graph, const Visitor& visitor) {
  Search search(graph, *this, visitor);
  for (const int start : ops_) {
    if (last_change(graph, start) <= seen_) continue;
    if (plans_[start].empty()) {
      plans_[start] = plan_from(start);
      if (!visitor.on_progress()) return false;  // All the plans of a pattern take cubic time.
    }
    if (!search.run(plans_[start])) return false;
    if (seen_ == 0) break;  // The other plans need an old node, and there is none.
  }
  seen_ = graph.epoch();
  return true;
}

}  // namespace isoform::egraph
