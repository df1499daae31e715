#include "support/task.h"

#include <pthread.h>

#include <utility>

namespace isoform {
namespace {

/// Tasks share it, and a fork takes it whole.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = kOpenGate;
thread_local const Task* innermost = nullptr;

void leave_gate() {
  if (innermost != nullptr) pthread_rwlock_unlock(&gate);
}

void enter_gate() {
  if (innermost != nullptr) pthread_rwlock_rdlock(&gate);
}

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] {
      leave_gate();
      pthread_rwlock_wrlock(&gate);
    },
    [] {
      pthread_rwlock_unlock(&gate);
      enter_gate();
    },
    [] {
      gate = kOpenGate;
      enter_gate();
    });

class OutsideTasks {
 public:
  OutsideTasks() {
    leave_gate();
    innermost = nullptr;
  }
  OutsideTasks(const OutsideTasks&) = delete;
  ~OutsideTasks() {
    innermost = tasks_;
    enter_gate();
  }

 private:
  const Task* tasks_ = innermost;
};

}  // namespace

Task::Task(const std::function<bool()>& interrupted)
    : interrupted_(interrupted), outer_(std::exchange(innermost, this)) {
  if (outer_ == nullptr) enter_gate();
}

Task::~Task() {
  if (outer_ == nullptr) leave_gate();
  innermost = outer_;
}

bool is_interrupted() {
  const Task* task = innermost;
  const OutsideTasks outside;
  while (task != nullptr && !(task->interrupted_ && task->interrupted_())) task = task->outer_;
  return task != nullptr;
}

void run_outside_tasks(const std::function<void()>& work) {
  const OutsideTasks outside;
  work();
}

void stop_if_interrupted() {
  if (is_interrupted()) throw Task::Stop();
}

}  // namespace isoform
