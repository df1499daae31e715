#include "support/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <optional>

#include "support/temporary.h"

namespace isoform {
namespace {

/// Less than this is not worth keeping out of memory.
constexpr size_t kPieceBytes = 8 << 20;

struct Unmap {
  void operator()(void* start) const { munmap(start, size); }
  size_t size;
};

/// Maps a nameless file that `fill` writes, unless the bytes are few or there is no room for it.
std::optional<Bytes> spilled(size_t size, const std::function<bool(const Descriptor&)>& fill) {
  rlimit most{};
  if (size <= kPieceBytes || getrlimit(RLIMIT_FSIZE, &most) != 0 || size > most.rlim_cur) return {};
  const Descriptor file(open_nameless_file());
  return fill(file) ? std::optional(Bytes::map(file, size)) : std::nullopt;
}

}  // namespace

Bytes::Bytes(std::string bytes) {
  const auto held = std::make_shared<const std::string>(std::move(bytes));
  *this = {*held, held};
}

// A mapping of the file itself would change with it, and fault once it is cut short.
Bytes Bytes::read(const std::filesystem::path& path) {
  std::error_code no_size;  // Pipes have none.
  const size_t size = std::filesystem::file_size(path, no_size);
  const auto fill = [&](const Descriptor& copy) {
    return !follow_links(path).descriptor &&
           copy_file(Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)), copy) == size;
  };
  if (const std::optional<Bytes> mapped = spilled(no_size ? 0 : size, fill)) return *mapped;
  return read_file(path);
}

Bytes Bytes::snapshot() const {
  if (is_mapped()) return *this;
  const auto fill = [&](const Descriptor& copy) { return copy.write(view_); };
  if (const std::optional<Bytes> mapped = spilled(view_.size(), fill)) return *mapped;
  return std::string(view_);
}

Bytes Bytes::map(const Descriptor& file, size_t size) {
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  return {{static_cast<const char*>(start), size}, std::shared_ptr<void>(start, Unmap{size})};
}

bool Bytes::is_mapped() const { return std::get_deleter<Unmap>(owner_) != nullptr; }

void Bytes::page_out() const {
  if (!is_mapped()) return;
  const size_t in_page = reinterpret_cast<uintptr_t>(view_.data()) % getpagesize();
  madvise(const_cast<char*>(view_.data() - in_page), view_.size() + in_page, MADV_DONTNEED);
}

void Bytes::stream(const Sink& sink) const {
  for (size_t done = 0; done < view_.size(); done += kPieceBytes) {
    const Bytes piece = part(view_.substr(done, kPieceBytes));
    sink(piece.view());
    piece.page_out();
  }
}

}  // namespace isoform
