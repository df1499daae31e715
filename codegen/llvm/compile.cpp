#include "codegen/llvm/compile.h"

#include "codegen/llvm/c_interface.h"
#include "codegen/llvm/embedding.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/ports.h"
#include "codegen/llvm/setup.h"
#include "codegen/plan/estimate.h"
#include "codegen/plan/plan.h"
#include "codegen/plan/planner.h"
#include "ir/donations.h"
#include "support/task.h"

namespace isoform::codegen {
namespace {

std::string generate_code(const Plan& plan, size_t visible_results, const CompileOptions& options,
                          const Constants* in_text) {
  Module m(plan.target, options.numerics, plan.orders_zeros);
  LLVMValueRef entry = emit_call_entry(m, plan, options.entry, options.profile);
  if (options.embed_constants) embed_constants(m, entry, in_text);
  if (!options.description.empty()) {
    add_c_interface(m, entry, options.entry, plan, visible_results, options.assertions,
                    options.description);
  }
  stop_if_interrupted();
  return translate(m, options.format);
}

}  // namespace

bool has_lapack(const ir::Target& target) {
  return is_aarch64(target) == is_aarch64(host_target());
}

Compiled compile(const Plan& plan, size_t visible_results, const CompileOptions& options) {
  const ir::Target& target = plan.target;
  Compiled compiled{.target = target,
                    .entry = options.entry,
                    .workspace_bytes = plan.call.workspace_bytes,
                    .is_open = !plan.boundary.dimensions.empty()};
  const Estimate predicted = estimate(plan, target.rates);
  for (size_t k = 0; k < plan.kernels.size(); ++k) {
    compiled.kernels.push_back({plan.kernels[k].name, predicted.kernels[k]});
    const std::optional<ir::RoutineCall>& call = plan.kernels[k].call;
    compiled.calls_lapack |= call && call->is_lapack() && predicted.runs[k] > 0;
  }

  // LLVM works first where it can, so that its memory and that of the weights do not add up.
  page_out_weights(plan);
  const bool is_in_text = options.embed_constants && options.format != CodeFormat::Object;
  if (!is_in_text) compiled.code = generate_code(plan, visible_results, options, nullptr);
  compiled.constants = evaluate_constants(plan, options.numerics);
  if (is_in_text)
    compiled.code = generate_code(plan, visible_results, options, &compiled.constants);
  return compiled;
}

Compiled compile(const ir::Program& program, const ir::Target& target,
                 const CompileOptions& options) {
  return compile(make_plan(ir::as_called(program), target, options.numerics),
                 program.visible_result_count(), options);
}

}  // namespace isoform::codegen
