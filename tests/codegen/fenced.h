#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <list>

#include "codegen/llvm/compile.h"
#include "codegen/plan/plan.h"
#include "codegen/plan/planner.h"
#include "runtime/thread_pool.h"
#include "support/error.h"
#include "verify/plan/check.h"

namespace isoform::codegen {

/// An array with a page that cannot be touched just before it, or just after it. The second puts
/// it at any alignment that its size allows.
class FencedArray {
 public:
  FencedArray(int64_t bytes, bool fence_after)
      : page_(sysconf(_SC_PAGESIZE)), size_((bytes / page_ + 3) * page_) {
    map_ = static_cast<std::byte*>(
        mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    allow(PROT_READ | PROT_WRITE);
    data_ = fence_after ? map_ + size_ - page_ - bytes : map_ + page_;
    std::memset(data_, 0x5A, bytes);
  }
  FencedArray(const FencedArray&) = delete;
  ~FencedArray() { munmap(map_, size_); }

  std::byte* data() const { return data_; }
  void allow(int access) { mprotect(map_ + page_, size_ - 2 * page_, access); }

 private:
  int64_t page_, size_;
  std::byte *map_, *data_;
};

/// Compiles and runs a plan with all of its memory fenced. The arguments and constants are
/// read-only, so that a kernel which changes one faults.
inline std::vector<ir::Tensor> run_fenced(const Plan& plan, const ir::Program& program,
                                          const std::vector<ir::Tensor>& arguments,
                                          Numerics numerics, bool fence_after) {
  std::list<FencedArray> memory;
  const auto read_only_copy = [&](const ir::Tensor& tensor) {
    FencedArray& array = memory.emplace_back(tensor.type().bytes(), fence_after);
    std::ranges::copy(tensor.bytes(), array.data());
    array.allow(PROT_READ);
    return array.data();
  };
  std::vector<void*> addresses;
  for (const ir::Tensor& argument : arguments) addresses.push_back(read_only_copy(argument));
  for (const ir::Type& type : program.result_types()) {
    addresses.push_back(memory.emplace_back(type.bytes(), fence_after).data());
  }
  void* const* outputs = addresses.data() + arguments.size();

  // The constants and the workspace are whole cache lines, so they are aligned at either fence.
  const Compiled compiled = compile(plan, program.results().size(), {.numerics = numerics});
  std::string constants;
  compiled.constants.write([&](std::string_view piece) { constants += piece; });
  const ir::Tensor held({ElementType::U8, {std::ssize(constants)}}, constants);
  void* workspace = memory.emplace_back(compiled.workspace_bytes, fence_after).data();
  const runtime::Host host{.parallel_for = runtime::parallel_for};
  Executable(compiled).entry()(addresses.data(), outputs, read_only_copy(held), workspace, &host);

  std::vector<ir::Tensor> results;
  for (const ir::Type& type : program.result_types()) {
    std::memcpy(results.emplace_back(type).data(), *outputs++, type.bytes());
  }
  return results;
}

/// Proves the plan first. Every kernel that can be divided among the target's threads is, however
/// small.
inline std::vector<ir::Tensor> run_fenced(const ir::Program& program,
                                          const std::vector<ir::Tensor>& arguments,
                                          const ir::Target& target, Numerics numerics,
                                          bool fence_after) {
  const Plan plan = make_plan(program, target, numerics, Purpose::TestSharing);
  const verify::PlanProof proof = verify::check_plan(plan, program, numerics);
  if (proof.verdict != ir::Verdict::Proved) fail("{}\nnot proved: {}", program.str(), proof.reason);
  return run_fenced(plan, program, arguments, numerics, fence_after);
}

}  // namespace isoform::codegen
