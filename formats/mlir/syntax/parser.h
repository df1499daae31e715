#pragma once

#include <functional>

#include "formats/mlir/syntax/tree.h"

namespace isoform::formats::mlir {

/// Parses a whole file. An op whose syntax is its own can derail the parser, so before a syntax
/// error is reported, `check_op` sees each op name met so far and may throw a better one.
File parse_file(const Source& source, const std::function<void(const Token& name)>& check_op);

}  // namespace isoform::formats::mlir
