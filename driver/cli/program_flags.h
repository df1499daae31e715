#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/cli/command.h"
#include "isoform/isoform.h"

namespace isoform::cli {

/// PROGRAM, and the flags that say how to read and optimize it.
struct ProgramFlags {
  std::string path;
  std::vector<std::string> constants, shapes;

  std::string numerics = "relaxed", extraction = "fast", report;
  std::vector<std::string> rules, disabled_rules;
  bool no_optimize = false, greedy = false, allow_unproved = false, quiet = false;
  bool assume_in_range = false;
  std::optional<int64_t> threads;
  Limits limits;

  /// PROGRAM, --constant and --shape, followed by a command's own.
  std::vector<Option> reading_options(std::vector<Option> own);
  /// Those, and the flags of the optimizer.
  std::vector<Option> all_options(std::vector<Option> own);

  Model model() const;
  Bindings bindings() const;
  Program program() const { return model().bind(bindings()); }
  /// Polls for Ctrl-C, and shows progress if standard error is a terminal.
  Options options() const;

  /// Ends the progress display, and writes the report if --report asked for it.
  void save_report(const std::string& json) const;
  /// Likewise, and prints its summary to standard error.
  void conclude(const std::string& json) const;
};

}  // namespace isoform::cli
