#pragma once
// Tells how accurate a kernel was on some arguments, and which step is to blame if it was not.

#include <optional>
#include <span>
#include <string>

#include "ir/program.h"
#include "isoform/options.h"

namespace isoform::driver {

struct AccuracyCheck {
  /// Against the program in f64, as shares of the largest magnitude. Each is that of the worst
  /// result. The written program is the one that is compiled with no rule.
  double compiled_error = 0, written_error = 0;
  /// If rewriting lost accuracy: where, and by which step.
  std::optional<std::string> loss;
};

/// `results` are those of the kernel that `options` make of `program`.
AccuracyCheck check_accuracy(const ir::Program& program, const Options& options,
                             std::span<const ir::Tensor> arguments,
                             std::span<const ir::Tensor> results);

}  // namespace isoform::driver
