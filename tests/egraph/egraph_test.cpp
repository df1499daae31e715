#include "egraph/egraph.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <array>
#include <functional>
#include <ostream>
#include <set>

#include "egraph/egglog.h"
#include "egraph/explain.h"
#include "egraph/runner.h"

namespace isoform::egraph {
namespace {

constexpr Kind kLeaf = 0, kUnary = 1, kBinary = 2, kSymmetric = 3, kWide = 4;
constexpr int kArity[] = {0, 1, 2, 2, 5};

/// Congruence closure by the book: compare every pair of terms until nothing changes.
class NaiveClosure {
 public:
  struct Term {
    Operator op;
    std::vector<size_t> operands;
  };

  void add(Term term) {
    terms.push_back(std::move(term));
    classes.push_back(classes.size());
  }
  void merge(size_t a, size_t b) { std::ranges::replace(classes, +classes[a], +classes[b]); }

  std::vector<size_t> signature(size_t t) const {
    std::vector<size_t> parts;
    for (const size_t operand : terms[t].operands) parts.push_back(classes[operand]);
    if (terms[t].op.commutative) std::ranges::sort(parts);
    parts.insert(parts.end(), {terms[t].op.kind, terms[t].op.attributes});
    return parts;
  }

  void close() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (size_t a = 0; a < terms.size(); ++a) {
        for (size_t b = 0; b < a; ++b) {
          if (classes[a] == classes[b] || terms[a].op != terms[b].op) continue;
          if (signature(a) != signature(b)) continue;
          merge(a, b);
          changed = true;
        }
      }
    }
  }

  std::vector<Term> terms;
  std::vector<size_t> classes;
};

/// One thing done to a graph. Its picks count round the terms made so far, so any list of actions
/// is valid, and a failing one shrinks by losing actions and lowering picks.
struct Action {
  enum class Verb : uint8_t { Add, Merge, Rebuild };
  Verb verb;
  Kind kind;
  std::array<uint8_t, 5> picks;

  friend std::ostream& operator<<(std::ostream& out, const Action& action) {
    if (action.verb == Verb::Rebuild) return out << "rebuild";
    const bool adds = action.verb == Verb::Add;
    out << (adds ? "add kind " + std::to_string(action.kind) + " of" : "merge");
    for (int k = 0; k < (adds ? std::max(kArity[action.kind], 1) : 2); ++k) {
      out << ' ' << +action.picks[k];
    }
    return out;
  }
};

std::vector<Action> some_actions() {
  using Verb = Action::Verb;
  const auto action = rc::gen::construct<Action>(
      rc::gen::weightedElement<Verb>({{9, Verb::Add}, {2, Verb::Merge}, {2, Verb::Rebuild}}),
      rc::gen::inRange<Kind>(kLeaf, kWide + 1), rc::gen::arbitrary<std::array<uint8_t, 5>>());
  return *rc::gen::resize(100, rc::gen::container<std::vector<Action>>(action));
}

/// The least height of a term in each class, where a leaf is as high as its attribute.
struct Heights : Analysis {
  static constexpr uint32_t kUnknown = 1'000'000;

  uint32_t& of(Id root) {
    heights.resize(graph->id_count(), kUnknown);
    return heights[root];
  }
  bool lower(Id root, uint32_t height) {
    if (height >= of(root)) return false;
    of(root) = height;
    return true;
  }
  bool absorb(Id root, Id other) override { return lower(root, of(other)); }
  bool update(Id node) override {
    uint32_t height = graph->op(node).attributes;
    for (const Id operand : graph->operands(node)) height = std::max(height, of(operand) + 1);
    return lower(graph->find(node), height);
  }

  const EGraph* graph = nullptr;
  std::vector<uint32_t> heights;
};

/// Does the same things to an e-graph and to the naive closure.
struct Experiment {
  Heights heights;
  EGraph graph{&heights, /*keep_history=*/true};
  NaiveClosure naive;
  std::vector<Id> ids;  ///< Of each naive term.
  std::vector<std::pair<size_t, size_t>> merges;

