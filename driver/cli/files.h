#pragma once
// The files of a command. "-" is standard input or output, and so is an output that was not named.

#include <filesystem>
#include <string>
#include <vector>

#include "support/output_files.h"
#include "support/source.h"

namespace isoform::cli {

std::filesystem::path input_path(const std::string& name);
std::filesystem::path output_path(const std::string& name);

Source read_source(const std::string& name);

void print(std::string text);

struct Output {
  OutputFile file;
  /// The inputs that are of its own kind, which the user may well mean to replace.
  std::vector<std::string> may_replace;
};

inline Output text_output(const std::string& name, std::string text) {
  return {file_of(output_path(name), std::move(text))};
}

/// Writes all the outputs or none. Refuses one that would replace an input of another kind.
void write_outputs(std::vector<Output> outputs, const std::vector<std::string>& inputs);

}  // namespace isoform::cli
