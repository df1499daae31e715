#include "runtime/workspace.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <new>

#include "runtime/abi.h"

namespace isoform::runtime {

constexpr int64_t kHugePage = 2 << 20;

void FreeMemory::operator()(std::byte* memory) const {
  mapped_bytes > 0 ? void(munmap(memory, mapped_bytes)) : std::free(memory);
}

Memory allocate_sparse(int64_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(memory), {bytes}};
}

Memory allocate(int64_t bytes) {
  const int64_t alignment = bytes >= kHugePage / 2 ? kHugePage : kAlignment;
  const int64_t size = (std::max<int64_t>(bytes, 1) + alignment - 1) / alignment * alignment;
  Memory memory(static_cast<std::byte*>(std::aligned_alloc(alignment, size)));
  if (!memory) throw std::bad_alloc();
  prefer_huge_pages(memory.get(), size);
  return memory;
}

void prefer_huge_pages(void* first, int64_t bytes) {
  const int64_t head = -reinterpret_cast<uintptr_t>(first) % kHugePage;
  if (const int64_t whole = (bytes - head) / kHugePage * kHugePage; whole > 0)
    madvise(static_cast<std::byte*>(first) + head, whole, MADV_HUGEPAGE);  // Only advice.
}

void clear(std::byte* first, int64_t bytes) {
  const int64_t page = getpagesize();
  const int64_t head = std::min<int64_t>(-reinterpret_cast<uintptr_t>(first) % page, bytes);
  int64_t pages = (bytes - head) / page * page;
  if (pages > 0 && madvise(first + head, pages, MADV_DONTNEED) != 0) pages = 0;  // They are locked.
  std::fill_n(first, head, std::byte{0});
  std::fill(first + head + pages, first + bytes, std::byte{0});
}

void trim_heap_beside(int64_t constant_bytes) {
  constexpr int64_t kWorthTrimming = 32 << 20;
  if (constant_bytes > kWorthTrimming) malloc_trim(0);
}

WorkspacePool::~WorkspacePool() {
  for (auto& slot : idle_) owned(slot.load());
}

bool WorkspacePool::has_idle() const {
  return std::ranges::any_of(idle_, [](const auto& slot) { return slot.load() != nullptr; });
}

Memory WorkspacePool::take() {
  if (bytes_ == 0) return nullptr;
  for (auto& slot : idle_) {
    if (std::byte* workspace = slot.exchange(nullptr)) return owned(workspace);
  }
  return is_sparse_ ? allocate_sparse(bytes_) : allocate(bytes_);
}

void WorkspacePool::give_back(Memory workspace) {
  for (auto& slot : idle_) {
    if (!workspace) return;
    workspace.reset(slot.exchange(workspace.release()));
  }
}

}  // namespace isoform::runtime
