#include "driver/calibration/timing.h"

#include <algorithm>
#include <ctime>
#include <limits>

#include "ir/assertions.h"
#include "support/stopwatch.h"
#include "verify/accuracy/hard_data.h"

namespace isoform::driver {
namespace {

constexpr int kLeastTrials = 4;
/// Long enough that reading the clock does not count.
constexpr double kLeastTrialSeconds = 100e-6;

template <clockid_t kClock>
double seconds_on() {
  timespec now{};
  clock_gettime(kClock, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// One thread's own clock stands still while it waits for a CPU. Several threads have no such
/// clock.
codegen::Executable::Clock clock_for(const ir::Target& target) {
  return target.threads > 1 ? seconds_on<CLOCK_MONOTONIC> : seconds_on<CLOCK_THREAD_CPUTIME_ID>;
}

}  // namespace

TimedProgram::TimedProgram(const ir::Program& program, const extract::Pricing& pricing,
                           bool profile)
    : TimedProgram(program, codegen::compile(laid_out(program, pricing), pricing.target,
                                             {.numerics = pricing.numerics, .profile = profile})) {}

TimedProgram::TimedProgram(const ir::Program& program, const codegen::Compiled& compiled)
    : executable_(compiled), now_(clock_for(compiled.target)), kernels_(compiled.kernels) {
  for (const ir::Type& type : program.argument_types()) {
    arguments_.push_back(arrays_.emplace_back(verify::random_tensor(type, arrays_.size())).data());
  }
  for (const ir::Type& type : ir::with_status(program).result_types()) {
    results_.push_back(arrays_.emplace_back(type).data());
  }
}

double TimedProgram::seconds(double budget) const {
  double least = std::numeric_limits<double>::infinity();
  int calls = 1;
  const Stopwatch all;
  for (int trial = 0; trial < kLeastTrials || all.seconds() < budget;) {
    const double start = now_();
    for (int k = 0; k < calls; ++k) call();
    const double seconds = now_() - start;
    if (seconds < kLeastTrialSeconds) {
      calls *= 2;
    } else {
      least = std::min(least, seconds / calls);
      ++trial;
    }
  }
  return least;
}

std::vector<double> TimedProgram::kernel_seconds(double budget) const {
  std::vector least(kernels_.size(), std::numeric_limits<double>::infinity());
  const Stopwatch all;
  for (int trial = 0; trial < kLeastTrials || all.seconds() < budget; ++trial) {
    const std::vector<double> seconds =
        executable_.profile(arguments_.data(), results_.data(), now_);
    for (size_t k = 0; k < least.size(); ++k) least[k] = std::min(least[k], seconds[k]);
  }
  return least;
}

}  // namespace isoform::driver
