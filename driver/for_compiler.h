#pragma once

// Optimizing for another compiler: MLIR goes in, and MLIR that is no worse comes out.

#include <string>

#include "driver/pipeline.h"
#include "driver/provenance.h"
#include "isoform/program.h"

namespace isoform::driver {

/// The program as it is, in its module if it has one.
std::string printed(const ir::Program& program, const Provenance* provenance, Dialect dialect);

struct ForCompiler {
  Program program;
  Outcome outcome;
};

/// Rewrites each public function for as long as its text gets cheaper. So a function with nothing
/// to gain stays as it was written, and so does the result if it is optimized again.
ForCompiler optimize_for_compiler(const Program& program, const Options& options,
                                  const Extras& extras = {});

}  // namespace isoform::driver