  /// Starts from three leaves and ends with a rebuild. `check` runs after each rebuild.
  void play(const std::vector<Action>& actions, const std::function<void()>& check) {
    heights.graph = &graph;
    const auto rebuild = [&] {
      graph.rebuild();
      naive.close();
      check();
    };
    for (uint8_t leaf = 0; leaf < 3; ++leaf) add(kLeaf, {leaf});
    for (const auto& [verb, kind, picks] : actions) {
      if (verb == Action::Verb::Add) add(kind, picks);
      if (verb == Action::Verb::Merge) merge(picks[0] % ids.size(), picks[1] % ids.size());
      if (verb == Action::Verb::Rebuild) rebuild();
    }
    rebuild();
  }

  void add(Kind kind, const std::array<uint8_t, 5>& picks) {
    NaiveClosure::Term term{{kind, kind == kSymmetric, kind == kLeaf ? picks[0] % 8u : 0}};
    std::vector<Id> operands;
    for (int k = 0; k < kArity[kind]; ++k) {
      term.operands.push_back(picks[k] % ids.size());
      operands.push_back(ids[term.operands.back()]);
    }
    ids.push_back(graph.add(term.op, operands));
    naive.add(term);
  }

  void merge(size_t a, size_t b) {
    graph.merge(ids[a], ids[b], merges.size());
    merges.emplace_back(a, b);
    naive.merge(a, b);
  }

  std::vector<Id> nodes() const {
    std::vector<Id> live;
    for (Id id = 0; id < graph.id_count(); ++id) {
      if (graph.stamp(id) != 0) live.push_back(id);
    }
    return live;
  }
};

void check_against_naive_closure(const Experiment& e) {
  std::set<std::vector<size_t>> signatures;
  for (size_t a = 0; a < e.ids.size(); ++a) {
    signatures.insert(e.naive.signature(a));
    for (size_t b = 0; b < a; ++b) {
      const bool is_equal = e.graph.find(e.ids[a]) == e.graph.find(e.ids[b]);
      if (is_equal != (e.naive.classes[a] == e.naive.classes[b])) RC_FAIL("classes differ");
    }
  }
  const std::set<size_t> classes(e.naive.classes.begin(), e.naive.classes.end());
  RC_ASSERT(e.graph.node_count() == std::ssize(signatures));
  RC_ASSERT(e.graph.class_count() == std::ssize(classes));
}

void check_indexes(const Experiment& e) {
  std::vector<std::vector<EGraph::Entry>> members(e.graph.id_count()), uses(members);
  for (const Id node : e.nodes()) {
    const Kind kind = e.graph.op(node).kind;
    const std::span<const Id> operands = e.graph.operands(node);
    RC_ASSERT(e.graph.lookup(e.graph.op(node), operands) == node);
    RC_ASSERT(e.graph.class_of(node) == e.graph.find(node));
    members[e.graph.find(node)].push_back({kind, operands.empty() ? 0 : operands[0], node});
    for (uint32_t k = 0; k < operands.size(); ++k) uses[operands[k]].push_back({kind, k, node});
  }
  for (Id id = 0; id < e.graph.id_count(); ++id) {
    std::ranges::sort(members[id]);
    std::ranges::sort(uses[id]);
    RC_ASSERT(std::ranges::equal(members[id], e.graph.members(id)));
    RC_ASSERT(std::ranges::equal(uses[id], e.graph.uses(id)));
  }
}

void check_analysis(Experiment& e) {
  std::vector<uint32_t> least(e.ids.size(), Heights::kUnknown);
  for (bool changed = true; std::exchange(changed, false);) {
    for (size_t t = 0; t < e.ids.size(); ++t) {
      uint32_t height = e.naive.terms[t].op.attributes;
      for (const size_t operand : e.naive.terms[t].operands) {
        height = std::max(height, least[e.naive.classes[operand]] + 1);
      }
      if (height >= least[e.naive.classes[t]]) continue;
      least[e.naive.classes[t]] = height;
      changed = true;
    }
  }
  for (size_t t = 0; t < e.ids.size(); ++t) {
    RC_ASSERT(e.heights.of(e.graph.find(e.ids[t])) == least[e.naive.classes[t]]);
  }
}

