#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace isoform {

/// The bytes of a file; an Error names the path and the cause.
std::string read_file(const std::filesystem::path& path);

/// Has `produce` write a temporary file beside `path`, then renames it. An old file passes on its
/// permissions. On failure it is kept, and nothing is left behind.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& temporary)>& produce);

/// Writes all of `bytes` or nothing.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace isoform
