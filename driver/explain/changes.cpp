#include "driver/explain/changes.h"

#include <algorithm>
#include <array>
#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>

#include "driver/bodies.h"
#include "driver/explain/explain.h"
#include "driver/explain/formula.h"
#include "ir/rebuild.h"
#include "rules/graph/closure.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::driver {
namespace {

using ir::Value;
using ir::Values;

std::string legend_of(const ir::Program& program) {
  constexpr int kMostNames = 6;
  const int count = std::min(program.argument_count(), kMostNames);
  return joined(ir::range(0, count), ", ",
                [&](int64_t k) {
                  return program.argument_names()[k] + ": " + program[k].type.str();
                }) +
         (count < program.argument_count() ? ", ..." : "");
}

/// The weights, and what follows from open sizes alone. A formula spells those out.
std::vector<bool> without_arguments(const ir::Program& program) {
  std::vector<bool> is_known(program.size());
  for (Value v = program.argument_count(); v < program.size(); ++v)
    is_known[v] = std::ranges::all_of(program[v].operands, [&](Value x) { return is_known[x]; });
  return is_known;
}

/// The input or the output of a search.
struct ComparedProgram {
  ComparedProgram(const ir::Program& whole, rules::Closure& closure)
      : program(whole), terms(closure.add(whole)), is_weight(without_arguments(whole)) {}

  /// A broadcast is shown as its operand, so changes neither begin nor end at one.
  Value source(Value v) const {
    while (program[v].is(ir::kBroadcastInDim)) v = program[v].operands[0];
    return v;
  }
  bool counts(Value v) const {
    return !is_weight[v] && (source(v) == v || std::ranges::count(program.results(), v) > 0);
  }
  Values sources_of(Value v) const {
    Values sources;
    for (const Value x : program[v].operands) {
      if (!is_weight[x]) sources.push_back(source(x));
    }
    return sources;
  }

  const ir::Program& program;
  Values terms;  ///< In the closure. Once that is complete, equal values have one term.
  std::vector<bool> is_weight;
  std::map<Value, Value> by_term;  ///< The run-time values.
};

class Comparer {
 public:
  Comparer(const Searched& search, const extract::Pricing& pricing)
      : search_(search),
        pricing_(pricing),
        sides_{{search.input, closure_}, {search.derivation->output, closure_}},
        groups_(search.input.size() + search.derivation->output.size()) {
    const ir::Program& places = search.derivation->places;
    const Values terms = ir::pick(closure_.add(places), places.results());
    std::span<const Value> rest = terms;
    for (const ir::Step& step : search.derivation->steps) {
      closure_.equate(step.claim, rest.first(step.claim.argument_count()));
      rest = rest.subspan(step.claim.argument_count());
      steps_at_.emplace(step.location.get(), &step);
    }
    for (ComparedProgram& side : sides_) {
      for (Value v = 0; v < side.program.size(); ++v) {
        side.terms[v] = closure_.find(side.terms[v]);
        if (side.counts(v)) side.by_term.try_emplace(side.terms[v], v);
      }
    }
    if (search.around.turns > 1)
      is_invariant_ = ir::invariant_nodes(search.input, search.around.is_invariant);
  }

  void append_changes(std::vector<Change>& changes) {
    for (const auto& [leader, group] : grouped()) {
      if (!is_unchanged(group)) changes.push_back(change_of(group));
    }
  }

 private:
  using Group = std::array<Values, 2>;  ///< Nodes of the input, and of the output.

  size_t id(int side, Value v) const { return side * sides_[0].program.size() + v; }
  bool is_shared(int side, Value v) const {
    return sides_[1 - side].by_term.contains(sides_[side].terms[v]);
  }

  /// A value that only one side has goes with its users, and one that both have with its twin.
  std::map<size_t, Group> grouped() {
    const auto for_each_op = [&](const auto& visit) {
      for (const int k : {0, 1}) {
        for (Value v = sides_[k].program.argument_count(); v < sides_[k].program.size(); ++v) {
          const ir::Node& node = sides_[k].program[v];
          if (sides_[k].counts(v) && !node.is(ir::kResult) && !node.op->has(ir::kOpaque))
            visit(k, v);
        }
      }
    };
    for_each_op([&](int k, Value v) {
      const ComparedProgram& side = sides_[k];
      if (is_shared(k, v))
        groups_.union_set(id(k, v), id(1 - k, sides_[1 - k].by_term.at(side.terms[v])));
      for (const Value x : side.sources_of(v)) {
        if (!is_shared(k, x)) groups_.union_set(id(k, v), id(k, x));
      }
    });
    std::map<size_t, Group> groups;
    for_each_op([&](int k, Value v) { groups[groups_.find_set(id(k, v))][k].push_back(v); });
    return groups;
  }

  bool is_unchanged(const Group& group) const {
    const auto is_root = [&](Value v) { return is_shared(0, v); };
    if (std::ranges::none_of(group[0], is_root)) return true;  // It became a weight.
    if (group[0].size() != 1 || group[1].size() != 1) return false;
    const ir::Node &a = sides_[0].program[group[0][0]], &b = sides_[1].program[group[1][0]];
    return a.op == b.op && a.attrs == b.attrs &&
           std::ranges::is_permutation(ir::pick(sides_[0].terms, a.operands),
                                       ir::pick(sides_[1].terms, b.operands));
  }

