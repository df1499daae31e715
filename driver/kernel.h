#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "driver/image.h"
#include "driver/noise.h"
#include "isoform/isoform.h"
#include "runtime/workspace.h"

namespace isoform {
namespace driver {

/// Any noise, and then any dimensions, are one more argument each.
using RunFunction = std::function<void(const void* const* arguments, void* const* results)>;

/// Loads the image's code.
Kernel make_kernel(KernelImage image);
/// A kernel whose code is elsewhere, so that it cannot be serialized.
Kernel make_kernel(KernelImage image, RunFunction run);

}  // namespace driver

struct Kernel::State {
  driver::KernelImage image;
  driver::RunFunction run;
  /// For each result of a fixed size, and each that grows in a room. Arrays that outlive the kernel
  /// keep theirs alive.
  std::vector<std::shared_ptr<runtime::WorkspacePool>> result_memory;
  /// For the other results: pool k has blocks of 2^k bytes.
  std::vector<std::shared_ptr<runtime::WorkspacePool>> memory_by_size;
  std::vector<Dimension> dimensions;
  std::vector<int> overwritten;
};

}  // namespace isoform
