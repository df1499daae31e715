#include <utility>

#include "driver/arrays.h"
#include "formats/mlir/read.h"
#include "formats/onnx/read.h"
#include "ir/builder.h"
#include "isoform/program.h"
#include "support/error.h"
#include "support/file.h"
#include "support/task.h"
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

/// `program` is `model` with some of its inputs fixed.
ir::Program with_ignored(const ir::Program& program, const Model& model,
                         const std::map<size_t, Parameter>& ignored) {
  ir::Builder b;
  ir::Values arguments;
  for (size_t position = 0; position < program.argument_count() + ignored.size(); ++position) {
    if (const auto found = ignored.find(position); found != ignored.end()) {
      b.argument(driver::to_ir(found->second.type), found->second.name);
      continue;
    }
    const auto k = static_cast<ir::Value>(arguments.size());
    if (k == program.argument_count()) fail("an ignored input is past the end of the list");
    const std::string& name = program.argument_names()[k];
    const bool is_numbered = name == fmt::format("in{}", require_input(model, name));
    arguments.push_back(b.argument(program[k].type, is_numbered ? "" : name));
  }
  return b.finish(b.call(program, arguments), program.result_names());
}

}  // namespace

struct Model::Contents {
  std::vector<Input> inputs;
  std::optional<formats::OnnxModel> onnx;
  ir::Body mlir;

  explicit Contents(ir::Program program) : mlir(ir::make_body(std::move(program))) {
    for (const auto& [name, type] : driver::arguments_of(*mlir)) inputs.push_back({name, type});
  }

  explicit Contents(formats::OnnxModel model) : onnx(std::move(model)) {
    for (const formats::OnnxInput& input : onnx->inputs()) {
      Shape shape;
      for (const auto& dimension :
           input.dimensions.value_or(std::vector<formats::OnnxDimension>())) {
        shape.push_back(dimension.size.value_or(-1));
      }
      inputs.push_back({input.name, {input.element, shape}, input.decides_shape});
    }
  }

  static Contents parse(std::string bytes, std::string name, const formats::ExternalData& data) {
    return Task::run([&] {
      if (name.ends_with(".onnx") || formats::looks_like_onnx(bytes)) {
        return Contents(formats::OnnxModel::parse(std::move(bytes), std::move(name), data));
      }
      return Contents(formats::read_mlir(Source(std::move(name), std::move(bytes))));
    });
  }
};

Model::Model(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {}

Model Model::read(const std::filesystem::path& path) {
  return Model(Contents::parse(read_file(path), path.string(), formats::data_beside(path)));
}

Model Model::parse(std::string bytes, std::string name) {
  return Model(Contents::parse(std::move(bytes), std::move(name), {}));
}

Model Model::parse(std::string bytes, std::string name, const std::filesystem::path& folder) {
  return Model(Contents::parse(std::move(bytes), std::move(name), formats::data_below(folder)));
}

Model Model::parse(const Files& files, std::string name) {
  const auto file = [&](const std::string& location) {
    const auto found = files.find(location);
    if (found == files.end()) fail("the file '{}' is not among those given", location);
    return std::string(found->second);
  };
  return Model(Contents::parse(file(""), std::move(name), file));
}

Model::Files Model::files() const { return contents_->onnx ? contents_->onnx->files() : Files(); }

Model Model::with_signature(const std::map<ArgumentKey, Array>& constants,
                            const std::map<size_t, Parameter>& ignored) const {
  const Program bound = bind({.constants = constants});
  return Model(Task::run([&] { return Contents(with_ignored(bound.ir(), *this, ignored)); }));
}

std::vector<std::string> Model::defaulted_inputs() const {
  return contents_->onnx ? contents_->onnx->defaulted_inputs() : std::vector<std::string>();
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
    const formats::OnnxBindings own = onnx_bindings(*this, bindings, driver::snapshot);
    return Program(ir::make_body(Task::run([&] { return contents_->onnx->build(own); })));
  }
  for (const auto& [key, shape] : bindings.shapes) {
    const Input& input = inputs()[require_input(*this, key)];
    if (shape != input.type.shape) {
      fail("argument '{}' is {}, and cannot take the shape {}", input.name, input.type.str(),
           ir::str(shape));
    }
  }
  if (bindings.constants.empty()) return Program(contents_->mlir);
  return Program(
      ir::make_body(Task::run([&] { return with_constants(*contents_->mlir, *this, bindings); })));
}

}  // namespace isoform
