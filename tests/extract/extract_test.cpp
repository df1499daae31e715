#include "extract/extract.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "extract/greedy.h"
#include "extract/integer_program.h"
#include "extract/prune.h"
#include "extract/serialized.h"
#include "extract/tensor/blend.h"

namespace isoform::extract {
namespace {

using Classes = std::vector<ClassId>;

Graph random_cyclic_graph(unsigned seed) {
  std::mt19937 random(seed);
  const int classes = 3 + random() % 5;
  Graph graph(classes);
  for (ClassId c = 0; c < classes; ++c) {
    for (int nodes = 1 + random() % 3; nodes > 0; --nodes) {
      Classes children(random() % 3);
      for (ClassId& child : children) child = random() % classes;
      // Dear leaves make cycles tempting.
      graph.add_node(c, random() % (children.empty() ? 40 : 6), children);
    }
  }
  graph.add_root(0);
  graph.add_root(random() % classes);
  return graph;
}

double brute_force(const Graph& graph, Selection selection = {}) {
  if (selection.size() == graph.class_count()) return dag_cost(graph, selection);
  double least = INFINITY;
  selection.push_back(kNone);
  for (const NodeId n : graph.members(selection.size() - 1)) {
    selection.back() = n;
    least = std::min(least, brute_force(graph, selection));
  }
  return least;
}

std::string refusal(const std::string& json) {
  try {
    extract(parse_graph(Source("g.json", json)).graph);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Extract, AgreesWithBruteForceOnSmallCyclicGraphs) {
  int solvable = 0, fast_misses = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_cyclic_graph(seed);
    const double least = brute_force(graph);
    if (std::isinf(least)) {
      EXPECT_THROW(extract(graph), Error);
      continue;
    }
    ++solvable;
    const Extraction fast = extract(graph);
    EXPECT_EQ(fast.cost, dag_cost(graph, fast.selection));
    EXPECT_TRUE(fast.cost == least || !fast.optimal);
    fast_misses += fast.cost > least;
    const Extraction exact = extract(graph, {.method = Method::Exact});
    EXPECT_EQ(dag_cost(graph, exact.selection), least);
    EXPECT_TRUE(exact.optimal);
  }
  EXPECT_GT(solvable, 200);
  EXPECT_LE(fast_misses, solvable / 100);
}

TEST(Extract, TheIntegerProgramFindsTheLeastCostFromAnyStart) {
  for (unsigned seed = 0; seed < 400; ++seed) {
    const Graph graph = random_cyclic_graph(seed);
    const double least = brute_force(graph);
    if (std::isinf(least) || least == 0) continue;
    const Pruned pruned(graph);
    Selection best = random_selection(pruned.graph(), seed);
    EXPECT_TRUE(solve_integer_program(pruned.graph(), best, [] { return false; })) << seed;
    EXPECT_EQ(dag_cost(graph, pruned.widen(best)), least) << seed;
  }
}

/// In each layer, three values cost 10 each alone, or 1 each as parts of a whole that costs 24.
Graph layers_that_gain_by_sharing(int layers) {
  Graph graph;
  ClassId input = graph.add_class();
  graph.add_node(input, 0);
  for (int layer = 0; layer < layers; ++layer) {
    const ClassId whole = graph.add_class();
    graph.add_node(whole, 24, Classes{input});
    const Classes parts = {graph.add_class(), graph.add_class(), graph.add_class()};
    for (const ClassId part : parts) {
      graph.add_node(part, 10, Classes{input});
      graph.add_node(part, 1, Classes{whole});
    }
    input = graph.add_class();
    graph.add_node(input, 0, parts);
  }
  graph.add_root(input);
  return graph;
}

TEST(Extract, FindsWhatPaysOnlyWhenSharedInEveryLayerOfADeepGraph) {
  const Graph graph = layers_that_gain_by_sharing(5000);
  EXPECT_EQ(dag_cost(graph, greedy_dag(graph)), 5000 * 30);
  EXPECT_EQ(extract(graph).cost, 5000 * 27);
}

TEST(Extract, WorkIsBoundedWhereEachChangeWouldWalkTheWholeGraph) {
  // Any class of the chain could end it, at too high a price.
  constexpr ClassId kDepth = 20'000;
  Graph graph(kDepth);
  for (ClassId c = 0; c < kDepth; ++c) {
    graph.add_node(c, 10 * kDepth);
    graph.add_node(c, 1, c + 1 < kDepth ? Classes{c + 1} : Classes{});
  }
  graph.add_root(0);
  EXPECT_EQ(extract(graph, {.effort = 0.01}).cost, kDepth);
}

TEST(Extract, GivesTheSameSelectionEveryTime) {
  const Graph graph = layers_that_gain_by_sharing(20);
  EXPECT_EQ(extract(graph, {.effort = 0.02}).selection, extract(graph, {.effort = 0.02}).selection);
}

TEST(Extract, CostsNoMoreThanItsStart) {
  const Graph graph = layers_that_gain_by_sharing(20);
  const Selection start[] = {extract(graph).selection};
  EXPECT_EQ(extract(graph, {.effort = 0}).cost, 20 * 30);
  EXPECT_EQ(extract(graph, {.effort = 0}, start).cost, 20 * 27);
}

TEST(Extract, ClaimsNoOptimumWhenTimeIsUpAndStopsWhenInterrupted) {
  const Graph graph = layers_that_gain_by_sharing(20);
  EXPECT_FALSE(extract(graph, {.method = Method::Exact, .time_limit = 0}).optimal);
  EXPECT_THROW(extract(graph, {.interrupted = [] { return true; }}), Interrupted);

  Selection best = greedy_dag(graph);
  int polls = 0;
  const auto interrupt_the_solver = [&] { return ++polls < 3 ? false : throw Interrupted(); };
  EXPECT_THROW(solve_integer_program(graph, best, interrupt_the_solver), Interrupted);
}

TEST(Extract, RandomSelectionsAreValidAndVaried) {
  const Graph graph = layers_that_gain_by_sharing(1);
  std::set<Selection> seen;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    seen.insert(trimmed(graph, random_selection(graph, seed)));
  }
  EXPECT_EQ(seen.size(), 8);
}

TEST(SerializedGraph, ReadsBackWhatItWrites) {
  const NamedGraph named = parse_graph(Source("g.json", R"({"root_eclasses": ["B"], "nodes": {
      "x": {"op": "say \"x\"", "eclass": "A", "cost": 2.5},
      "f": {"op": "f", "eclass": "B", "children": ["x", "x"]}}})"));
  EXPECT_EQ(extract(named.graph).cost, 3.5);
  EXPECT_EQ(to_json(parse_graph(Source("again.json", to_json(named)))), to_json(named));
  EXPECT_NE(to_graphviz(named).find(R"(label="say \"x\"")"), std::string::npos);
}

TEST(SerializedGraph, ASubsumedNodeStandsForItsClassButIsNotChosen) {
  const NamedGraph named = parse_graph(Source("g.json", R"({"root_eclasses": ["B"], "nodes": {
      "x": {"eclass": "A", "cost": 1, "subsumed": true},
      "y": {"eclass": "A", "cost": 5, "subsumed": false},
      "z": {"eclass": "C", "cost": 0, "subsumed": true},
      "f": {"eclass": "B", "children": ["x"]},
      "g": {"eclass": "B", "children": ["z"]}}})"));
  EXPECT_EQ(extract(named.graph).cost, 6);
  EXPECT_NO_THROW(to_graphviz(named));
}

