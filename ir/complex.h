#pragma once

// No op knows complex numbers. A complex array is one of real pairs, along a further last axis, and
// only a program's boundary tells that its callers see it otherwise.

#include "ir/program.h"

namespace isoform::ir {

constexpr ElementType complex_of(ElementType part) {
  return part == ElementType::F32 ? ElementType::C64 : ElementType::C128;
}
constexpr ElementType part_of(ElementType t) {
  return t == ElementType::C64 ? ElementType::F32 : t == ElementType::C128 ? ElementType::F64 : t;
}

/// These leave what is real as it is.
Type as_pairs(const Type& type);
Tensor as_pairs(const Tensor& tensor);

/// As callers see them.
Type declared_argument(const Program& program, int k);
Type declared_result(const Program& program, int k);

}  // namespace isoform::ir
