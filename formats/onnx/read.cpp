#include "formats/onnx/read.h"

#include <algorithm>

#include "formats/onnx/import.h"
#include "formats/onnx/inline.h"
#include "support/error.h"
#include "support/source.h"
#include "support/text.h"

namespace isoform::formats {
namespace {

/// Runs `action`, and puts the model's name before any Error.
template <class Action>
auto naming_model(const std::string& name, Action action) {
  try {
    return action();
  } catch (const ir::Undecided&) {
    throw;
  } catch (const Error& error) {
    throw LocatedError(fmt::format("{}: error: {}", name, error.what()));
  }
}

DeclaredInput describe_input(const onnx::ValueInfo& info) {
  try {
    if (!info.data_type) fail("only tensors are supported, not sequences, maps or optionals");
    return {info.name, onnx::element_type(*info.data_type), info.dimensions};
  } catch (const Error& error) {
    fail("input '{}': {}", info.name, error.what());
  }
}

std::vector<DeclaredInput> describe_inputs(const onnx::Graph& graph) {
  const std::set<std::string> needed = onnx::compile_time_values(graph);
  std::set<std::string> defined;
  for (const onnx::StoredTensor& weight : graph.initializers) defined.insert(weight.name);
  std::vector<DeclaredInput> inputs;
  for (const onnx::ValueInfo& info : graph.inputs) {
    if (!defined.insert(info.name).second) continue;
    inputs.push_back(describe_input(info));
    inputs.back().decides_shape = needed.contains(info.name);
  }
  return inputs;
}

void check_constant(const onnx::Graph& graph, const std::string& name, const ir::Type& type) {
  const auto info = std::ranges::find(graph.inputs, name, &onnx::ValueInfo::name);
  if (info == graph.inputs.end()) fail("the model has no input named '{}'", name);
  if (const DeclaredInput input = describe_input(*info); input.element != type.element) {
    fail("input '{}' is {}, not {}", name, input.type_str(), type.str());
  }
}

}  // namespace

struct OnnxModel::State {
  std::string name;
  onnx::Files files;
  onnx::Graph graph;
  std::vector<DeclaredInput> inputs;
};

OnnxModel OnnxModel::parse(const Bytes& bytes, std::string name, const ExternalData& external) {
  const auto state = std::make_shared<State>(State{std::move(name)});
  naming_model(state->name, [&] {
    const onnx::Model model = onnx::decode_model(bytes, external);
    state->files = model.files;
    state->graph = onnx::inline_functions(model);
    onnx::check_support(state->graph);
    state->inputs = describe_inputs(state->graph);
  });
  OnnxModel model;
  model.state_ = state;
  return model;
}

std::map<std::string, std::string_view> OnnxModel::files() const {
  std::map<std::string, std::string_view> views;
  for (const auto& [location, bytes] : state_->files) views[location] = bytes.view();
  return views;
}

std::vector<std::string> OnnxModel::defaulted_inputs() const {
  std::set<std::string> names;
  for (const onnx::ValueInfo& info : state_->graph.inputs) names.insert(info.name);
  for (const DeclaredInput& input : inputs()) names.erase(input.name);
  return {names.begin(), names.end()};
}

const std::vector<DeclaredInput>& OnnxModel::inputs() const { return state_->inputs; }

ir::Program OnnxModel::build(const std::vector<ir::Type>& arguments,
                             const std::map<std::string, ir::Tensor>& constants) const {
  return naming_model(state_->name, [&] {
    const onnx::Graph& graph = state_->graph;
    ir::Builder builder;
    std::map<std::string, Term> values;
    for (const DeclaredInput& input : inputs()) {
      if (constants.contains(input.name)) continue;
      values.emplace(input.name,
                     Term(builder, builder.argument(arguments.at(values.size()), input.name)));
    }
    for (const auto& [name, tensor] : constants) {
      check_constant(graph, name, tensor.type());
      values.emplace(name, Term(builder, builder.constant(tensor)));
    }
    const Terms results = onnx::import_graph(graph, values, builder);
    std::vector<std::string> names;
    for (const onnx::ValueInfo& output : graph.outputs) names.push_back(output.name);
    return builder.finish(values_of(results), names);
  });
}

std::vector<OnnxOpInfo> onnx_ops() {
  std::vector<OnnxOpInfo> ops;
  for (const auto& [name, op] : onnx::op_translations()) {
    ops.push_back({name});
    for (const auto& input : op.compile_time_inputs) {
      ops.back().compile_time_inputs.push_back(input.name);
    }
  }
  return ops;
}

}  // namespace isoform::formats
