#include "formats/onnx/inline.h"

#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// What names and attributes stand for during one call of a function, or outside any.
struct Frame {
  int64_t opset;
  std::string place_prefix;  ///< The calls that led here, for messages and reports.
  std::string value_prefix;  ///< Keeps the values of this call apart from those of others.
  std::map<std::string, std::string> arguments;
  NodeAttributes attributes;

  void rename(std::string& name) const {
    if (name.empty()) return;
    const auto argument = arguments.find(name);
    name = argument != arguments.end() ? argument->second : value_prefix + name;
  }
};

class Inliner {
 public:
  explicit Inliner(const Model& model) : model_(model) {}

  Graph run() {
    // A few functions can stand for any number of nodes, so they are counted before any is made.
    count_nodes(model_.graph.nodes, 0);
    return expand(model_.graph, {.opset = model_.opset}, 0);
  }

 private:
  static void check_depth(int depth) {
    if (depth > ir::kMaxCallDepth) {
      fail("a function calls itself, or calls and graphs nest more than {} deep",
           ir::kMaxCallDepth);
    }
  }

  const Function* callee_of(const GraphNode& node) const {
    const auto found = model_.functions.find({node.domain, node.op_type, node.overload});
    return found == model_.functions.end() ? nullptr : &found->second;
  }

  int64_t count_nodes(const std::vector<GraphNode>& nodes, int depth) {
    check_depth(depth);
    int64_t count = 0;
    for (const GraphNode& node : nodes) {
      count += 1;
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) count += count_nodes(attribute.graph->nodes, depth + 1);
      }
      if (const Function* callee = callee_of(node)) {
        if (!counts_.contains(callee)) counts_[callee] = count_nodes(callee->nodes, depth + 1);
        count += counts_[callee] + std::ssize(node.outputs);
      }
      if (count > ir::kMaxOps) {
        fail("with its functions inlined, the model has more than {} nodes", ir::kMaxOps);
      }
    }
    return count;
  }

  Graph expand(const Graph& graph, const Frame& frame, int depth) {
    Graph copy{
        .initializers = graph.initializers, .inputs = graph.inputs, .outputs = graph.outputs};
    for (StoredTensor& weight : copy.initializers) frame.rename(weight.name);
    for (ValueInfo& input : copy.inputs) frame.rename(input.name);
    for (ValueInfo& output : copy.outputs) frame.rename(output.name);
    append(graph.nodes, frame, depth, copy.nodes);
    return copy;
  }

  void append(const std::vector<GraphNode>& nodes, const Frame& frame, int depth,
              std::vector<GraphNode>& expanded) {
    check_depth(depth);
    for (GraphNode node : nodes) {
      node.name = frame.place_prefix + node.place();
      node.opset = frame.opset;
      for (std::string& name : node.inputs) frame.rename(name);
      for (std::string& name : node.outputs) frame.rename(name);
      node.attributes = resolved_attributes(node, frame, depth);
      if (const Function* callee = callee_of(node)) {
        append_call(node, *callee, depth + 1, expanded);
      } else {
        expanded.push_back(std::move(node));
      }
    }
  }

  /// One that refers to an attribute that the call lacks is left out, and so takes its default.
  NodeAttributes resolved_attributes(const GraphNode& node, const Frame& frame, int depth) {
    NodeAttributes resolved;
    for (auto [name, attribute] : node.attributes) {
      if (is_annotation(name)) continue;
      if (!attribute.reference.empty()) {
        const auto given = frame.attributes.find(attribute.reference);
        if (given == frame.attributes.end()) continue;
        attribute = given->second;
        if (attribute.graph) fail("node '{}': a function cannot be given a graph", node.name);
      } else if (attribute.graph) {
        attribute.graph = std::make_shared<Graph>(expand(*attribute.graph, frame, depth + 1));
      }
      resolved.emplace(name, std::move(attribute));
    }
    return resolved;
  }

  void append_call(const GraphNode& call, const Function& callee, int depth,
                   std::vector<GraphNode>& expanded) {
    if (call.inputs.size() > callee.inputs.size() || call.outputs.size() > callee.outputs.size()) {
      fail("node '{}' ({}): the function has only {} inputs and {} outputs", call.name,
           call.op_type, callee.inputs.size(), callee.outputs.size());
    }
    for (const auto& [name, value] : call.attributes) {
      if (callee.attribute_names.contains(name) || callee.defaults.contains(name)) continue;
      fail("node '{}' ({}): the function has no attribute '{}'", call.name, call.op_type, name);
    }
    Frame frame{.opset = callee.opset.value_or(call.opset),
                .place_prefix = call.name + "/",
                .value_prefix = fmt::format("{}#{}/", call.op_type, ++calls_),
                .attributes = call.attributes};
    frame.attributes.insert(callee.defaults.begin(), callee.defaults.end());
    for (size_t k = 0; k < callee.inputs.size(); ++k) {
      frame.arguments[callee.inputs[k]] = k < call.inputs.size() ? call.inputs[k] : "";
    }
    append(callee.nodes, frame, depth, expanded);

    // Copied rather than renamed, since a function may return one of its inputs, or a value twice.
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      if (call.outputs[k].empty()) continue;
      expanded.push_back({.name = call.name,
                          .op_type = "Identity",
                          .opset = frame.opset,
                          .inputs = {callee.outputs[k]},
                          .outputs = {call.outputs[k]}});
      frame.rename(expanded.back().inputs[0]);
    }
  }

  const Model& model_;
  std::map<const Function*, int64_t> counts_;
  int64_t calls_ = 0;
};

}  // namespace

Graph inline_functions(const Model& model) { return Inliner(model).run(); }

}  // namespace isoform::formats::onnx
