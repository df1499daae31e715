#pragma once
// How the compiler's work shares a process with its caller. A task runs in the default float mode,
// and stops when asked. It and its libraries hold locks, so a fork in another thread waits for a
// point where it holds none.

#include <functional>

#include "isoform/error.h"
#include "support/float_mode.h"

namespace isoform {

/// Lets forks through, and says whether a task of this thread is to stop. No lock may be held.
bool is_interrupted();
/// Likewise, and ends the task if so.
void stop_if_interrupted();

/// Runs the caller's own code, which may wait for anything, a fork included. No lock may be held.
void run_outside_tasks(const std::function<void()>& work);

class Task {
 public:
  /// Throws Interrupted once `interrupted` holds. Tasks may nest.
  template <class Work>
  static auto run(const std::function<bool()>& interrupted, Work work) {
    try {
      const Task task(interrupted);
      return work();
    } catch (const Stop&) {
      throw Interrupted();
    }
  }
  template <class Work>
  static auto run(Work work) {
    return run({}, work);
  }

  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

 private:
  friend bool is_interrupted();
  friend void stop_if_interrupted();

  /// Not an Error, which code on the way would take for a verdict on its input.
  struct Stop {};

  explicit Task(const std::function<bool()>& interrupted);
  ~Task();

  const std::function<bool()>& interrupted_;
  const Task* outer_;
  DefaultFloatMode float_mode_;
};

}  // namespace isoform
