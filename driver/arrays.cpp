#include "driver/arrays.h"

#include <algorithm>

#include "support/bytes.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform {

int64_t TensorType::count() const { return ir::product(shape); }
int64_t TensorType::bytes() const { return driver::to_ir(*this).bytes(); }

std::string TensorType::str() const {
  const auto text = [](int64_t size) { return size == -1 ? "?" : std::to_string(size); };
  return fmt::format("{}[{}]", ir::name(element), joined(shape, ", ", text));
}

Array::Array(TensorType type) : Array(driver::to_public(ir::Tensor(driver::to_ir(type)))) {}

Array::Array(TensorType type, void* data, std::shared_ptr<const void> owner)
    : type_(std::move(type)), data_(std::move(owner), data) {
  ir::check_limits(driver::to_ir(type_));
}

void Array::require(ElementType element, int64_t count) const {
  if (element != type_.element || count != type_.count()) {
    fail("an array of {} does not hold {} values of {}", type_.str(), count, ir::name(element));
  }
}

namespace driver {

TensorType to_public(const ir::Type& type) {
  TensorType given{type.element};
  for (const ir::Affine& size : type.extents())
    given.shape.push_back(size.is_open() ? -1 : size.constant());
  return given;
}

ir::Tensor to_ir(const Array& array) { return {to_ir(array.type()), array.data(), array.owner()}; }

Array to_public(const ir::Tensor& tensor) {
  return {to_public(tensor.type()), ir::Tensor(tensor).data(), tensor.shared_bytes().owner()};
}

std::vector<Array> to_public(const std::vector<ir::Tensor>& tensors) {
  std::vector<Array> arrays;
  for (const ir::Tensor& tensor : tensors) arrays.push_back(to_public(tensor));
  return arrays;
}

ir::Tensor snapshot(const Array& array) {
  const ir::Tensor given = to_ir(array);
  return {given.type(), given.shared_bytes().snapshot()};
}

Array as_declared(const ir::Tensor& pairs, ElementType element) {
  const Array array = to_public(pairs);
  if (!ir::is_complex(element)) return array;
  const Shape& shape = array.type().shape;
  return {{element, {shape.begin(), shape.end() - 1}}, array.data(), array.owner()};
}

std::vector<Parameter> arguments_of(const ir::Program& program) {
  std::vector<Parameter> arguments;
  for (int k = 0; k < program.argument_count() - program.boundary().draws_noise; ++k)
    arguments.push_back(
        {program.argument_names()[k], to_public(ir::declared_argument(program, k))});
  return arguments;
}

std::vector<Parameter> results_of(const ir::Program& program) {
  std::vector<Parameter> results;
  for (int k = 0; k < program.visible_result_count(); ++k)
    results.push_back({program.result_names()[k], to_public(ir::declared_result(program, k))});
  return results;
}

}  // namespace driver
}  // namespace isoform
