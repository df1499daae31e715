#include "driver/calibration/timing.h"

#include <algorithm>
#include <limits>

#include "driver/compare.h"
#include "support/stopwatch.h"

namespace isoform::driver {
namespace {

constexpr int kLeastTrials = 4;
/// Long enough that reading the clock does not count.
constexpr double kLeastTrialSeconds = 20e-6;

}  // namespace

TimedProgram::TimedProgram(const ir::Program& program, const ir::Target& target,
                           const codegen::CompileOptions& options)
    : TimedProgram(program, codegen::compile(program, target, options)) {}

TimedProgram::TimedProgram(const ir::Program& program, const codegen::Compiled& compiled)
    : executable_(compiled), kernels_(compiled.kernels) {
  for (const ir::Type& type : program.argument_types()) {
    arguments_.push_back(arrays_.emplace_back(random_tensor(type, arrays_.size())).data());
  }
  for (const ir::Type& type : program.result_types()) {
    results_.push_back(arrays_.emplace_back(type).data());
  }
}

double TimedProgram::seconds(double budget) const {
  double least = std::numeric_limits<double>::infinity();
  int calls = 1;
  const Stopwatch all;
  for (int trial = 0; trial < kLeastTrials || all.seconds() < budget; ++trial) {
    const Stopwatch batch;
    for (int k = 0; k < calls; ++k) call();
    const double seconds = batch.seconds();
    least = std::min(least, seconds / calls);
    if (seconds < kLeastTrialSeconds) calls *= 2;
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
