#pragma once

// How generated code is called. Everything here has C's layout.

#include <cstdint>

namespace isoform::runtime {

/// Changes whenever code compiled before could no longer be called.
inline constexpr int kAbiVersion = 1;

/// Of the constants and the workspace. Arguments and results need only their element's alignment.
inline constexpr int64_t kAlignment = 64;

/// One share of a kernel. There are never more shares than the threads that it was compiled for.
using Task = void (*)(void* closure, int64_t share);

/// What the caller lends to a program.
struct Host {
  /// Runs `task` for shares 0 to count - 1, on any threads in any order, and waits for them.
  void (*parallel_for)(void* user, Task task, void* closure, int64_t count) = nullptr;
  void* user = nullptr;
  /// Called after each kernel, only by code that was compiled for profiling.
  void (*kernel_done)(void* user, int64_t kernel) = nullptr;
};

/// A compiled program. Arrays are dense and row-major, and a result overlaps nothing but the
/// argument that is donated to it. The i64s of any open dimensions are one more argument. With a
/// null `host` or `parallel_for`, all work is done on the calling thread.
using Entry = void (*)(const void* const* arguments, void* const* results, const void* constants,
                       void* workspace, const Host* host);

}  // namespace isoform::runtime
