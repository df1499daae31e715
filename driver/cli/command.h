#pragma once

// How a subcommand declares itself. Only main.cpp sees the parser, which is slow to compile.

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

namespace isoform::cli {

/// Exit status 2. An Error is 1, and a CheckFailed 3.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Option {
  /// "--flag", "-o,--output", or a positional argument's name.
  std::string names;
  /// Where the value goes. A bool makes a flag. Numbers must be positive.
  std::variant<bool*, std::string*, std::vector<std::string>*, std::optional<int64_t>*,
               std::optional<double>*>
      value;
  std::string help;
  std::vector<std::string> choices;
  bool required = false;
};

struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options;
  /// Keeps alive what the options point to.
  std::function<void()> run;
};

Command opt_command();
Command run_command();
Command partition_command();
Command compile_command();
Command explain_command();
Command plan_command();
Command prove_command();
Command equal_command();
Command affine_command();
Command saturate_command();
Command extract_command();
Command bench_command();
Command calibrate_command();

/// Replaces the line of progress on standard error; an empty one erases it.
void show_progress(std::string_view stage);

}  // namespace isoform::cli
