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

/// It stands still while the thread waits for a CPU.
double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

}  // namespace

TimedProgram::TimedProgram(const ir::Program& program, const ir::Target& target,
                           const codegen::CompileOptions& options)
    : TimedProgram(program, codegen::compile(program, target, options)) {}

TimedProgram::TimedProgram(const ir::Program& program, const codegen::Compiled& compiled)
    : executable_(compiled), is_threaded_(compiled.target.threads > 1), kernels_(compiled.kernels) {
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
  const auto now = [&] { return is_threaded_ ? all.seconds() : thread_seconds(); };
  for (int trial = 0; trial < kLeastTrials || all.seconds() < budget;) {
    const double start = now();
    for (int k = 0; k < calls; ++k) call();
    const double seconds = now() - start;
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
    const std::vector<double> seconds = executable_.profile(arguments_.data(), results_.data());
    for (size_t k = 0; k < least.size(); ++k) least[k] = std::min(least[k], seconds[k]);
  }
  return least;
}

}  // namespace isoform::driver
