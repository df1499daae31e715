#include "codegen/plan/regions.h"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/topological_sort.hpp>
#include <boost/pending/disjoint_sets.hpp>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "ir/builder.h"

namespace isoform::codegen {
namespace {

/// The graph of regions while they grow. A region goes by the name of one of its nodes.
class RegionMerger {
 public:
  explicit RegionMerger(ir::Value size) : sets_(size), forward_(size), backward_(size) {}

  ir::Value find(ir::Value v) { return static_cast<ir::Value>(sets_.find_set(v)); }

  void connect(ir::Value producer, ir::Value consumer) {
    forward_.edges[find(producer)].push_back(consumer);
    backward_.edges[find(consumer)].push_back(producer);
  }

  /// Merges two neighbours, unless a path also leads from one to the other through a third region.
  void merge_unless_cyclic(ir::Value producer, ir::Value consumer) {
    const ir::Value a = find(producer), b = find(consumer);
    if (a == b || has_detour(a, b)) return;
    sets_.link(a, b);
    const ir::Value kept = find(a), gone = kept == a ? b : a;
    for (Direction* direction : {&forward_, &backward_}) {
      ir::Values &into = direction->edges[kept], from = std::move(direction->edges[gone]);
      if (into.size() < from.size()) into.swap(from);
      into.insert(into.end(), from.begin(), from.end());
    }
  }

 private:
  /// The edges one way, and a breadth-first search along them that can pause after each.
  struct Direction {
    explicit Direction(ir::Value size) : edges(size), reached_in(size) {}

    std::vector<ir::Values> edges;
    std::vector<int64_t> reached_in;  ///< The last search that came to each region.
    ir::Values queue;
    size_t next_region = 0, next_edge = 0;
  };

  enum class Search : uint8_t { Going, Met, Exhausted };

  /// Searches from both ends by turns. It costs at most twice the smaller side, and a detour is
  /// usually short, so a long chain or a value with many users is seldom walked.
  bool has_detour(ir::Value from, ir::Value to) {
    ++search_;
    for (const auto& [direction, start] : {std::pair{&forward_, from}, {&backward_, to}}) {
      direction->queue = {start};
      direction->reached_in[start] = search_;
      direction->next_region = direction->next_edge = 0;
    }
    Search state = Search::Going;
    for (bool back = true; state == Search::Going; back = !back) {
      state = back ? advance(backward_, forward_) : advance(forward_, backward_);
    }
    return state == Search::Met;
  }

  Search advance(Direction& side, const Direction& other) {
    if (side.next_region == side.queue.size()) return Search::Exhausted;
    const ir::Value region = side.queue[side.next_region];
    ir::Values& edges = side.edges[region];
    if (side.next_edge == edges.size()) {
      ++side.next_region;
      side.next_edge = 0;
      return Search::Going;
    }
    const ir::Value next = find(edges[side.next_edge]);
    if (next == region) {  // A merge has made this edge an inner one.
      edges[side.next_edge] = edges.back();
      edges.pop_back();
      return Search::Going;
    }
    ++side.next_edge;
    if (side.next_region == 0 && next == other.queue[0]) return Search::Going;  // No detour.
    if (other.reached_in[next] == search_) return Search::Met;
    if (std::exchange(side.reached_in[next], search_) != search_) side.queue.push_back(next);
    return Search::Going;
  }

  boost::disjoint_sets_with_storage<> sets_;
  Direction forward_, backward_;
  int64_t search_ = 0;
};

/// The region of each node; -1 for a node in none.
std::vector<int> region_of_nodes(const ir::Program& program, const std::vector<Region>& regions) {
  std::vector<int> region_of(program.size(), -1);
  for (int r = 0; r < std::ssize(regions); ++r) {
    for (const ir::Value v : regions[r].nodes) region_of[v] = r;
  }
  return region_of;
}

std::vector<Region> producers_first(const ir::Program& program, std::vector<Region> regions) {
  const std::vector<int> region_of = region_of_nodes(program, regions);
  boost::adjacency_list<> needs(regions.size());
  for (ir::Value v = 0; v < program.size(); ++v) {
    for (const ir::Value operand : program[v].operands) {
      if (region_of[operand] >= 0 && region_of[operand] != region_of[v]) {
        boost::add_edge(region_of[v], region_of[operand], needs);
      }
    }
  }
  std::vector<size_t> order;
  boost::topological_sort(needs, std::back_inserter(order));
  std::vector<Region> sorted;
  for (const size_t r : order) sorted.push_back(std::move(regions[r]));
  return sorted;
}

class Outliner {
 public:
  Outliner(const ir::Program& program, const std::vector<Region>& regions)
      : program_(program),
        escapes_(program.size()),
        number_(program.size(), -1),
        next_number_(program.argument_count()) {
    std::iota(number_.begin(), number_.begin() + program.argument_count(), 0);
    const std::vector<int> region_of = region_of_nodes(program, regions);
    for (ir::Value v = 0; v < program.size(); ++v) {
      for (const ir::Value operand : program[v].operands) {
        if (region_of[operand] != region_of[v]) escapes_[operand] = true;
      }
    }
    for (const ir::Value v : program.results()) escapes_[v] = true;
  }

