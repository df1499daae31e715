#include "driver/offload/sequence.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "runtime/abi.h"

namespace isoform::driver {

RegionSequence::RegionSequence(const ir::Program& program, const codegen::Partition& partition,
                               const std::vector<RunFunction>& functions) {
  std::vector<ir::Type> types = program.argument_types();
  size_t most_arrays = 0;
  for (const codegen::Partition::Call& call : partition.calls) {
    types = ir::join(std::move(types), call.body.result_types());
    most_arrays = std::max(most_arrays, call.operands.size() + call.body.results().size());
  }
  reserve(most_arrays * sizeof(void*));  // The workspace starts with one call's pointers.
  std::vector<int> uses_left(types.size());
  for (const codegen::Partition::Call& call : partition.calls) {
    for (const ir::Value v : call.operands) ++uses_left[v];
  }

  std::vector<Home> homes;
  for (int k = 0; k < program.argument_count(); ++k) homes.push_back({Home::Argument, k});
  std::multimap<int64_t, int64_t> vacant;  // Offsets in the workspace, by size.
  for (size_t c = 0; c < partition.calls.size(); ++c) {
    const codegen::Partition::Call& call = partition.calls[c];
    if (call.operands.empty()) {
      homes = ir::join(std::move(homes), run_once(functions[c], call.body));
      continue;
    }
    Step& step = steps_.emplace_back(Step{functions[c], call.operands.size()});
    for (const ir::Value v : call.operands) step.arrays.push_back(homes[v]);
    for (const ir::Type& type : call.body.result_types()) {
      const auto result = std::ranges::find(partition.results, homes.size());
      if (result != partition.results.end()) {
        homes.push_back({Home::Result, result - partition.results.begin()});
      } else if (const auto spare = vacant.extract(type.bytes())) {
        homes.push_back({Home::Workspace, spare.mapped()});
      } else {
        homes.push_back({Home::Workspace, reserve(type.bytes())});
      }
      step.arrays.push_back(homes.back());
    }
    for (const ir::Value v : call.operands) {
      if (--uses_left[v] == 0 && homes[v].place == Home::Workspace) {
        vacant.emplace(types[v].bytes(), homes[v].index);
      }
    }
  }
  for (const ir::Value v : partition.results) results_.emplace_back(homes[v], types[v].bytes());
  workspaces_.emplace(workspace_bytes_);
}

void RegionSequence::run(const void* const* arguments, void* const* results) {
  runtime::Memory workspace = workspaces_->take();
  const auto address = [&](const Home& home) -> void* {
    if (home.place == Home::Argument) return const_cast<void*>(arguments[home.index]);
    if (home.place == Home::Result) return results[home.index];
    if (home.place == Home::Weight) return weights_[home.index].data();
    return workspace.get() + home.index;
  };
  void** const pointers = reinterpret_cast<void**>(workspace.get());
  for (const Step& step : steps_) {
    std::ranges::transform(step.arrays, pointers, address);
    step.function(pointers, pointers + step.argument_count);
  }
  for (size_t k = 0; k < results_.size(); ++k) {
    const auto& [home, bytes] = results_[k];
    if (bytes > 0 && address(home) != results[k]) std::memcpy(results[k], address(home), bytes);
  }
  workspaces_->give_back(std::move(workspace));
}

int64_t RegionSequence::reserve(int64_t bytes) {
  const int64_t lines = (bytes + runtime::kAlignment - 1) / runtime::kAlignment;
  return std::exchange(workspace_bytes_, workspace_bytes_ + lines * runtime::kAlignment);
}

std::vector<RegionSequence::Home> RegionSequence::run_once(const RunFunction& function,
                                                           const ir::Program& body) {
  std::vector<Home> homes;
  std::vector<void*> results;
  for (const ir::Type& type : body.result_types()) {
    homes.push_back({Home::Weight, std::ssize(weights_)});
    results.push_back(weights_.emplace_back(type).data());
  }
  function(nullptr, results.data());
  return homes;
}

}  // namespace isoform::driver
