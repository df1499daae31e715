#include "ir/builder.h"

#include <algorithm>

#include "driver/arrays.h"
#include "isoform/program.h"
#include "support/error.h"

namespace isoform {
namespace {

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

ir::Type real_only(ir::Type type) {
  if (ir::is_complex(type.element))
    fail("a Builder has no complex numbers: give the parts of {} as two tensors", type.str());
  return type;
}

}  // namespace

Builder::Builder() : ir_(std::make_shared<ir::Builder>()) {}
Builder::Builder(Builder&&) noexcept = default;
Builder& Builder::operator=(Builder&&) noexcept = default;
Builder::~Builder() = default;

Builder::Value Builder::argument(TensorType type, std::string name) {
  return Value{ir_->argument(real_only(driver::to_ir(type)), std::move(name))};
}

Builder::Value Builder::constant(const Array& value) {
  real_only(driver::to_ir(value.type()));
  return Value{ir_->constant(driver::snapshot(value))};
}

Builder::Value Builder::splat(TensorType type, double value) {
  return Value{ir_->splat(ir::Scalar::of_float(type.element, value), type.shape)};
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
  return Program(ir::make_body(ir_->finish(values)));
}

}  // namespace isoform
