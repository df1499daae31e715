#include "codegen/llvm/machine.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Support/ErrorHandling.h>

#include <memory>
#include <mutex>

#include "codegen/llvm/features.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

/// Kernels are emitted as vector code, on which LLVM's own pipelines take five times as long as
/// these passes and gain nothing.
constexpr const char* kPasses =
    "always-inline,function(sroa,early-cse,instsimplify,simplifycfg,loop-mssa(licm),early-cse,adce)"
    ",globaldce";

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Owned<LLVMOpaqueTargetMachine> make_machine(const ir::Target& target) {
  initialize_llvm();
  LLVMTargetRef back_end = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(target.triple.c_str(), &back_end, &error) != 0) {
    fail("{}", take_message(error));
  }
  return {LLVMCreateTargetMachine(back_end, target.triple.c_str(), baseline_cpu(target).c_str(),
                                  target.features.c_str(), LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                  LLVMCodeModelSmall),
          LLVMDisposeTargetMachine};
}

/// Writes the target into the module, so that its text compiles alike elsewhere.
void record_target(Module& m, LLVMTargetMachineRef machine) {
  const Owned<LLVMOpaqueTargetData> layout(LLVMCreateTargetDataLayout(machine),
                                           LLVMDisposeTargetData);
  LLVMSetModuleDataLayout(m.get(), layout.get());
  for (auto* f = LLVMGetFirstFunction(m.get()); f != nullptr; f = LLVMGetNextFunction(f)) {
    constexpr std::string_view kCpu = "target-cpu";
    const bool has_own_cpu =
        LLVMGetStringAttributeAtIndex(f, LLVMAttributeFunctionIndex, kCpu.data(), kCpu.size());
    if (LLVMIsDeclaration(f) != 0 || has_own_cpu) continue;
    LLVMAddTargetDependentFunctionAttr(f, "target-cpu", baseline_cpu(m.target()).c_str());
    LLVMAddTargetDependentFunctionAttr(f, "tune-cpu", m.target().cpu.c_str());
    LLVMAddTargetDependentFunctionAttr(f, "target-features", m.target().features.c_str());
    m.add_attribute(f, "nounwind");
  }
}

}  // namespace

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::install_bad_alloc_error_handler([](void*, const char*, bool) { throw std::bad_alloc(); });
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

std::string take_message(char* message) {
  const Owned<char> owned(message, LLVMDisposeMessage);
  return message == nullptr ? "" : message;
}

std::string translate(Module& m, CodeFormat format) {
  char* error = nullptr;
  const bool malformed = LLVMVerifyModule(m.get(), LLVMReturnStatusAction, &error) != 0;
  expect(!malformed, take_message(error));

  const auto machine = make_machine(m.target());
  record_target(m, machine.get());
  const Owned<LLVMOpaquePassBuilderOptions> options(LLVMCreatePassBuilderOptions(),
                                                    LLVMDisposePassBuilderOptions);
  expect(LLVMRunPasses(m.get(), kPasses, machine.get(), options.get()) == nullptr,
         "LLVM refused the list of passes");
  if (format == CodeFormat::LlvmIr) return take_message(LLVMPrintModuleToString(m.get()));

  LLVMMemoryBufferRef buffer = nullptr;
  const LLVMCodeGenFileType type = format == CodeFormat::Object ? LLVMObjectFile : LLVMAssemblyFile;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), m.get(), type, &error, &buffer) != 0) {
    bug(take_message(error));
  }
  const Owned<LLVMOpaqueMemoryBuffer> owned(buffer, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

}  // namespace isoform::codegen
