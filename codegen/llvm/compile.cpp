#include "codegen/llvm/compile.h"

#include <cstring>

#include "codegen/llvm/c_interface.h"
#include "codegen/llvm/entry.h"
#include "codegen/llvm/machine.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/plan.h"
#include "ir/assertions.h"
#include "runtime/abi.h"
#include "runtime/workspace.h"
#include "support/task.h"

namespace isoform::codegen {
namespace {

/// Copies in the weights that kernels read as they are, and runs the plan's setup for the rest.
ir::Tensor evaluate_constants(const Plan& plan, Numerics numerics) {
  const std::shared_ptr<std::byte> memory = runtime::allocate(plan.constant_bytes);
  std::memset(memory.get(), 0, plan.constant_bytes);  // The gaps reach files too.
  ir::Tensor constants({ElementType::U8, {plan.constant_bytes}}, memory.get(), memory);

  std::vector<const void*> weights;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.place == Buffer::Place::Constants && buffer.value && buffer.count > 0) {
      std::memcpy(memory.get() + buffer.index, buffer.value->data(), buffer.bytes());
    } else if (buffer.place == Buffer::Place::Weight) {
      weights.resize(std::max<size_t>(weights.size(), buffer.index + 1));
      weights[buffer.index] = buffer.value->data();
    }
  }
  if (plan.setup.steps.empty()) return constants;

  // The plan's tiles were shaped for its target's vectors, which LLVM splits or widens as it must.
  ir::Target host = host_target();
  host.vector_bytes = plan.target.vector_bytes;
  Compiled setup{.target = host,
                 .entry = "setup",
                 .constants = constants,
                 .workspace_bytes = plan.setup.workspace_bytes};
  {
    Module m(setup.target, numerics, plan.orders_zeros);
    emit_entry(m, plan, plan.setup, setup.entry, /*profile=*/false);
    setup.code = translate(m, CodeFormat::Object);
  }
  Executable(setup).run(weights.data(), nullptr);
  return constants;
}

void embed(Module& m, LLVMValueRef entry, const ir::Tensor& constants) {
  constexpr int kConstantsParameter = 2;
  LLVMValueRef bytes =
      LLVMConstStringInContext2(m.context(), reinterpret_cast<const char*>(constants.data()),
                                constants.bytes().size(), /*DontNullTerminate=*/1);
  LLVMValueRef global = LLVMAddGlobal(m.get(), LLVMTypeOf(bytes), "isoform.constants");
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMPrivateLinkage);
  LLVMSetAlignment(global, runtime::kAlignment);
  LLVMReplaceAllUsesWith(LLVMGetParam(entry, kConstantsParameter), global);
}

}  // namespace

Compiled compile(const ir::Program& program, const ir::Target& target,
                 const CompileOptions& options) {
  const Sharing sharing = options.always_shares ? Sharing::Always : Sharing::WhereItPays;
  const Plan plan = make_plan(ir::with_status(program), target, options.numerics, sharing);
  Compiled compiled{.target = target,
                    .entry = options.entry,
                    .constants = evaluate_constants(plan, options.numerics),
                    .workspace_bytes = plan.call.workspace_bytes};
  const Estimate predicted = estimate(plan, options.rates ? *options.rates : default_rates(target));
  for (size_t k = 0; k < plan.kernels.size(); ++k) {
    compiled.kernels.push_back({plan.kernels[k].name, predicted.kernels[k]});
  }

  Module m(target, options.numerics, plan.orders_zeros);
  LLVMValueRef entry = emit_entry(m, plan, plan.call, options.entry, options.profile);
  if (options.embed_constants) embed(m, entry, compiled.constants);
  if (!options.description.empty()) {
    add_c_interface(m, entry, options.entry, compiled.workspace_bytes,
                    program.visible_result_count(), options.description);
  }
  stop_if_interrupted();
  compiled.code = translate(m, options.format);
  return compiled;
}

}  // namespace isoform::codegen