TEST(EGraph, AgreesWithANaiveCongruenceClosure) {
  EXPECT_TRUE(rc::check([] {
    Experiment e;
    e.play(some_actions(), [&] {
      check_against_naive_closure(e);
      check_indexes(e);
      check_analysis(e);
    });
  }));
}

TEST(Explain, TheMergesThatItNamesAreEnough) {
  EXPECT_TRUE(rc::check([] {
    Experiment e;
    e.play(some_actions(), [] {});
    NaiveClosure naive;
    for (Id id = 0; id < e.graph.id_count(); ++id) {
      const std::span<const Id> operands = e.graph.original_operands(id);
      naive.add({e.graph.op(id), {operands.begin(), operands.end()}});
    }
    const Id a = *rc::gen::arbitrary<uint8_t>() % e.graph.id_count(), b = e.graph.find(a);
    const Explainer explainer(e.graph);
    for (std::vector goals{std::pair(a, b)}; !goals.empty();) {
      const auto [from, to] = goals.back();
      goals.pop_back();
      std::vector<Id> starts{to}, ends{from};
      for (const Link& link : explainer.between(from, to)) {
        starts.push_back(link.from);
        ends.push_back(link.to);
        if (link.reason != kCongruence && link.reason != kSwappedCongruence) {
          naive.merge(e.ids[e.merges[link.reason].first], e.ids[e.merges[link.reason].second]);
          continue;
        }
        const std::span<const Id> left = e.graph.original_operands(link.from);
        for (size_t k = 0; k < left.size(); ++k) {
          const size_t twin = link.reason == kSwappedCongruence ? 1 - k : k;
          goals.emplace_back(left[k], e.graph.original_operands(link.to)[twin]);
        }
      }
      RC_ASSERT(std::ranges::is_permutation(starts, ends));  // Each link points toward `to`.
    }
    naive.close();
    RC_ASSERT(naive.classes[a] == naive.classes[b]);
  }));
}

Pattern::Node op_node(Kind kind, std::vector<int> operands) {
  const bool commutes = kind == kSymmetric;
  return {Pattern::Operands::Exactly, std::move(operands), kind, kind, commutes,
          Operator{kind, commutes}};
}

/// The class and node of each part of a pattern.
using Found = std::vector<std::pair<Id, Id>>;

/// Tries every node for each op of the pattern, from the last one down.
void match_naively(const Experiment& e, const Pattern& pattern, int at, const Found& so_far,
                   std::set<Found>& all) {
  if (at < 0) return void(all.insert(so_far));
  const Pattern::Node& wanted = pattern.nodes[at];
  if (wanted.rule == Pattern::Operands::None) return match_naively(e, pattern, at - 1, so_far, all);
  for (const Id node : e.nodes()) {
    const Operator op = e.graph.op(node);
    if (op.kind < wanted.first_kind || op.kind > wanted.last_kind) continue;
    const std::span<const Id> own = e.graph.operands(node);
    std::vector<std::vector<Id>> orders;
    if (wanted.rule == Pattern::Operands::Including) {
      for (const Id operand : own) orders.push_back({operand});
    } else if (own.size() == wanted.operands.size()) {
      orders.emplace_back(own.begin(), own.end());
      if (op.commutative) orders.push_back({own[1], own[0]});
    }
    for (const std::vector<Id>& order : orders) {
      Found found = so_far;
      const auto bind = [&](int part, Id cls) {
        const Id before = std::exchange(found[part].first, cls);
        return before == kNoId || before == cls;
      };
      found[at].second = node;
      bool fits = bind(at, e.graph.class_of(node));
      for (size_t k = 0; k < order.size(); ++k) fits &= bind(wanted.operands[k], order[k]);
      if (fits) match_naively(e, pattern, at - 1, found, all);
    }
  }
}

