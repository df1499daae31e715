#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace isoform {

inline constexpr const char* kStandardInput = "/proc/self/fd/0";
inline constexpr const char* kStandardOutput = "/proc/self/fd/1";

/// An open file, or a negative number. It is closed at the end of its scope.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  int get() const { return number_; }
  /// All of them, or else errno has the cause.
  bool write(std::string_view bytes) const;
  /// Whether what was written has arrived.
  bool close();

 private:
  int number_;
};

/// Where a path leads through symbolic links, whether or not anything is there yet.
struct Destination {
  std::filesystem::path path;
  /// For /dev/stdout and the like. Opened again, such a file would be read or written from its
  /// start.
  std::optional<int> descriptor;
};
Destination follow_links(std::filesystem::path path);

/// Throws an Error that names the path, and the cause that errno holds.
[[noreturn]] void fail_with_errno(std::string_view verb, const std::filesystem::path& path);

/// Appends the rest of one file to another. Returns how many bytes that were, unless it failed.
std::optional<size_t> copy_file(const Descriptor& from, const Descriptor& to);

/// The bytes of a file.
std::string read_file(const std::filesystem::path& path);

}  // namespace isoform
