#include <utility>

#include "driver/arrays.h"
#include "formats/mlir/read.h"
#include "formats/onnx/read.h"
#include "ir/builder.h"
#include "isoform/program.h"
#include "support/error.h"
#include "support/file.h"
#include "support/text.h"

namespace isoform {
namespace {

size_t require_input(const Model& model, const ArgumentKey& key) {
  if (const auto position = model.find_input(key)) return *position;
  fail("there is no argument {}; the program takes ({})",
       std::visit([](const auto& value) { return fmt::format("'{}'", value); }, key),
       joined(model.inputs(), ", ", &Model::Input::name));
}

/// Other names are left for the reader, which knows those of dimensions and initializers too.
std::string onnx_name(const Model& model, const ArgumentKey& key) {
  const auto* name = std::get_if<std::string>(&key);
  return name && !model.find_input(key) ? *name : model.inputs()[require_input(model, key)].name;
}

formats::OnnxBindings onnx_bindings(const Model& model, const Bindings& bindings,
                                    ir::Tensor (*take)(const Array&)) {
  formats::OnnxBindings result;
  for (const auto& [key, shape] : bindings.shapes) result.shapes[onnx_name(model, key)] = shape;
  for (const auto& [key, array] : bindings.constants) {
    const std::string name = onnx_name(model, key);
    if (!result.constants.emplace(name, take(array)).second) fail("'{}' is given twice", name);
  }
  return result;
}

ir::Program with_constants(const ir::Program& program, const Model& model,
                           const Bindings& bindings) {
  const std::vector<Model::Input>& inputs = model.inputs();
  std::vector<const Array*> fixed(inputs.size());
  for (const auto& [key, array] : bindings.constants) {
    const size_t k = require_input(model, key);
    if (std::exchange(fixed[k], &array)) fail("'{}' is given twice", inputs[k].name);
    if (array.type() != inputs[k].type) {
      fail("the constant for argument {} ('{}') must be {}, not {}", k, inputs[k].name,
           inputs[k].type.str(), array.type().str());
    }
  }
  ir::Builder b;
  ir::Values arguments;
  for (size_t k = 0; k < inputs.size(); ++k) {
    arguments.push_back(fixed[k] ? b.constant(driver::snapshot(*fixed[k]))
                                 : b.argument(program[k].type, inputs[k].name));
  }
  return b.finish(b.call(program, arguments), program.result_names());
}

}  // namespace

struct Model::Contents {
  std::vector<Input> inputs;
  std::optional<formats::OnnxModel> onnx;
  ir::Body mlir;
};

Model::Model(std::string bytes, std::string name,
             const std::optional<std::filesystem::path>& folder) {
  auto contents = std::make_shared<Contents>();
  if (name.ends_with(".onnx") || formats::looks_like_onnx(bytes)) {
    contents->onnx = formats::OnnxModel::parse(std::move(bytes), std::move(name), folder);
    for (const formats::OnnxInput& input : contents->onnx->inputs()) {
      Shape shape;
      for (const auto& dimension :
           input.dimensions.value_or(std::vector<formats::OnnxDimension>())) {
        shape.push_back(dimension.size.value_or(-1));
      }
      contents->inputs.push_back({input.name, {input.element, shape}, input.decides_shape});
    }
  } else {
    contents->mlir = ir::make_body(formats::read_mlir(Source(std::move(name), std::move(bytes))));
    for (const auto& [argument, type] : driver::arguments_of(*contents->mlir)) {
      contents->inputs.push_back({argument, type});
    }
  }
  contents_ = std::move(contents);
}

Model Model::read(const std::filesystem::path& path) {
  return {read_file(path), path.string(), std::filesystem::absolute(path).parent_path()};
}

Model Model::parse(std::string bytes, std::string name) {
  return {std::move(bytes), std::move(name), std::nullopt};
}

Model Model::parse(std::string bytes, std::string name, const std::filesystem::path& folder) {
  return {std::move(bytes), std::move(name), folder};
}

const std::vector<Model::Input>& Model::inputs() const { return contents_->inputs; }

std::optional<size_t> Model::find_input(const ArgumentKey& key) const {
  const auto* name = std::get_if<std::string>(&key);
  for (size_t k = 0; name && k < inputs().size(); ++k) {
    if (inputs()[k].name == *name) return k;
  }
  for (size_t k = 0; k < inputs().size(); ++k) {
    if (name ? *name == fmt::format("in{}", k) : std::get<int>(key) == k) return k;
  }
  return std::nullopt;
}

bool Model::is_settled_by(const Bindings& bindings) const {
  return !contents_->onnx ||
         contents_->onnx->is_settled_by(onnx_bindings(*this, bindings, driver::to_ir));
}

Program Model::bind(const Bindings& bindings) const {
  if (contents_->onnx) {
    return Program(
        ir::make_body(contents_->onnx->build(onnx_bindings(*this, bindings, driver::snapshot))));
  }
  for (const auto& [key, shape] : bindings.shapes) {
    const Input& input = inputs()[require_input(*this, key)];
    if (shape != input.type.shape) {
      fail("argument '{}' is {}, and cannot take the shape {}", input.name, input.type.str(),
           ir::str(shape));
    }
  }
  if (bindings.constants.empty()) return Program(contents_->mlir);
  return Program(ir::make_body(with_constants(*contents_->mlir, *this, bindings)));
}

}  // namespace isoform
