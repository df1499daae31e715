#include "formats/onnx/order.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Of the nodes that are ready, the first in the file goes next.
void sort_nodes(std::vector<GraphNode>& nodes) {
  std::unordered_map<std::string_view, size_t> makers;
  for (size_t k = 0; k < nodes.size(); ++k) {
    for (const std::string& name : nodes[k].outputs) makers.emplace(name, k);
  }
  makers.erase("");
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<int> awaited(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t k = 0; k < nodes.size(); ++k) {
    for (const std::string& name : ir::join(nodes[k].inputs, nodes[k].captures)) {
      const auto maker = makers.find(name);
      if (maker == makers.end()) continue;
      readers[maker->second].push_back(k);
      ++awaited[k];
    }
    if (awaited[k] == 0) ready.push(k);
  }
  std::vector<GraphNode> sorted;
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--awaited[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::ranges::find_if(awaited, [](int count) { return count > 0; });
  if (stuck != awaited.end())
    fail("{} depends on a cycle of nodes", nodes[stuck - awaited.begin()].str());
  nodes = std::move(sorted);
}

std::set<std::string> captures_of(const Graph& graph) {
  std::set<std::string> read;
  for (const ValueInfo& output : graph.outputs) read.insert(output.name);
  for (const GraphNode& node : graph.nodes) {
    read.insert(node.inputs.begin(), node.inputs.end());
    read.insert(node.captures.begin(), node.captures.end());
  }
  read.erase("");
  for (const ValueInfo& input : graph.inputs) read.erase(input.name);
  for (const StoredTensor& weight : graph.initializers) read.erase(weight.name);
  for (const GraphNode& node : graph.nodes) {
    for (const std::string& name : node.outputs) read.erase(name);
  }
  return read;
}

struct Orderer {
  int graphs = 0, nodes = 0;

  void order(Graph& graph) {
    graph.number = graphs++;
    for (GraphNode& node : graph.nodes) {
      node.number = nodes++;
      for (auto& [name, attribute] : node.attributes) {
        if (!attribute.graph) continue;
        const auto inner = std::make_shared<Graph>(*attribute.graph);
        order(*inner);
        std::ranges::copy(captures_of(*inner), std::back_inserter(node.captures));
        attribute.graph = inner;
      }
    }
    sort_nodes(graph.nodes);
  }
};

}  // namespace

void put_in_order(Graph& graph) { Orderer().order(graph); }

}  // namespace isoform::formats::onnx
