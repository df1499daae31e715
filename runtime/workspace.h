#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace isoform::runtime {

struct FreeMemory {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<std::byte, FreeMemory>;

/// Uninitialized and aligned to kAlignment; on huge pages if it is large. Throws std::bad_alloc.
Memory allocate(int64_t bytes);

/// Makes part of such memory zero, and gives its whole pages back to the system.
void clear(std::byte* first, int64_t bytes);

/// Keeps workspaces between calls, so that only a call that overlaps more calls than any before it
/// allocates. Takes no lock, so that a fork may happen at any time.
class WorkspacePool {
 public:
  explicit WorkspacePool(int64_t bytes) : bytes_(bytes) {}
  WorkspacePool(const WorkspacePool&) = delete;
  WorkspacePool& operator=(const WorkspacePool&) = delete;
  ~WorkspacePool();

  Memory take();
  void give_back(Memory workspace);

 private:
  int64_t bytes_;
  std::array<std::atomic<std::byte*>, 64> idle_{};
};

}  // namespace isoform::runtime
