#include "egraph/egraph.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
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

/// Does the same random things to an e-graph and to the naive closure.
struct Experiment {
  EGraph graph{nullptr, /*keep_history=*/true};
  NaiveClosure naive;
  std::vector<Id> ids;  ///< Of each naive term.
  std::vector<std::pair<size_t, size_t>> merges;

  static size_t below(size_t limit) {
    return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit));
  }

  void play_round() {
    for (size_t k = below(12) + 1; k > 0; --k) {
      const auto kind = static_cast<Kind>(ids.size() < 3 ? kLeaf : below(5));
      NaiveClosure::Term term{{kind, kind == kSymmetric, kind == kLeaf ? uint32_t(below(8)) : 0}};
      std::vector<Id> operands;
      for (int j = 0; j < kArity[kind]; ++j) {
        term.operands.push_back(below(ids.size()));
        operands.push_back(ids[term.operands.back()]);
      }
      ids.push_back(graph.add(term.op, operands));
      naive.add(term);
      if (below(4) != 0) continue;
      const auto [a, b] = merges.emplace_back(below(ids.size()), below(ids.size()));
      graph.merge(ids[a], ids[b], merges.size() - 1);
      naive.merge(a, b);
    }
    graph.rebuild();
    naive.close();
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

TEST(EGraph, AgreesWithANaiveCongruenceClosure) {
  EXPECT_TRUE(rc::check([] {
    Experiment e;
    for (int round = 0; round < 6; ++round) {
      e.play_round();
      check_against_naive_closure(e);
      check_indexes(e);
    }
  }));
}

TEST(Explain, TheMergesThatItNamesAreEnough) {
  EXPECT_TRUE(rc::check([] {
    Experiment e;
    for (int round = 0; round < 5; ++round) e.play_round();
    NaiveClosure naive;
    for (Id id = 0; id < e.graph.id_count(); ++id) {
      const std::span<const Id> operands = e.graph.original_operands(id);
      naive.add({e.graph.op(id), {operands.begin(), operands.end()}});
    }
    const Id a = e.below(e.graph.id_count()), b = e.graph.find(a);
    for (const Reason reason : explain(e.graph, {{a, b}}, [](Reason, Equalities&) {})) {
      naive.merge(e.ids[e.merges[reason].first], e.ids[e.merges[reason].second]);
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
    const size_t which = Experiment::below(patterns.size());
    const Pattern& pattern = patterns[which];
    Experiment e;
    Matcher matcher(pattern);
    std::set<Found> seen;
    for (int round = 0; round < 6; ++round) {
      e.play_round();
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
    }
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
      {"(extract $a)", "'extract' is not one of"},
      {"(let $a (F (V 1))) (check (= $a (V 1)))", "check failed: the terms are in two classes"},
      {"(check (= (V 1) (V 1)))", "check failed: a term is not in the e-graph"},
      {std::string(100'000, '('), "terms nest more than 1000 deep"},
  };
  for (const auto& [text, expected] : cases) {
    try {
      run_text("(datatype E (V i64) (F E))\n" + text);
      ADD_FAILURE() << "accepted, but should say: " << expected;
    } catch (const Error& error) {
      EXPECT_NE(std::string(error.what()).find(expected), std::string::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace isoform::egraph