TEST(Matcher, FindsEveryNewMatchAndNothingElse) {
  const Pattern::Node any_binary{Pattern::Operands::Exactly, {1, 2}, kUnary, kWide, true};
  const Pattern::Node including{Pattern::Operands::Including, {1}, kBinary, kWide};
  const std::vector<Pattern> patterns = {
      {{{}, op_node(kUnary, {0}), op_node(kUnary, {1})}},
      {{{}, {}, op_node(kBinary, {0, 1}), op_node(kSymmetric, {2, 0})}},
      {{{}, {}, op_node(kSymmetric, {0, 1}), op_node(kBinary, {1, 0}), op_node(kBinary, {2, 3})}},
      {{{}, op_node(kUnary, {0}), {}, any_binary}},
      {{{}, op_node(kUnary, {0}), including}},
      {{{}, {}, {}, op_node(kBinary, {0, 1}), op_node(kSymmetric, {0, 2})}},  // Two roots.
  };
  std::vector<size_t> totals(patterns.size());
  EXPECT_TRUE(rc::check([&] {
    const size_t which = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, patterns.size()));
    const Pattern& pattern = patterns[which];
    Experiment e;
    Matcher matcher(pattern);
    std::set<Found> seen;
    e.play(some_actions(), [&] {
      std::set<Found> expected;
      match_naively(e, pattern, std::ssize(pattern.nodes) - 1,
                    Found(pattern.nodes.size(), {kNoId, kNoId}), expected);
      std::set<std::pair<Found, uint32_t>> now;
      const auto visit = [&](std::span<const Binding> match) {
        Found found;
        for (const Binding& binding : match) found.emplace_back(binding.cls, binding.node);
        RC_ASSERT(expected.contains(found));
        RC_ASSERT(now.emplace(found, match.back().position).second);
        seen.insert(found);
        return true;
      };
      matcher.search(e.graph, {visit, [] { return true; }});
      RC_ASSERT(std::ranges::includes(seen, expected));
      RC_ASSERT(!matcher.has_work(e.graph));
      totals[which] += expected.size();
    });
  }));
  EXPECT_GT(std::ranges::min(totals), 0);
}

Statistics run_text(const std::string& text, const Limits& limits = {}) {
  return run_egglog(Source("t.egg", text), limits);
}

std::string sum_of(int terms) {
  std::string sum = "(V 0)";
  for (int k = 1; k < terms; ++k) sum = "(Add " + sum + " (V " + std::to_string(k) + "))";
  return "(datatype E (V i64) (Add E E))\r\n(rewrite (Add a b) (Add b a)) ; either order\r\n"
         "(rewrite (Add (Add a b) c) (Add a (Add b c)))\n(let $s " +
         sum + ")\n(run 100)\n";
}

TEST(Runner, ASumHasAClassForEachSubset) {
  const Statistics statistics = run_text("\xEF\xBB\xBF" + sum_of(6));
  EXPECT_EQ(statistics.stop_reason, StopReason::Saturated);
  EXPECT_EQ(statistics.classes, 63);
  EXPECT_EQ(statistics.nodes, 729 - 128 + 1 + 6);
  EXPECT_EQ(statistics.iterations.back().nodes, statistics.nodes);
  EXPECT_GT(statistics.rules.at(1).matches, statistics.rules[1].applied);
}

TEST(Runner, LimitsHoldInsideASearch) {
  const Statistics by_nodes = run_text(sum_of(30), {.nodes = 5000});
  EXPECT_EQ(by_nodes.stop_reason, StopReason::NodeLimit);
  EXPECT_LE(by_nodes.nodes, 5002);
  const Statistics by_matches = run_text(sum_of(30), {.matches = 777});
  EXPECT_EQ(by_matches.stop_reason, StopReason::MatchLimit);
  EXPECT_EQ(by_matches.rules[0].matches + by_matches.rules[1].matches, 777);
  EXPECT_EQ(run_text(sum_of(30), {.seconds = 0}).stop_reason, StopReason::TimeLimit);
  int polls = 0;
  EXPECT_THROW(run_text(sum_of(30), {.interrupted = [&] { return ++polls == 40; }}), Interrupted);
}

