// The public Model, Program and Builder.

#include "isoform/program.h"

#include <algorithm>

#include "driver/arrays.h"
#include "formats/mlir/print.h"
#include "formats/mlir/read.h"
#include "formats/onnx/read.h"
#include "ir/builder.h"
#include "ir/interpreter.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform {
namespace {

using Inputs = std::vector<Model::Input>;

Program shared(ir::Program program) { return Program(ir::make_body(std::move(program))); }

/// By position, by name, or as "in0", "in1" and so on.
std::optional<size_t> find_input(const Inputs& inputs, const ArgumentKey& key) {
  const auto* name = std::get_if<std::string>(&key);
  for (size_t k = 0; name && k < inputs.size(); ++k) {
    if (inputs[k].name == *name) return k;
  }
  for (size_t k = 0; k < inputs.size(); ++k) {
    if (name ? *name == fmt::format("in{}", k) : std::get<int>(key) == k) return k;
  }
  return std::nullopt;
}

size_t require_input(const Inputs& inputs, const ArgumentKey& key) {
  if (const auto position = find_input(inputs, key)) return *position;
  std::string names;
  for (const Model::Input& input : inputs) names += (names.empty() ? "" : ", ") + input.name;
  fail("there is no argument {}; the program takes ({})",
       std::visit([](const auto& value) { return fmt::format("'{}'", value); }, key), names);
}

/// Other names are left for the reader, which knows those of dimensions and initializers too.
std::string onnx_name(const Inputs& inputs, const ArgumentKey& key) {
  const auto* name = std::get_if<std::string>(&key);
  return name && !find_input(inputs, key) ? *name : inputs[require_input(inputs, key)].name;
}

formats::OnnxBindings onnx_bindings(const Inputs& inputs, const Bindings& bindings,
                                    ir::Tensor (*take)(const Array&)) {
  formats::OnnxBindings result;
  for (const auto& [key, shape] : bindings.shapes) result.shapes[onnx_name(inputs, key)] = shape;
  for (const auto& [key, array] : bindings.constants) {
    const std::string name = onnx_name(inputs, key);
    if (!result.constants.emplace(name, take(array)).second) fail("'{}' is given twice", name);
  }
  return result;
}

ir::Program with_constants(const ir::Program& program, const Inputs& inputs,
                           const Bindings& bindings) {
  std::vector<const Array*> fixed(inputs.size());
  for (const auto& [key, array] : bindings.constants) {
    const size_t k = require_input(inputs, key);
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

ir::Value own_value(const ir::Builder& b, Builder::Value value) {
  const auto v = static_cast<ir::Value>(value);
  if (v < 0 || v >= b.size()) fail("the value is not one of this builder's");
  return v;
}

ir::Attribute to_ir_attribute(const Builder::Attribute& given) {
  if (const auto* number = std::get_if<int64_t>(&given)) return *number;
  if (const auto* list = std::get_if<ir::Ints>(&given)) return *list;
  if (const auto* type = std::get_if<ElementType>(&given)) return ir::attribute(*type);
  const std::string& name = std::get<std::string>(given);
  const auto found = std::ranges::find(ir::scalar_ops(), name, &ir::ScalarOpInfo::name);
  if (found == ir::scalar_ops().end()) fail("'{}' is not a combiner or a comparison", name);
  return ir::attribute(found->op);
}

}  // namespace

struct Model::Contents {
  Inputs inputs;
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

const Inputs& Model::inputs() const { return contents_->inputs; }

bool Model::is_settled_by(const Bindings& bindings) const {
  return !contents_->onnx ||
         contents_->onnx->is_settled_by(onnx_bindings(inputs(), bindings, driver::to_ir));
}

Program Model::bind(const Bindings& bindings) const {
  if (contents_->onnx) {
    return shared(contents_->onnx->build(onnx_bindings(inputs(), bindings, driver::snapshot)));
  }
  for (const auto& [key, shape] : bindings.shapes) {
    const Input& input = inputs()[require_input(inputs(), key)];
    if (shape != input.type.shape) {
      fail("argument '{}' is {}, and cannot take the shape {}", input.name, input.type.str(),
           ir::str(shape));
    }
  }
  if (bindings.constants.empty()) return Program(contents_->mlir);
  return shared(with_constants(*contents_->mlir, inputs(), bindings));
}

Program Program::read(const std::filesystem::path& path, const Bindings& bindings) {
  return Model::read(path).bind(bindings);
}

Program Program::parse(std::string bytes, const Bindings& bindings) {
  return Model::parse(std::move(bytes)).bind(bindings);
}

std::vector<Parameter> Program::arguments() const { return driver::arguments_of(*ir_); }
std::vector<Parameter> Program::results() const { return driver::results_of(*ir_); }

std::string Program::text(Dialect dialect) const {
  return dialect == Dialect::Linalg ? formats::print_linalg(*ir_) : formats::print_stablehlo(*ir_);
}

std::vector<Array> Program::interpret(const std::vector<Array>& given) const {
  driver::check_arguments(arguments(), given);
  std::vector<ir::Tensor> tensors;
  for (const Array& array : given) tensors.push_back(driver::to_ir(array));
  std::vector<Array> values;
  for (const ir::Tensor& result : ir::interpret(*ir_, tensors)) {
    // A result may be one of the program's own constants, which the caller must not reach.
    values.push_back(driver::to_public(driver::snapshot(driver::to_public(result))));
  }
  return values;
}

Builder::Builder() : ir_(std::make_unique<ir::Builder>()) {}
Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;
Builder::~Builder() = default;

Builder::Value Builder::argument(TensorType type, std::string name) {
  return Value{ir_->argument(driver::to_ir(type), std::move(name))};
}

Builder::Value Builder::constant(const Array& value) {
  return Value{ir_->constant(driver::snapshot(value))};
}

Builder::Value Builder::splat(TensorType type, double value) {
  return Value{ir_->splat(ir::Scalar::of_float(type.element, value), std::move(type.shape))};
}

Builder::Value Builder::op(std::string_view name, const std::vector<Value>& operands,
                           const std::vector<Attribute>& attributes) {
  const ir::OpDef* def = ir::find_op(name);
  if (!def || !def->define) fail("there is no op '{}' to build", name);
  ir::Values values;
  for (const Value operand : operands) values.push_back(own_value(*ir_, operand));
  std::vector<ir::Attribute> attrs;
  for (const Attribute& attribute : attributes) attrs.push_back(to_ir_attribute(attribute));
  return Value{ir_->add(*def, std::move(values), std::move(attrs))};
}

Builder::Value Builder::matmul(Value a, Value b) {
  return op("dot", {a, b}, {Shape{0, -1}, Shape{-1, 1}, type(a).element});
}

TensorType Builder::type(Value value) const {
  return driver::to_public(ir_->type(own_value(*ir_, value)));
}

Program Builder::finish(const std::vector<Value>& results) const {
  ir::Values values;
  for (const Value result : results) values.push_back(own_value(*ir_, result));
  return shared(ir_->finish(values));
}

}  // namespace isoform
