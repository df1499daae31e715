// A pool of our own, because the libraries each lack something. pthreadpool waits for every worker
// to check in, which on a busy machine was six times slower than one thread, and oneTBB has no
// workers in a forked child.

#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>

#include "support/float_mode.h"
#include "support/signals.h"

namespace isoform::runtime {
namespace {

/// Longer than the gap between two kernels, so that a worker sleeps only between calls.
constexpr std::chrono::microseconds kSpinTime{300};

/// A thread and its mailbox. It is always offered the same share, whose data its cache may hold.
class alignas(kAlignment) Worker {
 public:
  void offer(Task task, void* closure, int64_t share) {
    if (!is_started_) start();
    task_ = task;
    closure_ = closure;
    share_ = share;
    announce(kOffered);
  }

  /// Does the offered share here, unless the worker has come to it.
  void take_back() {
    if (claim(kIdle)) task_(closure_, share_);
  }

  void finish() { await(kIdle); }

  /// For a forked child, which has none of its parent's threads.
  void forget() {
    is_started_ = false;
    state_ = kIdle;
  }

 private:
  enum State : int { kIdle, kOffered, kRunning };

  /// If there can be no thread, every offer is simply taken back.
  void start() {
    const SignalsBlocked signals_go_to_the_caller;
    pthread_t thread{};
    is_started_ = pthread_create(&thread, nullptr, serve, this) == 0;
    if (is_started_) pthread_detach(thread);
  }

  static void* serve(void* self) {
    const DefaultFloatMode float_mode;
    for (auto& worker = *static_cast<Worker*>(self);;) {
      worker.await(kOffered);
      if (!worker.claim(kRunning)) continue;
      worker.task_(worker.closure_, worker.share_);
      worker.announce(kIdle);
    }
  }

  bool claim(State next) {
    int offered = kOffered;
    return state_.compare_exchange_strong(offered, next);
  }

  void announce(State state) {
    state_ = state;
    state_.notify_all();
  }

  void await(State wanted) {
    using Clock = std::chrono::steady_clock;
    auto deadline = Clock::now() + kSpinTime;
    for (int seen = state_; seen != wanted; seen = state_) {
      if (Clock::now() < deadline) {
        sched_yield();
      } else {
        state_.wait(seen);
        deadline = Clock::now() + kSpinTime;
      }
    }
  }

  std::atomic<int> state_ = kIdle;
  bool is_started_ = false;
  Task task_ = nullptr;
  void* closure_ = nullptr;
  int64_t share_ = 0;
};

std::array<Worker, 255> workers;
std::atomic<bool> workers_are_busy = false;

void forget_workers() {
  for (Worker& worker : workers) worker.forget();
  workers_are_busy = false;
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, forget_workers);

}  // namespace

void parallel_for(void* /*user*/, Task task, void* closure, int64_t count) {
  const bool has_workers = count > 1 && !workers_are_busy.exchange(true);
  const int64_t offered = has_workers ? std::min<int64_t>(count - 1, workers.size()) : 0;
  for (int64_t k = 0; k < offered; ++k) workers[k].offer(task, closure, k);
  for (int64_t share = offered; share < count; ++share) task(closure, share);
  for (int64_t k = 0; k < offered; ++k) workers[k].take_back();
  for (int64_t k = 0; k < offered; ++k) workers[k].finish();
  if (has_workers) workers_are_busy = false;
}

}  // namespace isoform::runtime
