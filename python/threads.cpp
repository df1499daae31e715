#include "python/threads.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <future>
#include <mutex>
#include <string>
#include <thread>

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
  std::atomic<bool> is_abandoned = false;

  void set_stage(std::string_view stage) {
    const std::lock_guard lock(mutex_);
    stage_ = stage;
  }
  std::string stage() {
    const std::lock_guard lock(mutex_);
    return stage_;
  }

 private:
  std::mutex mutex_;
  std::string stage_;
};

bool is_ready_soon(const std::future<void>& done) {
  const GilReleased others_may_run;
  return done.wait_for(kListeningInterval) == std::future_status::ready;
}

}  // namespace

void run_in_background(std::function<void(const Caller&)> work, nb::handle progress) {
  const auto link = std::make_shared<Link>();
  auto job = std::make_unique<Job>();
  job->work = std::packaged_task<void(const Caller&)>(std::move(work));
  std::future<void> done = job->work.get_future();
  std::thread([link, job = std::move(job)] {
    job->work({[&] { return link->is_abandoned || is_exiting; },
               [&](std::string_view stage) { link->set_stage(stage); }});
    job->work = {};
  }).detach();
  try {
    while (!is_ready_soon(done)) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (!progress.is_none()) sleeping_if_ended([&] { progress(lenient_str(link->stage())); });
    }
  } catch (const nb::python_error&) {
    link->is_abandoned = true;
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
