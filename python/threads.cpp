#include "python/threads.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <mutex>
#include <string>
#include <thread>

#include "isoform/error.h"
#include "python/text.h"

namespace isoform::python {
namespace {

constexpr std::chrono::milliseconds kListeningInterval{50};

std::atomic<int> running_jobs = 0;
std::atomic<bool> is_exiting = false;

struct Job {
  Job() { ++running_jobs; }
  Job(const Job&) = delete;
  ~Job() { --running_jobs; }

  std::packaged_task<void(const Caller&)> work;
};

/// What both threads see.
class Link {
 public:
  bool should_stop() const { return is_abandoned_ || is_exiting; }

  void set_stage(std::string_view stage) {
    change([&] { stage_ = stage; });
  }
  std::string stage() {
    const std::lock_guard lock(mutex_);
    return stage_;
  }

  void finish() {
    change([&] { is_finished_ = true; });
  }
  void abandon() {
    change([&] { is_abandoned_ = true; });
  }

  void request(const std::function<void()>& callback) {
    change([&] { callback_ = &callback; });
    std::unique_lock lock(mutex_);
    while (callback_ != nullptr && !should_stop()) changed_.wait_for(lock, kListeningInterval);
    if (callback_ != nullptr) throw Interrupted();
  }

  /// Waits a moment, and runs a callback if one is asked for. Says whether the work has finished.
  bool serve() {
    const std::function<void()>* callback = nullptr;
    bool is_finished = false;
    {
      const GilReleased others_may_run;
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, kListeningInterval,
                        [&] { return is_finished_ || callback_ != nullptr; });
      std::tie(callback, is_finished) = std::pair(callback_, is_finished_);
    }
    if (callback != nullptr && !should_stop()) {
      sleeping_if_ended(*callback);
      change([&] { callback_ = nullptr; });
    }
    return is_finished;
  }

 private:
  void change(const std::function<void()>& edit) {
    const std::lock_guard lock(mutex_);
    edit();
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> is_abandoned_ = false;
  bool is_finished_ = false;
  std::string stage_;
  const std::function<void()>* callback_ = nullptr;
};

}  // namespace

void run_in_background(std::function<void(const Caller&)> work, nb::handle progress) {
  const auto link = std::make_shared<Link>();
  auto job = std::make_unique<Job>();
  job->work = std::packaged_task<void(const Caller&)>(std::move(work));
  std::future<void> done = job->work.get_future();
  std::thread([link, job = std::move(job)] {
    job->work({[&] { return link->should_stop(); },
               [&](std::string_view stage) { link->set_stage(stage); },
               [&](const std::function<void()>& callback) { link->request(callback); }});
    link->finish();
    job->work = {};
  }).detach();
  try {
    while (!link->serve()) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!progress.is_none()) sleeping_if_ended([&] { progress(lenient_str(link->stage())); });
    }
  } catch (const std::exception&) {
    link->abandon();
    throw;
  }
  done.get();
}

void stop_background_work_at_exit() {
  pthread_atfork(nullptr, nullptr, [] { running_jobs = 0; });
  // Registered this late, the handler comes before the destructor of every static. A process that
  // Ctrl-C ends runs neither, and so does not wait.
  Py_AtExit([] {
    is_exiting = true;
    std::atexit([] {
      while (running_jobs > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  });
}

}  // namespace isoform::python
