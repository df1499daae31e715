#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/cli/command.h"
#include "driver/cli/files.h"
#include "isoform/isoform.h"

namespace isoform::cli {

/// PROGRAM, and the flags that say how to read and optimize it.
struct ProgramFlags {
  std::string path;
  std::vector<std::string> constants, shapes, donated;

  std::string numerics, extraction, report, cost;
  std::vector<std::string> rules, disabled_rules, why;
  bool no_optimize = false, greedy = false, allow_unproved = false, quiet = false;
  bool assume_in_range = false, require_proved_kernels = false;
  std::optional<int64_t> threads;
  Limits limits;

  /// PROGRAM, --constant, --shape and --donate, followed by a command's own.
  std::vector<Option> reading_options(std::vector<Option> own);
  /// Those, and the flags that say which rules to try, and for how long.
  std::vector<Option> rule_options(std::vector<Option> own);
  /// Those, and the other flags of the optimizer.
  std::vector<Option> all_options(std::vector<Option> own);

  Model model(const std::string& file) const;
  Model model() const { return model(path); }
  Bindings bindings() const;
  Program program() const { return model().bind(bindings()); }
  /// Shows progress if standard error is a terminal.
  Options options() const;

  /// Ends the progress display, and prints the report's summary to standard error.
  void summarize(const std::string& report_json) const;
  /// Writes the outputs, with the report if --report asked for it. `inputs` are the command's own.
  void write(std::vector<Output> outputs, const std::string& report_json,
             std::vector<std::string> inputs = {}) const;
  /// Program text, which may replace PROGRAM if that is text too.
  Output program_output(const std::string& name, std::string text) const;

 private:
  std::vector<std::string> constant_files() const;

  /// Set by model(): the files of an ONNX model, its own included.
  mutable std::vector<std::string> onnx_files_;
};

}  // namespace isoform::cli
