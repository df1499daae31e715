#pragma once

// The inputs of a source as it declares them, before their sizes are known.

#include <optional>
#include <string>
#include <vector>

#include "ir/type.h"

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

}  // namespace isoform::formats
