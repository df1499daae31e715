#include "driver/cli/files.h"

#include <algorithm>

#include "driver/cli/command.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform::cli {

std::filesystem::path input_path(const std::string& name) {
  return name == "-" ? kStandardInput : name;
}

std::filesystem::path output_path(const std::string& name) {
  return name.empty() || name == "-" ? kStandardOutput : name;
}

Source read_source(const std::string& name) {
  return {name == "-" ? "<stdin>" : name, read_file(input_path(name))};
}

void print(std::string text) { write_outputs({text_output("-", std::move(text))}, {}); }

void write_outputs(std::vector<Output> outputs, const std::vector<std::string>& inputs) {
  show_progress("");
  std::vector<OutputFile> files;
  for (auto& [file, may_replace] : outputs) {
    for (const std::string& input : inputs) {
      std::error_code missing;
      if (std::ranges::count(may_replace, input) == 0 &&
          std::filesystem::is_regular_file(file.path, missing) &&
          std::filesystem::equivalent(file.path, input_path(input), missing)) {
        throw UsageError(
            fmt::format("the output '{}' would replace the input '{}'", file.path.string(), input));
      }
    }
    files.push_back(std::move(file));
  }
  write_files(files);
}

}  // namespace isoform::cli
