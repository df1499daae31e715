#pragma once

// The inputs of a source as it declares them, before their sizes are known.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace isoform::formats {

struct DeclaredSize {
  std::optional<int64_t> size;  ///< Nothing if it is left to the caller.
  std::string symbol;           ///< "batch". May be empty even without a size.
};

struct DeclaredInput {
  std::string name;
  ElementType element;
  std::optional<std::vector<DeclaredSize>> dimensions;  ///< Nothing if even the rank is open.

  bool is_open() const;
  /// "f32[batch, 3, ?]".
  std::string type_str() const;
};

/// A source that is read again for each class of sizes.
struct Reading {
  std::string name;
  std::vector<DeclaredInput> inputs;
  std::function<ir::Program(const std::vector<ir::Type>& arguments)> read;
};

}  // namespace isoform::formats
