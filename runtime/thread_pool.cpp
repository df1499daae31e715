#include "runtime/thread_pool.h"

#include <pthread.h>
#include <pthreadpool.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>

namespace isoform::runtime {
namespace {

/// A pthreadpool wakes all of its threads for any job, so each count has its own.
struct Pool {
  std::atomic<bool> busy = false;
  pthreadpool_t workers = nullptr;
};

constexpr int64_t kMaxThreads = 256;
std::array<Pool, kMaxThreads + 1> pools;

/// A forked child has none of its parent's threads, so it cannot even destroy their pools.
void forget_pools() {
  for (Pool& pool : pools) {
    pool.workers = nullptr;
    pool.busy = false;
  }
}

[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, forget_pools);

}  // namespace

int available_threads() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

void parallel_for(void* /*user*/, Task task, void* closure, int64_t count) {
  const int64_t threads = std::min(count, kMaxThreads);
  if (threads <= 1 || pools[threads].busy.exchange(true, std::memory_order_acquire)) {
    for (int64_t share = 0; share < count; ++share) task(closure, share);
    return;
  }
  Pool& pool = pools[threads];
  if (pool.workers == nullptr) pool.workers = pthreadpool_create(threads);
  pthreadpool_parallelize_1d(
      pool.workers, [&](size_t share) { task(closure, static_cast<int64_t>(share)); }, count);
  pool.busy.store(false, std::memory_order_release);
}

}  // namespace isoform::runtime
