#pragma once

#include <string>
#include <vector>

#include "codegen/llvm/compile.h"
#include "isoform/isoform.h"
#include "support/output_files.h"

namespace isoform::driver {

struct Standalone {
  std::vector<OutputFile> files;
  std::string report;
};

inline constexpr std::string_view kExtensions = ".so, .o, .s or .ll";
std::optional<codegen::CodeFormat> format_of(const std::filesystem::path& path);

/// What compile_to_file writes, for a caller that has more to write with it.
Standalone compile_standalone(const Program& program, const std::filesystem::path& path,
                              const Options& options, const Machine& machine);

}  // namespace isoform::driver
