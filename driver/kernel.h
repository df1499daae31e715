#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codegen/llvm/compile.h"
#include "isoform/isoform.h"
#include "runtime/workspace.h"

namespace isoform {
namespace driver {

/// All that a kernel is made of, as a value that can be stored.
struct KernelImage {
  std::vector<Parameter> arguments, results;
  std::string report;
  codegen::Compiled compiled;
  /// If there are any, the code has one more result: the status of ir::with_status.
  std::vector<ir::Assertion> assertions;
};

using RunFunction = std::function<void(const void* const* arguments, void* const* results)>;

/// Loads the image's code.
Kernel make_kernel(KernelImage image);
/// A kernel whose code is elsewhere, so that it cannot be serialized.
Kernel make_kernel(KernelImage image, RunFunction run);

}  // namespace driver

struct Kernel::State {
  driver::KernelImage image;
  driver::RunFunction run;
  /// One for each result. Arrays that outlive the kernel keep theirs alive.
  std::vector<std::shared_ptr<runtime::WorkspacePool>> result_memory;
};

}  // namespace isoform
