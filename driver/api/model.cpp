#include <utility>

#include "driver/arrays.h"
#include "driver/provenance.h"
#include "formats/mlir/read.h"
#include "formats/onnx/read.h"
#include "ir/builder.h"
#include "isoform/program.h"
#include "support/bytes.h"
#include "support/error.h"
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

using Rebinding = driver::Provenance::Rebinding;

Rebinding with_constants(const Model& model, const Bindings& bindings) {
  const std::vector<Model::Input>& inputs = model.inputs();
  std::vector<std::optional<ir::Tensor>> fixed(inputs.size());
  for (const auto& [key, array] : bindings.constants) {
    const size_t k = require_input(model, key);
    if (fixed[k]) fail("'{}' is given twice", inputs[k].name);
    if (array.type() != inputs[k].type) {
      fail("the constant for argument {} ('{}') must be {}, not {}", k, inputs[k].name,
           inputs[k].type.str(), array.type().str());
    }
    fixed[k] = driver::snapshot(array);
  }
  ir::Ints open = ir::range(0, std::ssize(inputs));
  std::erase_if(open, [&](int64_t k) { return fixed[k].has_value(); });
  const auto apply = [fixed](const ir::Program& program) {
    ir::Builder b;
    ir::Values arguments;
    for (ir::Value k = 0; k < std::ssize(fixed); ++k) {
      arguments.push_back(fixed[k] ? b.constant(*fixed[k])
                                   : b.argument(program[k].type, program.argument_names()[k]));
    }
    return b.finish(b.call(program, arguments), program.result_names());
  };
  return {apply, open};
}

/// `bound` is `model` with some of its inputs fixed.
Rebinding with_ignored(const ir::Program& bound, const Model& model,
                       const std::map<size_t, Parameter>& ignored) {
  std::vector<Parameter> parameters;
  ir::Ints positions;
  for (ir::Value k = 0; parameters.size() < bound.argument_count() + ignored.size();) {
    if (const auto found = ignored.find(parameters.size()); found != ignored.end()) {
      parameters.push_back(found->second);
      positions.push_back(-1);
      continue;
    }
    if (k == bound.argument_count()) fail("an ignored input is past the end of the list");
    const std::string& name = bound.argument_names()[k];
    const bool is_numbered = name == fmt::format("in{}", require_input(model, name));
    parameters.push_back({is_numbered ? "" : name, driver::to_public(bound[k].type)});
    positions.push_back(k++);
  }
  const auto apply = [parameters, positions](const ir::Program& program) {
    ir::Builder b;
    ir::Values arguments;
    for (size_t k = 0; k < parameters.size(); ++k) {
      const ir::Value v = b.argument(driver::to_ir(parameters[k].type), parameters[k].name);
      if (positions[k] >= 0) arguments.push_back(v);
    }
    return b.finish(b.call(program, arguments), program.result_names());
  };
  return {apply, positions};
}

Program rebound(const Program& program, Rebinding next) {
  ir::Body body = ir::make_body(Task::run([&] { return next.apply(program.ir()); }));
  if (program.provenance() == nullptr) return Program(std::move(body));
  driver::Provenance provenance = *program.provenance();
  if (const std::optional<Rebinding>& first = provenance.rebinding) {
    for (int64_t& position : next.arguments)
      position = position < 0 ? -1 : first->arguments[position];
    next.apply = [inner = first->apply, outer = next.apply](const ir::Program& p) {
      return outer(inner(p));
    };
  }
  provenance.rebinding = std::move(next);
  return Program(std::move(body), std::make_shared<driver::Provenance>(std::move(provenance)));
}

}  // namespace

struct Model::Contents {
  std::vector<Input> inputs;
  std::optional<formats::OnnxModel> onnx;
  std::optional<Program> mlir;
  bool has_entry = true;

  explicit Contents(Program program) : mlir(std::move(program)) {
    for (const auto& [name, type] : mlir->arguments()) inputs.push_back({name, type});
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

  static Contents parse(const Bytes& bytes, std::string name, const formats::ExternalData& data) {
    return Task::run([&] {
      if (name.ends_with(".onnx") || formats::looks_like_onnx(bytes.view())) {
        return Contents(formats::OnnxModel::parse(bytes, std::move(name), data));
      }
      const auto source =
          std::make_shared<const Source>(std::move(name), std::string(bytes.view()));
      bytes.page_out();
      formats::MlirFunction function = formats::read_first_function(*source);
      Contents contents(
          Program(ir::make_body(std::move(function.program)),
                  std::make_shared<driver::Provenance>(driver::Provenance{source, function.name})));
      contents.has_entry = function.is_entry;
      return contents;
    });
  }
};

Model::Model(Contents contents) : contents_(std::make_shared<Contents>(std::move(contents))) {}

Model Model::read(const std::filesystem::path& path) {
  return Model(Contents::parse(Bytes::read(path), path.string(), formats::data_beside(path)));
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

Model Model::parse_with_resources(std::string text, const std::map<std::string, Array>& resources) {
  formats::Resources given;
  for (const auto& [name, array] : resources) given[name] = driver::snapshot(array);
  const Source source("<input>", std::move(text));
  return Model(Contents(
      Program(ir::make_body(Task::run([&] { return formats::read_mlir(source, given); })))));
}

Model::Files Model::files() const { return contents_->onnx ? contents_->onnx->files() : Files(); }

Model Model::with_signature(const std::map<ArgumentKey, Array>& constants,
                            const std::map<size_t, Parameter>& ignored) const {
  const Program bound = bind({.constants = constants});
  return Model(Contents(rebound(bound, with_ignored(bound.ir(), *this, ignored))));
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

Program Model::bind_module(const Bindings& bindings) const {
  const bool binds_nothing = bindings.constants.empty() && bindings.shapes.empty();
  return contents_->mlir && binds_nothing ? *contents_->mlir : bind(bindings);
}

Program Model::bind(const Bindings& bindings) const {
  if (!contents_->has_entry)
    formats::refuse_without_entry(*contents_->mlir->provenance()->source, true);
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
  if (bindings.constants.empty()) return *contents_->mlir;
  return rebound(*contents_->mlir, with_constants(*this, bindings));
}

}  // namespace isoform
