#include "runtime/workspace.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "runtime/abi.h"

namespace isoform::runtime {

Memory allocate(int64_t bytes) {
  constexpr int64_t kHugePage = 2 << 20;
  const int64_t alignment = bytes >= kHugePage / 2 ? kHugePage : kAlignment;
  const int64_t size = (std::max<int64_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  Memory memory(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (!memory) throw std::bad_alloc();
  if (alignment == kHugePage) madvise(memory.get(), size, MADV_HUGEPAGE);  // Only advice.
  return memory;
}

void clear(std::byte* first, int64_t bytes) {
  const int64_t page = getpagesize();
  const int64_t head = std::min<int64_t>(-reinterpret_cast<uintptr_t>(first) % page, bytes);
  int64_t pages = (bytes - head) / page * page;
  if (pages > 0 && madvise(first + head, pages, MADV_DONTNEED) != 0) pages = 0;  // They are locked.
  std::fill_n(first, head, std::byte{0});
  std::fill(first + head + pages, first + bytes, std::byte{0});
}

WorkspacePool::~WorkspacePool() {
  for (auto& slot : idle_) std::free(slot.load());
}

Memory WorkspacePool::take() {
  if (bytes_ == 0) return nullptr;
  for (auto& slot : idle_) {
    if (std::byte* workspace = slot.exchange(nullptr)) return Memory(workspace);
  }
  return allocate(bytes_);
}

void WorkspacePool::give_back(Memory workspace) {
  for (auto& slot : idle_) {
    if (!workspace) return;
    workspace.reset(slot.exchange(workspace.release()));
  }
}

}  // namespace isoform::runtime
