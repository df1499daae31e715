#pragma once

#include <atomic>
#include <filesystem>
#include <string_view>

namespace isoform {

/// TMPDIR, or else a folder on disk: /tmp is often held in memory.
std::filesystem::path temporary_folder();
/// The descriptor of a new file there that has no name, or -1.
int open_nameless_file();

/// The name of a file or an empty folder, which is removed at the end of the scope if it is there.
class Temporary {
 public:
  static constexpr std::string_view kPrefix = ".isoform-";
  /// A name in `folder` that nobody can guess.
  static std::filesystem::path name_in(const std::filesystem::path& folder);
  /// Removes those of every thread. A signal handler may call it.
  static void remove_all();

  explicit Temporary(std::filesystem::path path);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::atomic<const char*>* listed_at_ = nullptr;
};

}  // namespace isoform
