#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace isoform {

/// Nothing if the variable is unset or empty.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace isoform