TEST(SerializedGraph, NamesWhatIsWrong) {
  const auto with_node = [](const std::string& node) {
    return R"({"root_eclasses": ["A"], "nodes": {"x": )" + node + "}}";
  };
  const std::pair<std::string, std::string> cases[] = {
      {"", "g.json:1:1"},
      {"{\n  nodes", "g.json:2:"},
      {"[]", "\"nodes\""},
      {R"({"nodes": {}})", "\"root_eclasses\""},
      {with_node("3"), "\"eclass\""},
      {with_node(R"({"eclass": "B"})"), "root class 'A'"},
      {with_node(R"({"eclass": "A", "cost": -1})"), "not negative"},
      {with_node(R"({"eclass": "A", "cost": 1e999})"), "overflow"},
      {with_node(R"({"eclass": "A", "children": ["y"]})"), "'y', which is not a node"},
      {with_node(R"({"eclass": "A", "children": ["x"]})"), "has a cycle"},
      {with_node(R"({"eclass": "A", "subsumed": true})"), "lacks a node"},
      {std::string(100'000, '[') + std::string(100'000, ']'), "\"nodes\""},
  };
  for (const auto& [json, cause] : cases) {
    EXPECT_NE(refusal(json).find(cause), std::string::npos) << refusal(json);
  }
}

TEST(Blend, TakesTheGoodPartOfAChoiceAndLeavesTheBad) {
  // Two results, each read from class 2 directly or through a class of its own.
  const auto reading = [](ir::Values operands) { return ir::Node{nullptr, std::move(operands)}; };
  const ir::Alternatives alternatives{{{.nodes = {reading({2}), reading({3})}},
                                       {.nodes = {reading({2}), reading({4})}},
                                       {.nodes = {reading({})}},
                                       {.nodes = {reading({2})}},
                                       {.nodes = {reading({2})}}},
                                      {0, 1}};
  const ir::Choice direct = {0, 0, 0, kNone, kNone}, indirect = {1, 1, 0, 0, 0};
  int trials = 0;
  const auto is_better = [&](const ir::Choice& choice) {
    ++trials;
    return choice[0] == 0;
  };
  EXPECT_EQ(blend(alternatives, direct, {&indirect, 1}, 10, is_better),
            (ir::Choice{0, 1, 0, 0, 0}));
  EXPECT_EQ(trials, 2);
  EXPECT_EQ(blend(alternatives, direct, {&indirect, 1}, 1, is_better), direct);
}

}  // namespace
}  // namespace isoform::extract
