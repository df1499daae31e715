#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace isoform::runtime {

struct FreeMemory {
  int64_t mapped_bytes = 0;  ///< Of sparse memory.
  void operator()(std::byte* memory) const;
};
using Memory = std::unique_ptr<std::byte, FreeMemory>;

/// Uninitialized and aligned to kAlignment; on huge pages if it is large. Throws std::bad_alloc.
Memory allocate(int64_t bytes);

/// Likewise, for an array of which little may ever be touched. Only those pages count.
Memory allocate_sparse(int64_t bytes);

/// Makes the first touch of a large array several times cheaper.
void prefer_huge_pages(void* first, int64_t bytes);

/// Makes part of sparse memory zero, and gives its whole pages back to the system.
void clear(std::byte* first, int64_t bytes);

/// Gives what a compile has freed back to the system, if it has so many bytes of constants.
void trim_heap_beside(int64_t constant_bytes);

/// Whether a workspace is better sparse. One that is laid out for the bounds of open sizes may be
/// far larger than what any call uses.
constexpr bool is_better_sparse(int64_t bytes, bool is_open) {
  return is_open && bytes > 128 << 20;
}

/// Keeps workspaces between calls, so that only a call that overlaps more calls than any before it
/// allocates. Takes no lock, so that a fork may happen at any time.
class WorkspacePool {
 public:
  explicit WorkspacePool(int64_t bytes, bool is_sparse = false)
      : bytes_(bytes), is_sparse_(is_sparse) {}
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  ~WorkspacePool();

  bool has_idle() const;
  Memory take();
  void give_back(Memory workspace);

 private:
  Memory owned(std::byte* memory) const { return {memory, {is_sparse_ ? bytes_ : 0}}; }

  int64_t bytes_;
  bool is_sparse_;
  std::array<std::atomic<std::byte*>, 64> idle_{};
};

}  // namespace isoform::runtime
