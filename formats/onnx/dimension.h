#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace isoform::formats {

struct OnnxDimension {
  std::optional<int64_t> size;  ///< Nothing if it is left to the caller.
  std::string symbol;           ///< "batch". May be empty even without a size.
};

}  // namespace isoform::formats
