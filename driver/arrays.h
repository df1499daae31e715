#pragma once

// Between the public arrays and the IR's tensors, without copying.

#include <span>
#include <vector>

#include "ir/complex.h"
#include "isoform/array.h"

namespace isoform::driver {

inline ir::Type to_ir(const TensorType& type) { return {type.element, type.shape}; }
/// An open size becomes -1.
TensorType to_public(const ir::Type& type);

ir::Tensor to_ir(const Array& array);
Array to_public(const ir::Tensor& tensor);
std::vector<Array> to_public(const std::vector<ir::Tensor>& tensors);
/// A tensor that later changes to the array do not reach. Any boolean byte but 0 becomes 1.
ir::Tensor snapshot(const Array& array);

/// What a program takes or gives as an array of this type. Only a complex one differs.
Array as_declared(const ir::Tensor& pairs, ElementType element);

std::vector<Parameter> arguments_of(const ir::Program& program);
std::vector<Parameter> results_of(const ir::Program& program);

}  // namespace isoform::driver
