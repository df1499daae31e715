#pragma once

// Numbers and dense arrays, from text and to text.

#include <string>
#include <string_view>

#include "formats/mlir/syntax/lexer.h"
#include "ir/tensor.h"

namespace isoform::formats::mlir {

int64_t parse_integer(std::string_view text);
/// A number, `true` or `false`. For a float type, a hexadecimal number gives the bits.
ir::Scalar parse_scalar(std::string_view text, ElementType type);

/// The elements of `dense<...>`, with the lexer on the first of them. One value that stands for all
/// is returned with rank 0, so that a large splat takes no memory.
/// A complex type gives pairs, as in ir/complex.h.
ir::Tensor parse_dense(Lexer lexer, const ir::Type& type);
/// The elements in a resource's string, which starts with four bytes of alignment.
ir::Tensor parse_blob(std::string_view quoted, const ir::Type& type);

/// Reads back to the same bits, here and in MLIR.
std::string print_scalar(ir::Scalar value);
/// Appends `dense<...>`.
void print_dense(const ir::Tensor& value, std::string& out);

}  // namespace isoform::formats::mlir
