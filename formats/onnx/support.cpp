#include "formats/onnx/support.h"

#include <algorithm>

#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

constexpr int64_t kFirstOpset = 7;
constexpr int64_t kLastOpset = 29;

bool is_storable(int64_t data_type) { return is_plain_type(data_type) || narrow_type(data_type); }

class Survey {
 public:
  void add_boundary(const Graph& graph) {
    note_weights(graph);
    for (const ValueInfo& input : graph.inputs) {
      if (weights_.contains(input.name)) continue;
      const std::string place = fmt::format("input '{}'", input.name);
      if (!input.data_type) add("an input that is a sequence, a map or an optional", place);
      if (input.data_type && !is_plain_type(*input.data_type))
        add("an input of element type " + type_name(*input.data_type), place);
    }
    for (const ValueInfo& output : graph.outputs) {
      if (output.data_type && narrow_type(*output.data_type))
        add("an output of element type " + type_name(*output.data_type),
            fmt::format("output '{}'", output.name));
    }
  }

  void add_node(const GraphNode& node) {
    const std::string place = fmt::format("node '{}'", node.place());
    const auto add_type = [&](int64_t data_type) {
      if (!is_storable(data_type)) add("element type " + type_name(data_type), place);
    };
    for (const std::string& name : node.inputs) {
      if (const auto weight = weights_.find(name); weight != weights_.end())
        add_type(weight->second);
    }
    const auto translation = op_translations().find(node.op());
    if (translation == op_translations().end()) return add(node.op(), place);
    add_opset(node, place);
    const OpTranslation::Known& known = translation->second.known;
    for (size_t k = known.inputs; k < node.inputs.size(); ++k) {
      if (!node.inputs[k].empty()) add(fmt::format("input {} of {}", k, node.op()), place);
    }
    const std::string names = fmt::format(" {} ", known.attributes);
    for (const auto& [name, attribute] : node.attributes) {
      if (name.find(' ') != std::string::npos || names.find(" " + name + " ") == std::string::npos)
        add(fmt::format("attribute '{}' of {}", name, node.op()), place);
      if (attribute.tensor) add_type(attribute.tensor->data_type);
      if (name == "to" && attribute.integers.size() == 1) add_type(attribute.integers[0]);
    }
  }

  void refuse_if_missing() const {
    std::string list;
    for (const auto& [what, places] : missing_) {
      list += fmt::format("\n  {} ({}{})", what, places[0],
                          places.size() > 1 ? fmt::format(" and {} more", places.size() - 1) : "");
    }
    if (!list.empty()) fail("the model uses what is not supported:{}", list);
  }

 private:
  void add(const std::string& what, const std::string& place) { missing_[what].push_back(place); }

  void note_weights(const Graph& graph) {
    for (const StoredTensor& weight : graph.initializers)
      weights_.emplace(weight.name, weight.data_type);
  }

  void add_opset(const GraphNode& node, const std::string& place) {
    // A function of one tensor alone meant the same in the earliest opsets.
    const bool is_timeless = node.inputs.size() == 1 && node.attributes.empty();
    if (!is_default_domain(node.domain) ||
        (node.opset <= kLastOpset && (node.opset >= kFirstOpset || is_timeless)))
      return;
    if (node.opset == 0) fail("the model imports no opset of the default domain");
    add(fmt::format("opset {}; use onnx.version_converter to get one from {} to {}", node.opset,
                    kFirstOpset, kLastOpset),
        place);
  }

  std::map<std::string_view, int64_t> weights_;
  std::map<std::string, std::vector<std::string>> missing_;
};

}  // namespace

void for_each_node(const Graph& graph, const std::function<void(const GraphNode&)>& visit) {
  for (const GraphNode& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (attribute.graph) for_each_node(*attribute.graph, visit);
    }
    visit(node);
  }
}

const std::map<std::string_view, OpTranslation, std::less<>>& op_translations() {
  static const auto translations = [] {
    std::map<std::string_view, OpTranslation, std::less<>> by_name;
    for (const auto table :
         {activation_ops,    attention_ops, contraction_ops,  control_flow_ops,
          convolution_ops,   detection_ops, elementwise_ops,  fused_attention_ops,
          fused_ops,         indexing_ops,  linear_model_ops, loss_ops,
          normalization_ops, pool_ops,      quantization_ops, quantized_ops,
          random_ops,        recurrent_ops, reduction_ops,    resampling_ops,
          selection_ops,     sequence_ops,  shape_ops,        signal_ops}) {
      for (const OpTranslation& op : table()) by_name.emplace(op.name, op);
    }
    return by_name;
  }();
  return translations;
}

void check_support(const Graph& graph) {
  Survey survey;
  survey.add_boundary(graph);
  for_each_node(graph, [&](const GraphNode& node) { survey.add_node(node); });
  survey.refuse_if_missing();
}

}  // namespace isoform::formats::onnx