  /// What a value of the program is called in the partition; -1 until some call has given it.
  ir::Value number(ir::Value v) const { return number_[v]; }

  Partition::Call outline(const Region& region) {
    Partition::Call call{region.backend};
    ir::Builder body;
    std::unordered_map<ir::Value, ir::Value> inside;
    // Only a splat makes this recurse twice, since nodes come in order and inputs have numbers.
    const auto bring = [&](const auto& self, ir::Value v) -> ir::Value {
      if (const auto found = inside.find(v); found != inside.end()) return found->second;
      if (number_[v] >= 0) {
        call.operands.push_back(number_[v]);
        return inside[v] = body.argument(program_[v].type);
      }
      ir::Values operands = program_[v].operands;
      for (ir::Value& operand : operands) operand = self(self, operand);
      return inside[v] = body.copy(program_[v], std::move(operands));
    };
    ir::Values results;
    for (const ir::Value v : region.nodes) {
      const ir::Value copy = bring(bring, v);
      if (!escapes_[v]) continue;
      results.push_back(copy);
      number_[v] = next_number_++;
    }
    call.body = body.finish(results);
    return call;
  }

 private:
  const ir::Program& program_;
  std::vector<bool> escapes_;
  ir::Values number_;
  ir::Value next_number_;
};

}  // namespace

Annotation annotate(const ir::Program& program, const std::function<int(ir::Value)>& choose) {
  const auto is_scalar_constant = [&](ir::Value v) {
    return program[v].is(ir::kConstant) && program[v].type.rank() == 0;
  };
  Annotation annotation(program.size(), kNoBackend);
  for (ir::Value v = program.argument_count(); v < program.size(); ++v) {
    const ir::Node& node = program[v];
    if (node.is(ir::kConstant)) continue;
    if (node.is(ir::kBroadcastInDim) && is_scalar_constant(node.operands[0])) continue;
    annotation[v] = node.is(ir::kResult) ? annotation[node.operands[0]] : choose(v);
  }
  return annotation;
}

// One pass in program order is enough. A merge is refused only for a path that goes through another
// back end's region, or along an edge that was refused before, and later merges remove neither.
std::vector<Region> merge_regions(const ir::Program& program, const Annotation& annotation) {
  RegionMerger merger(program.size());
  for (ir::Value v = 0; v < program.size(); ++v) {
    if (annotation[v] == kNoBackend) continue;
    for (const ir::Value operand : program[v].operands) {
      if (annotation[operand] != kNoBackend) merger.connect(operand, v);
    }
    for (const ir::Value operand : program[v].operands) {
      if (annotation[operand] == annotation[v]) merger.merge_unless_cyclic(operand, v);
    }
  }

  std::vector<Region> regions;
  std::vector<int> position(program.size(), -1);
  for (ir::Value v = 0; v < program.size(); ++v) {
    if (annotation[v] == kNoBackend) continue;
    int& r = position[merger.find(v)];
    if (r < 0) {
      r = static_cast<int>(regions.size());
      regions.push_back({annotation[v]});
    }
    regions[r].nodes.push_back(v);
  }
  return producers_first(program, std::move(regions));
}

Partition outline(const ir::Program& program, const std::vector<Region>& regions) {
  Outliner outliner(program, regions);
  Partition partition;
  for (const Region& region : regions) partition.calls.push_back(outliner.outline(region));

  Region constants{0, program.results()};
  std::erase_if(constants.nodes, [&](ir::Value v) { return outliner.number(v) >= 0; });
  std::ranges::sort(constants.nodes);
  constants.nodes.erase(std::ranges::unique(constants.nodes).begin(), constants.nodes.end());
  if (!constants.nodes.empty()) partition.calls.push_back(outliner.outline(constants));

  for (const ir::Value v : program.results()) partition.results.push_back(outliner.number(v));
  return partition;
}

}  // namespace isoform::codegen
