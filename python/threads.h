#pragma once
// How native work shares the process with Python's threads and signals.

#include <nanobind/nanobind.h>

#include <cxxabi.h>
#include <unistd.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

namespace isoform::python {

namespace nb = nanobind;

/// Python ends a daemon thread that wants the GIL during exit by unwinding its stack, which C++
/// answers with an abort. Such a thread sleeps here instead, as it does from Python 3.14 on.
template <class Action>
void sleeping_if_ended(Action action) {
  try {
    action();
  } catch (abi::__forced_unwind&) {
    for (;;) pause();
  }
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    sleeping_if_ended([&] { PyEval_RestoreThread(state_); });
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// What work in the background has of its caller.
struct Caller {
  std::function<bool()> interrupted;
  std::function<void(std::string_view stage)> progress;
  /// Runs a callback on the caller's thread, which holds the GIL, and waits for it. If that raises,
  /// so does the caller, and the work is Interrupted.
  std::function<void(const std::function<void()>&)> run_on_own_thread;
};

/// Runs `work` on a thread of its own, while this one listens for Ctrl-C and tells `progress` of
/// the latest stage. LLVM and Z3 cannot be stopped at once, so interrupted work is left to end by
/// itself: it must own all that it uses.
void run_in_background(std::function<void(const Caller&)> work, nb::handle progress);

template <class Work>
auto interruptibly(Work work, nb::handle progress = nb::none()) {
  const auto result = std::make_shared<std::optional<decltype(work(Caller()))>>();
  run_in_background([result, work = std::move(work)](
                        const Caller& caller) mutable { result->emplace(work(caller)); },
                    progress);
  return std::move(result->value());
}

/// Makes the process wait for background work to stop, before it destroys what that uses.
void stop_background_work_at_exit();

}  // namespace isoform::python
