#include "support/file.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <utility>

#include "support/error.h"

namespace isoform {
namespace {

namespace fs = std::filesystem;

std::optional<int> descriptor_named(const fs::path& path) {
  const std::string name = path.filename();
  int number = 0;
  std::error_code ignored;
  const bool is_one = std::from_chars(name.data(), name.data() + name.size(), number).ptr ==
                          name.data() + name.size() &&
                      !name.empty() &&
                      fs::weakly_canonical(path.parent_path(), ignored) ==
                          fs::weakly_canonical("/proc/self/fd", ignored);
  return is_one ? std::optional(number) : std::nullopt;
}

}  // namespace

bool Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(number_, bytes.data(), bytes.size()));
    if (count < 0) return false;
    bytes.remove_prefix(count);
  }
  return true;
}

bool Descriptor::close() { return number_ < 0 || ::close(std::exchange(number_, -1)) == 0; }

Destination follow_links(fs::path path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  for (int links = 0; links <= kMostLinks; ++links) {
    if (const std::optional<int> descriptor = descriptor_named(path)) return {path, descriptor};
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) return {path};
    path = path.parent_path() / next;
  }
  errno = ELOOP;
  fail_with_errno("follow", path);
}

void fail_with_errno(std::string_view verb, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  if (path == kStandardOutput) fail("cannot {} to standard output: {}", verb, cause);
  if (path == kStandardInput) fail("cannot {} standard input: {}", verb, cause);
  fail("cannot {} '{}': {}", verb, path.string(), cause);
}

std::optional<size_t> copy_file(const Descriptor& from, const Descriptor& to) {
  size_t total = 0;
  while (const ssize_t count =
             TEMP_FAILURE_RETRY(sendfile(to.get(), from.get(), nullptr, 1 << 30))) {
    if (count < 0) return std::nullopt;
    total += count;
  }
  return total;
}

std::string read_file(const fs::path& path) {
  const std::optional<int> own = follow_links(path).descriptor;
  const Descriptor file(own ? dup(*own) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (file.get() < 0) fail_with_errno("read", path);
  std::string bytes;
  std::error_code no_size;  // Pipes have none.
  if (const auto size = fs::file_size(path, no_size); !no_size) bytes.reserve(size);
  char block[1 << 16];
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block, sizeof block))) {
    if (count < 0) fail_with_errno("read", path);
    bytes.append(block, count);
  }
  return bytes;
}

}  // namespace isoform
