#include <gnu/lib-names.h>
#include <llvm-c/LLJIT.h>

#include <cstring>
#include <utility>

#include "codegen/llvm/compile.h"
#include "codegen/llvm/machine.h"
#include "runtime/abi.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"
#include "support/error.h"
#include "support/stopwatch.h"

namespace isoform::codegen {
namespace {

constexpr runtime::Host kThisProcess{.parallel_for = runtime::parallel_for,
                                     .kernel_done = [](void*, int64_t) {}};

void check_loading(LLVMErrorRef error) {
  if (error == nullptr) return;
  const std::unique_ptr<char, void (*)(char*)> message(LLVMGetErrorMessage(error),
                                                       LLVMDisposeErrorMessage);
  fail("cannot load the compiled code: {}", message.get());
}

using Jit = std::unique_ptr<LLVMOrcOpaqueLLJIT, void (*)(LLVMOrcLLJITRef)>;

Jit link_object(const std::string& object) {
  initialize_llvm();
  LLVMOrcLLJITRef created = nullptr;
  check_loading(LLVMOrcCreateLLJIT(&created, nullptr));
  Jit jit(created, [](LLVMOrcLLJITRef done) { LLVMConsumeError(LLVMOrcDisposeLLJIT(done)); });
  LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(created);
  // Named, because a Python extension's libraries are not in the process's global scope.
  LLVMOrcDefinitionGeneratorRef libm = nullptr;
  check_loading(
      LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(&libm, LIBM_SO, 0, nullptr, nullptr));
  LLVMOrcJITDylibAddGenerator(library, libm);
  check_loading(LLVMOrcLLJITAddObjectFile(
      created, library,
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel")));
  return jit;
}

/// The tensor itself, unless it came from a file or pickle that did not keep it aligned.
ir::Tensor aligned(const ir::Tensor& constants) {
  if (reinterpret_cast<uintptr_t>(constants.data()) % runtime::kAlignment == 0) return constants;
  const std::shared_ptr<std::byte> copy = runtime::allocate(constants.type().bytes());
  std::memcpy(copy.get(), constants.data(), constants.type().bytes());
  return {constants.type(), copy.get(), copy};
}

}  // namespace

struct Executable::Loaded {
  explicit Loaded(const Compiled& compiled)
      : jit(link_object(compiled.code)),
        constants(aligned(compiled.constants)),
        workspaces(compiled.workspace_bytes),
        kernel_count(compiled.kernels.size()) {
    LLVMOrcExecutorAddress address = 0;
    check_loading(LLVMOrcLLJITLookup(jit.get(), &address, compiled.entry.c_str()));
    entry = reinterpret_cast<runtime::Entry>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void call(const void* const* arguments, void* const* results, const runtime::Host& host) {
    runtime::Memory workspace = workspaces.take();
    entry(arguments, results, constants.data(), workspace.get(), &host);
    workspaces.give_back(std::move(workspace));
  }

  Jit jit;
  ir::Tensor constants;
  runtime::WorkspacePool workspaces;
  size_t kernel_count;
  runtime::Entry entry = nullptr;
};

Executable::Executable(const Compiled& compiled) {
  require_runnable(compiled.target, compiled.code);
  loaded_ = std::make_shared<Loaded>(compiled);
}

void Executable::run(const void* const* arguments, void* const* results) const {
  loaded_->call(arguments, results, kThisProcess);
}

void Executable::run(const void* const* arguments, void* const* results, void* workspace) const {
  loaded_->entry(arguments, results, loaded_->constants.data(), workspace, &kThisProcess);
}

std::vector<double> Executable::profile(const void* const* arguments, void* const* results) const {
  struct Laps {
    std::vector<double> seconds;
    Stopwatch watch;
    double last = 0;
  } laps{std::vector<double>(loaded_->kernel_count)};
  const auto kernel_done = [](void* user, int64_t kernel) {
    auto& [seconds, watch, last] = *static_cast<Laps*>(user);
    const double now = watch.seconds();
    seconds[kernel] += now - std::exchange(last, now);
  };
  loaded_->call(arguments, results, {runtime::parallel_for, &laps, kernel_done});
  return laps.seconds;
}

}  // namespace isoform::codegen
