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
  } catch (const Error& error) {
    throw LocatedError(fmt::format("{}: error: {}", name, error.what()));
  }
}

OnnxInput describe_input(const onnx::ValueInfo& info) {
  try {
    if (!info.data_type) fail("only tensors are supported, not sequences, maps or optionals");
    return {info.name, onnx::element_type(*info.data_type), info.dimensions};
  } catch (const Error& error) {
    fail("input '{}': {}", info.name, error.what());
  }
}

std::vector<OnnxInput> describe_inputs(const onnx::Graph& graph) {
  const std::set<std::string> needed = onnx::compile_time_values(graph);
  std::set<std::string> defined;
  for (const onnx::StoredTensor& weight : graph.initializers) defined.insert(weight.name);
  std::vector<OnnxInput> inputs;
  for (const onnx::ValueInfo& info : graph.inputs) {
    if (!defined.insert(info.name).second) continue;
    inputs.push_back(describe_input(info));
    inputs.back().decides_shape = needed.contains(info.name);
  }
  return inputs;
}

/// Works out each input's shape from those that the caller gave, which may share its symbols.
class ShapeSolver {
 public:
  ShapeSolver(const std::vector<OnnxInput>& inputs, const OnnxBindings& bindings) {
    for (const auto& [name, shape] : bindings.shapes) {
      if (const auto input = std::ranges::find(inputs, name, &OnnxInput::name);
          input != inputs.end()) {
        bind(*input, shape);
      } else if (std::ranges::any_of(inputs, [&](auto& in) { return has_symbol(in, name); })) {
        if (shape.size() != 1) fail("dimension '{}' takes one size, not {}", name, ir::str(shape));
        given_symbols_[name] = shape[0];
      } else {
        fail("'{}' is neither an input nor a dimension. The inputs are:\n  {}", name,
             joined(inputs, "\n  ", [](auto& in) { return in.name + ": " + in.type_str(); }));
      }
    }
    for (const OnnxInput& input : inputs) {
      const auto constant = bindings.constants.find(input.name);
      if (constant != bindings.constants.end()) bind(input, constant->second.type().shape);
    }
  }

  std::optional<ir::Ints> shape(const OnnxInput& input) const {
    if (const auto given = shapes_.find(input.name); given != shapes_.end()) return given->second;
    if (!input.dimensions) return std::nullopt;
    ir::Ints shape;
    for (const OnnxDimension& dimension : *input.dimensions) {
      const std::optional<int64_t> size = size_of(dimension);
      if (!size) return std::nullopt;
      shape.push_back(*size);
    }
    return shape;
  }

 private:
  static bool has_symbol(const OnnxInput& input, const std::string& symbol) {
    return input.dimensions && !symbol.empty() &&
           std::ranges::count(*input.dimensions, symbol, &OnnxDimension::symbol) > 0;
  }

  std::optional<int64_t> size_of(const OnnxDimension& dimension) const {
    if (dimension.size) return dimension.size;
    if (const auto given = given_symbols_.find(dimension.symbol); given != given_symbols_.end()) {
      return given->second;
    }
    const auto seen = seen_symbols_.find(dimension.symbol);
    if (seen == seen_symbols_.end() || seen->second.size() != 1) return std::nullopt;
    return *seen->second.begin();
  }

  void bind(const OnnxInput& input, const ir::Ints& shape) {
    shapes_[input.name] = shape;
    if (!input.dimensions) return;
    bool fits = shape.size() == input.dimensions->size();
    for (size_t k = 0; fits && k < shape.size(); ++k) {
      const auto& [size, symbol] = (*input.dimensions)[k];
      fits = !size || *size == shape[k];
      if (!symbol.empty()) seen_symbols_[symbol].insert(shape[k]);
    }
    if (!fits) {
      fail("input '{}' is {}, which shape {} does not fit", input.name, input.type_str(),
           ir::str(shape));
    }
  }

  std::map<std::string, ir::Ints> shapes_;
  std::map<std::string, int64_t> given_symbols_;
  /// Exporters reuse one name for sizes that may differ, as ONNX Runtime lets them. A symbol with
  /// several sizes is no error, but settles nothing.
  std::map<std::string, std::set<int64_t>> seen_symbols_;
};

ir::Type argument_type(const OnnxInput& input, const ShapeSolver& solver) {
  if (input.decides_shape) {
    fail(
        "input '{0}' decides a shape or an axis, so it must be known at compile time; "
        "give it with --constant {0}=FILE.npy",
        input.name);
  }
  const std::optional<ir::Ints> shape = solver.shape(input);
  if (!shape) {
    fail("input '{0}' is {1}; give its sizes with --shape {0}=AxBx...", input.name,
         input.type_str());
  }
  const ir::Type type{input.element, *shape};
  ir::check_limits(type);
  return type;
}

void check_constant(const onnx::Graph& graph, const std::string& name, const ir::Type& type) {
  const auto info = std::ranges::find(graph.inputs, name, &onnx::ValueInfo::name);
  if (info == graph.inputs.end()) fail("the model has no input named '{}'", name);
  if (const OnnxInput input = describe_input(*info); input.element != type.element) {
    fail("input '{}' is {}, not {}", name, input.type_str(), type.str());
  }
}

}  // namespace

std::string OnnxInput::type_str() const {
  if (!dimensions) return fmt::format("{}[...]", ir::name(element));
  const std::string sizes = joined(*dimensions, ", ", [](const OnnxDimension& dimension) {
    if (dimension.size) return std::to_string(*dimension.size);
    return dimension.symbol.empty() ? "?" : dimension.symbol;
  });
  return fmt::format("{}[{}]", ir::name(element), sizes);
}

struct OnnxModel::State {
  std::string name;
  onnx::Files files;
  onnx::Graph graph;
  std::vector<OnnxInput> inputs;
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
  for (const OnnxInput& input : inputs()) names.erase(input.name);
  return {names.begin(), names.end()};
}

const std::vector<OnnxInput>& OnnxModel::inputs() const { return state_->inputs; }

bool OnnxModel::is_settled_by(const OnnxBindings& bindings) const {
  const auto solver = naming_model(state_->name, [&] { return ShapeSolver(inputs(), bindings); });
  return std::ranges::all_of(inputs(), [&](const OnnxInput& input) {
    return bindings.constants.contains(input.name) || (!input.decides_shape && solver.shape(input));
  });
}

ir::Program OnnxModel::build(const OnnxBindings& bindings) const {
  return naming_model(state_->name, [&] {
    const onnx::Graph& graph = state_->graph;
    const ShapeSolver solver(inputs(), bindings);
    ir::Builder builder;
    std::map<std::string, Term> values;
    for (const OnnxInput& input : inputs()) {
      if (bindings.constants.contains(input.name)) continue;
      const ir::Type type = argument_type(input, solver);
      values.emplace(input.name, Term(builder, builder.argument(type, input.name)));
    }
    for (const auto& [name, tensor] : bindings.constants) {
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
