#pragma once

#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

namespace isoform {

/// Nothing if the variable is unset or empty.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

/// isoform's folder in an XDG base directory, whose default is `below_home`. As that standard asks,
/// a relative path counts as unset.
inline std::optional<std::filesystem::path> own_folder(const char* base, const char* below_home) {
  const std::filesystem::path chosen = environment_variable(base).value_or("");
  const std::filesystem::path home = environment_variable("HOME").value_or("");
  if (chosen.is_absolute()) return chosen / "isoform";
  return home.is_absolute() ? std::optional(home / below_home / "isoform") : std::nullopt;
}

}  // namespace isoform
