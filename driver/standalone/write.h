#pragma once

#include <string>
#include <vector>

#include "isoform/isoform.h"
#include "support/output_files.h"

namespace isoform::driver {

struct Standalone {
  std::vector<OutputFile> files;
  std::string report;
};

/// What compile_to_file writes, for a caller that has more to write with it.
Standalone compile_standalone(const Program& program, const std::filesystem::path& path,
                              const Options& options, const Machine& machine);

}  // namespace isoform::driver
