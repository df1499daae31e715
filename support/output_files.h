#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace isoform {

/// Takes a file's bytes, piece by piece.
using Sink = std::function<void(std::string_view)>;

struct OutputFile {
  std::filesystem::path path;
  std::function<void(const Sink&)> produce;
  /// The most that it allows. The umask, or a file that it replaces, may allow less.
  int permissions = 0666;
};

OutputFile file_of(std::filesystem::path path, std::string bytes, int permissions = 0666);

/// Replaces all of the files or none, and leaves nothing else behind. Links are followed. Devices
/// and pipes are written to in place, once the others are ready.
void write_files(std::span<const OutputFile> files);

}  // namespace isoform
