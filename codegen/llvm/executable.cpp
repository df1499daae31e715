#include <gnu/lib-names.h>
#include <llvm-c/LLJIT.h>

#include <algorithm>
#include <utility>

#include "codegen/llvm/compile.h"
#include "codegen/llvm/machine.h"
#include "lapack/lapack.h"
#include "runtime/abi.h"
#include "runtime/thread_pool.h"
#include "runtime/workspace.h"
#include "support/error.h"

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
  LLVMOrcCSymbolMapPair table{LLVMOrcLLJITMangleAndIntern(created, lapack::kTableSymbol),
                              {reinterpret_cast<uintptr_t>(lapack::isoform_lapack),
                               {LLVMJITSymbolGenericFlagsExported, 0}}};
  check_loading(LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(&table, 1)));
  check_loading(LLVMOrcLLJITAddObjectFile(
      created, library,
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel")));
  return jit;
}

}  // namespace

struct Executable::Loaded {
  explicit Loaded(const Compiled& compiled)
      : jit(link_object(compiled.code)),
        constants(compiled.constants),
        workspaces(compiled.workspace_bytes,
                   runtime::is_better_sparse(compiled.workspace_bytes, compiled.is_open)),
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
  Constants constants;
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

runtime::Entry Executable::entry() const { return loaded_->entry; }

std::vector<double> Executable::profile(const void* const* arguments, void* const* results,
                                        Clock now) const {
  struct Laps {
    std::vector<double> seconds;
    Clock now;
    double last, overhead;
  } laps{std::vector<double>(loaded_->kernel_count), now, now(), 1};
  // A thread's own clock takes a system call to read, which is longer than many a kernel.
  for (int trial = 0; trial < 8; ++trial) {
    const double start = std::exchange(laps.last, now());
    laps.overhead = std::min(laps.overhead, laps.last - start);
  }
  const auto kernel_done = [](void* user, int64_t kernel) {
    Laps& all = *static_cast<Laps*>(user);
    const double start = std::exchange(all.last, all.now());
    all.seconds[kernel] += std::max(all.last - start - all.overhead, 1e-9);
  };
  loaded_->call(arguments, results, {runtime::parallel_for, &laps, kernel_done});
  return laps.seconds;
}

}  // namespace isoform::codegen
