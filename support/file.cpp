#include "support/file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "support/error.h"

namespace isoform {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<FILE, CloseFile>;

[[noreturn]] void fail_with_errno(std::string_view verb, const fs::path& path) {
  fail("cannot {} '{}': {}", verb, path.string(), std::generic_category().message(errno));
}

void write_in_place(const fs::path& path, std::string_view bytes, const fs::path& shown) {
  File file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fclose(file.release()) != 0) {
    fail_with_errno("write", shown);
  }
}

/// Faulting in small pages is most of the time that a large model takes to read.
void reserve_huge_pages(std::string& bytes, size_t size) {
  constexpr size_t kHugePage = 2 << 20;
  bytes.reserve(size);
  void* start = bytes.data();
  if (std::align(kHugePage, kHugePage, start, size)) madvise(start, size, MADV_HUGEPAGE);
}

}  // namespace

std::string read_file(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_with_errno("read", path);
  std::string bytes;
  std::error_code no_size;  // Pipes have none.
  if (const auto size = fs::file_size(path, no_size); !no_size) reserve_huge_pages(bytes, size);
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get())) {
    bytes.append(block, count);
  }
  if (std::ferror(file.get())) fail_with_errno("read", path);
  return bytes;
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& produce) {
  std::error_code error;
  // Renaming over /dev/stdout or a pipe would replace it rather than write to it.
  if (fs::is_other(fs::status(path, error))) return produce(path);

  static std::atomic<unsigned> serial;
  const fs::path target = fs::is_symlink(path, error) ? fs::weakly_canonical(path, error) : path;
  const fs::path temporary = fmt::format("{}.{}-{}.tmp", target.string(), getpid(), serial++);
  try {
    produce(temporary);
    if (const fs::file_status old = fs::status(target, error); fs::is_regular_file(old)) {
      fs::permissions(temporary, old.permissions(), error);
    }
    fs::rename(temporary, target, error);
    if (error) fail("cannot write '{}': {}", path.string(), error.message());
  } catch (...) {
    fs::remove(temporary, error);
    throw;
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  replace_file(path, [&](const fs::path& temporary) { write_in_place(temporary, bytes, path); });
}

}  // namespace isoform
