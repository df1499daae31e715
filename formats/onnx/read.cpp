#include "formats/onnx/read.h"

#include <algorithm>

#include "formats/onnx/inline.h"
#include "formats/onnx/order.h"
#include "formats/onnx/stages.h"
#include "formats/onnx/support.h"

namespace isoform::formats {
namespace {

DeclaredInput input_named(const onnx::Graph& graph, const std::string& name) {
  const auto info = std::ranges::find(graph.inputs, name, &onnx::ValueInfo::name);
  if (info == graph.inputs.end()) fail("the model has no input named '{}'", name);
  return {name, onnx::element_type(info->data_type.value_or(0)), info->dimensions};
}

std::vector<DeclaredInput> inputs_without_defaults(const onnx::Graph& graph) {
  std::set<std::string> defined;
  for (const onnx::StoredTensor& weight : graph.initializers) defined.insert(weight.name);
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfo& info : graph.inputs) {
    if (defined.insert(info.name).second) inputs.push_back(input_named(graph, info.name));
  }
  return inputs;
}

}  // namespace

OnnxModel OnnxModel::parse(const Bytes& bytes, std::string name, const ExternalData& external) {
  return onnx::naming_model(name, [&] {
    const onnx::Model decoded = onnx::decode_model(bytes, external);
    onnx::Graph graph = onnx::inline_functions(decoded);
    onnx::check_support(graph);
    onnx::put_in_order(graph);
    OnnxModel model;
    model.inputs_ = inputs_without_defaults(graph);
    model.parsed_ = std::make_shared<onnx::ParsedModel>(
        onnx::ParsedModel{name, decoded.files, std::move(graph), decoded.metadata});
    return model;
  });
}

std::map<std::string, std::string_view> OnnxModel::files() const {
  std::map<std::string, std::string_view> views;
  for (const auto& [location, bytes] : parsed_->files) views[location] = bytes.view();
  return views;
}

const ModelMetadata& OnnxModel::metadata() const { return parsed_->metadata; }

std::vector<std::string> OnnxModel::defaulted_inputs() const {
  std::set<std::string> names;
  for (const onnx::ValueInfo& info : parsed_->graph.inputs) names.insert(info.name);
  for (const DeclaredInput& input : inputs()) names.erase(input.name);
  return {names.begin(), names.end()};
}

OnnxModel OnnxModel::overriding(const std::vector<std::string>& names) const {
  OnnxModel model = *this;
  for (const std::string& name : names) {
    if (std::ranges::count(model.inputs_, name, &DeclaredInput::name) > 0)
      fail("input '{}' has no default", name);
    model.inputs_.push_back(input_named(parsed_->graph, name));
  }
  return model;
}

ir::Program OnnxModel::build(const std::vector<ir::Type>& arguments,
                             const std::map<std::string, ir::Tensor>& constants,
                             bool avoids_stages) const {
  return onnx::naming_model(parsed_->name, [&] {
    ir::Builder builder;
    onnx::Progress start;
    onnx::Scope& values = start.scopes[parsed_->graph.number];
    for (const DeclaredInput& input : inputs()) {
      if (constants.contains(input.name)) continue;
      values.emplace(onnx::Name(input.name, ""),
                     Term(builder, builder.argument(arguments.at(values.size()), input.name)));
    }
    for (const auto& [name, tensor] : constants) {
      if (const DeclaredInput input = input_named(parsed_->graph, name);
          input.element != tensor.type().element)
        fail("input '{}' is {}, not {}", name, input.type_str(), tensor.type().str());
      values.emplace(onnx::Name(name, ""), Term(builder, builder.constant(tensor)));
    }
    return onnx::read_stage(parsed_, builder, start, avoids_stages);
  });
}

std::vector<std::string_view> onnx_ops() {
  std::vector<std::string_view> names;
  for (const auto& [name, op] : onnx::op_translations()) names.push_back(name);
  return names;
}

}  // namespace isoform::formats
