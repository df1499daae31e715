#pragma once

#include <vector>

#include "codegen/llvm/compile.h"
#include "extract/tensor/pricing.h"

namespace isoform::driver {

/// A program compiled for this machine, with made-up arguments, ready to be timed.
class TimedProgram {
 public:
  TimedProgram(const ir::Program& program, const extract::Pricing& pricing, bool profile = false);

  const std::vector<codegen::KernelInfo>& kernels() const { return kernels_; }

  void call() const { executable_.run(arguments_.data(), results_.data()); }

  /// The least time of a call, among those made in about `budget` seconds. Other work on the
  /// machine only ever adds time.
  double seconds(double budget) const;
  /// Likewise for each kernel of a program that was compiled with `profile`.
  std::vector<double> kernel_seconds(double budget) const;

 private:
  TimedProgram(const ir::Program& program, const codegen::Compiled& compiled);

  codegen::Executable executable_;
  codegen::Executable::Clock now_;
  std::vector<codegen::KernelInfo> kernels_;
  std::vector<ir::Tensor> arrays_;
  std::vector<const void*> arguments_;
  std::vector<void*> results_;
};

}  // namespace isoform::driver
