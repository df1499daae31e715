#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "codegen/plan/regions.h"
#include "driver/kernel.h"

namespace isoform::driver {

/// The calls of a partition, and where each of its values lives while they run.
class RegionSequence {
 public:
  /// There is a function for each call of the partition.
  RegionSequence(const ir::Program& program, const codegen::Partition& partition,
                 const std::vector<RunFunction>& functions);

  int64_t workspace_bytes() const { return workspace_bytes_; }
  void run(const void* const* arguments, void* const* results);

 private:
  struct Home {
    enum { Argument, Result, Weight, Workspace } place;
    int64_t index;  ///< A position, or an offset in the workspace.
  };

  struct Step {
    RunFunction function;
    size_t argument_count;
    std::vector<Home> arrays;  ///< The arguments, then the results.
  };

  int64_t reserve(int64_t bytes);
  /// A region without arguments gives the same results on every call.
  std::vector<Home> run_once(const RunFunction& function, const ir::Program& body);

  std::vector<Step> steps_;
  std::vector<std::pair<Home, int64_t>> results_;  ///< With their sizes in bytes.
  std::vector<ir::Tensor> weights_;
  int64_t workspace_bytes_ = 0;
  std::optional<runtime::WorkspacePool> workspaces_;
};

}  // namespace isoform::driver