TEST(Runner, EveryRegionGetsItsShare) {
  // Each leaf starts a tower that would grow forever.
  constexpr uint32_t kRegions = 50;
  EGraph graph;
  std::vector<uint32_t> regions, heights(kRegions);
  for (uint32_t k = 0; k < kRegions; ++k) {
    graph.add({kLeaf, false, k}, {});
    regions.push_back(k);
  }
  Rule tower{"tower", true, {{{Pattern::Operands::Any, {}, kLeaf, kUnary}}}};
  tower.apply = [&](std::span<const Binding> match) {
    graph.add({kUnary}, {&match[0].cls, 1});
    regions.push_back(regions[match[0].cls]);
    ++heights[regions.back()];
  };
  const Limits limits{.region_of = [&](Id cls) { return regions[cls]; }, .growing = {.nodes = 7}};
  EXPECT_EQ(run(graph, {tower}, limits).stop_reason, StopReason::GrowthLimit);
  EXPECT_EQ(heights, std::vector<uint32_t>(kRegions, 7));
}

TEST(Egglog, EachWildcardMatchesOnItsOwn) {
  EXPECT_EQ(run_text("(datatype E (V i64) (P E E)) ; a comment that ends in CR\r"
                     "(rewrite (P _ _) (V 1)) (let $a (P (V 1) (V 2))) (run 9)")
                .classes,
            2);
}

TEST(Egglog, ANameOnARightSideFollowsItsClass) {
  // $b joins $a in the first run, and the second has nothing to add.
  const Statistics statistics = run_text(
      "(datatype E (V i64) (F E) (G E)) (let $a (V 1)) (let $b (V 2)) (let $f (F $a))"
      "(rewrite (V 2) $a) (rewrite (G x) (F $b)) (run 9) (let $g (G $a)) (run 9)");
  EXPECT_EQ(statistics.rules.at(1).applied, 1);
  EXPECT_EQ(statistics.rules[1].nodes, 0);
}

TEST(Egglog, RulesThatHaveNotRunAreNotCalledSaturated) {
  EXPECT_EQ(run_text(sum_of(3) + "(let $t (Add $s $s))").stop_reason, StopReason::IterationLimit);
}

TEST(Egglog, MistakesAreNamedWithTheirPlace) {
  const std::pair<std::string, std::string> cases[] = {
      {"(let $a (V 1)", "t.egg:2:1: error: this '(' is never closed"},
      {"(let $a (V \"1\"))", "expected i64, but this is String"},
      {"(let $a (V 99999999999999999999))", "expected an integer of 64 bits"},
      {"(let $a (F (V 1) (V 2)))", "'F' has arity 1, not 2"},
      {"(let $a (G))", "'G' is not a constructor"},
      {"(rewrite (F a) b)", "'b' is not bound by the left side"},
      {"(rewrite (V n) n)", "expected E, but this is i64"},
      {"(birewrite (F a) a)", "a left side must apply a constructor"},
      {"(rewrite (F Z) (Z))", "'Z' would be a variable here"},
      {"(rewrite (F _) _)", "'_' is not bound"},
      {"(rewrite (F a) a :when ())", "'rewrite' takes two arguments in this subset"},
      {"(let 1 (Z))", "expected a new name"},
      {"(run -1)", "cannot be negative"},
      {"(extract $a)", "'extract' is not one of"},
      {"(let $a (F (V 1))) (check (= $a (V 1)))", "check failed: the terms are in two classes"},
      {"(check (= (V 1) (V 1)))", "check failed: a term is not in the e-graph"},
      {std::string(100'000, '('), "terms nest more than 1000 deep"},
  };
  for (const auto& [text, expected] : cases) {
    try {
      run_text("(datatype E (V i64) (F E) (Z))\n" + text);
      ADD_FAILURE() << "accepted, but should say: " << expected;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(expected), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace isoform::egraph