  Change change_of(const Group& group) const {
    // Both sides get the same arguments: the values that either reads from outside the group.
    ir::Builder b;
    ir::Surroundings around{.turns = search_.around.turns};
    std::map<Value, Value> by_term;
    ir::Copies copies[2];
    int unnamed = 0;
    const auto pass_in = [&](int k, Value x) {
      const auto [entry, is_new] = by_term.try_emplace(sides_[k].terms[x]);
      if (is_new) {
        const Value written = sides_[0].by_term.at(entry->first);
        const bool has_name = written < search_.input.argument_count() && !search_.around.is_body;
        entry->second =
            b.argument(sides_[k].program[x].type, has_name ? search_.input.argument_names()[written]
                                                           : fmt::format("t{}", ++unnamed));
        around.is_invariant.push_back(!is_invariant_.empty() && is_invariant_[written]);
      }
      copies[k][x] = entry->second;
    };
    for (const int k : {0, 1}) {
      for (const Value v : group[k]) {
        for (const Value x : sides_[k].sources_of(v)) {
          if (!std::ranges::binary_search(group[k], x)) pass_in(k, x);
        }
      }
    }
    // Of several written forms of one value, the last is the one that is used.
    std::map<Value, Value> last_forms;
    for (const Value v : group[0]) {
      if (is_shared(0, v)) last_forms[sides_[1].by_term.at(sides_[0].terms[v])] = v;
    }
    Values roots[2];
    for (const auto& [after, before] : last_forms) {
      if (!std::ranges::binary_search(group[1], after)) pass_in(1, after);
      roots[0].push_back(before);
      roots[1].push_back(after);
    }
    const ir::Program before = b.finish(ir::copy_needed(b, sides_[0].program, roots[0], copies[0]));
    const ir::Program after = b.finish(ir::copy_needed(b, sides_[1].program, roots[1], copies[1]));
    return {
        formula_of(before),
        formula_of(after),
        legend_of(before),
        source_of_costliest(search_.input, group[0]),
        rules_at(group[0]),
        search_.runs * (price_in(around, before, pricing_) - price_in(around, after, pricing_))};
  }

  /// Those that change a sum first: the rest are mostly bookkeeping.
  std::vector<std::string> rules_at(const Values& written) const {
    constexpr size_t kMostRules = 4;
    std::set<std::pair<int, std::string>> ranked;
    for (const Value v : written) {
      const auto [first, end] = steps_at_.equal_range(search_.input[v].location.get());
      for (const auto& [location, step] : std::ranges::subrange(first, end)) {
        const auto sums = [](const ir::Node& n) { return n.is_contraction() || n.is(ir::kReduce); };
        const int weight = std::ranges::any_of(step->claim.nodes(), sums) + step->has_premise();
        if (step->reason == ir::Step::Reason::Rule) ranked.emplace(-weight, step->rule);
      }
    }
    std::vector<std::string> rules;
    for (const auto& [rank, rule] : ranked) {
      if (rules.size() < kMostRules && std::ranges::count(rules, rule) == 0) rules.push_back(rule);
    }
    return rules;
  }

  const Searched& search_;
  const extract::Pricing& pricing_;
  rules::Closure closure_;
  ComparedProgram sides_[2];
  boost::disjoint_sets_with_storage<> groups_;
  std::multimap<const Location*, const ir::Step*> steps_at_;
  std::vector<bool> is_invariant_;  ///< Of the input, in a loop.
};

/// What a loop, as it was written, computed alike in every turn.
std::optional<Change> hoisting_in(const Searched& search, const extract::Pricing& pricing) {
  if (search.around.turns == 1) return {};
  const double saving =
      extract::predict(search.input, pricing) - price_in(search.around, search.input, pricing);
  if (saving <= 0) return {};
  const ir::Program once =
      ir::split_invariants(search.input, search.around.is_invariant, false).once;
  const std::vector<bool> is_read = ir::needed_by(once, once.results());
  ir::Builder b;
  ir::Copies copies;
  Values ops;
  for (Value v = 0; v < once.size(); ++v) {
    if (v >= once.argument_count()) {
      ops.push_back(v);
    } else if (is_read[v]) {
      copies[v] = b.argument(once[v].type, fmt::format("t{}", b.size() + 1));
    }
  }
  const ir::Program named = b.finish(ir::copy_needed(b, once, once.results(), copies));
  return Change{formula_of(named) + ", in each turn of a loop",
                "once, before the loop",
                legend_of(named),
                source_of_costliest(once, ops),
                {},
                search.runs * saving};
}

}  // namespace

std::vector<Change> changes_of(const Outcome& outcome) {
  const extract::Pricing& pricing = outcome.pricing;
  std::vector<Change> all;
  for (const Searched& search : outcome.optimized.searches) {
    if (search.derivation) Comparer(search, pricing).append_changes(all);
    if (std::optional<Change> hoisted = hoisting_in(search, pricing))
      all.push_back(std::move(*hoisted));
  }
  std::vector<Change> distinct;
  std::map<std::string, size_t> by_text;
  for (Change& change : all) {
    const auto [entry, is_new] =
        by_text.try_emplace(change.before + change.after + change.legend, distinct.size());
    if (is_new) {
      distinct.push_back(std::move(change));
    } else {
      distinct[entry->second].saving += change.saving;
      ++distinct[entry->second].places;
    }
  }
  std::ranges::stable_sort(distinct, std::greater(), &Change::saving);
  return distinct;
}

std::string source_of_costliest(const ir::Program& program, const Values& ops) {
  const auto size = [&](Value v) {
    const ir::Node& node = program[v];
    return std::tuple(node.location != nullptr, node.is_contraction(), node.type.count());
  };
  return ops.empty() ? "" : source_line(program[std::ranges::max(ops, {}, size)].location.get());
}

}  // namespace isoform::driver
