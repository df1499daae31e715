#include "verify/plan/routine.h"

#include "verify/plan/objection.h"

namespace isoform::verify {
namespace {

void demand_batch(const codegen::Kernel& kernel, const ir::Type& first, int64_t batch_rank) {
  demand(std::ssize(kernel.grid) == batch_rank && kernel.nests.empty() &&
             (batch_rank > 0 || kernel.shares == 1),
         "a routine is not alone");
  for (int64_t axis = 0; axis < batch_rank; ++axis) {
    const auto& [extent, step, limit] = kernel.grid[axis];
    demand(extent == first.shape[axis] && step == 1 && limit.value_or(extent) == first.extent(axis),
           "a routine is called for the wrong points");
  }
}

}  // namespace

void follow_routine(const codegen::Step& step, Progress& progress, KernelProof& proof) {
  using Kind = ir::RoutineCall::Argument::Kind;
  const codegen::Kernel& kernel = progress.plan.kernels[step.kernel];
  demand(step.claims.size() == 1, "it calls a routine for no reason");
  const Tensor& op = progress.meanings.tensor(progress.plan.claims.at(step.claims[0].claim).node);
  demand(op.node().is(ir::kRoutine), "it calls a routine in place of {}", op.node().op->name);
  const ir::RoutineCall wanted = ir::RoutineCall::of(op.node()), &made = kernel.call.value();
  demand(made.routine == wanted.routine && made.arguments.size() == wanted.arguments.size(),
         "it calls another routine than {}", wanted.name());
  demand_batch(kernel, progress.meanings.tensor(op.operands[0]).type(), wanted.batch_rank);

  std::vector<std::pair<codegen::BufferId, ArrayId>> after;
  size_t results = 0;
  for (size_t k = 0; k < wanted.arguments.size(); ++k) {
    const auto [kind, value] = wanted.arguments[k];
    demand(wanted.arguments[k].is_memory() ? made.arguments[k].kind == kind
                                           : made.arguments[k] == wanted.arguments[k],
           "argument {} of {} is wrong", k, wanted.name());
    if (!wanted.arguments[k].is_memory()) continue;
    const codegen::Parameter& parameter = kernel.parameters.at(made.arguments[k].value);
    const codegen::BufferId id = step.buffers.at(made.arguments[k].value);
    const codegen::Buffer& buffer = progress.plan.buffers[id];
    demand(kind == Kind::Scratch
               ? parameter.is_private && parameter.bytes() >= value &&
                     buffer.bytes() >= parameter.share_bytes() * kernel.shares
               : parameter.element == buffer.element && parameter.count == buffer.count,
           "b{} is not of the size that {} needs", id, wanted.name());
    if (kind != Kind::Scratch)
      demand_held(id, op.operands[value], progress, "what a routine takes");
    if (buffer.count > 0) {
      after.emplace_back(id, kind == Kind::Input ? progress.memory.contents(id)
                                                 : progress.meanings.add({.element = buffer.element,
                                                                          .count = buffer.count,
                                                                          .is_whole = true}));
    }
    const int result = kind == Kind::Updated ? op.results.at(results++) : -1;
    if (buffer.count > 0 && result >= 0) progress.meanings.settle(result, after.back().second);
  }
  std::vector<bool> is_written;
  for (const auto& [id, array] : after) is_written.push_back(progress.memory.contents(id) != array);
  for (size_t k = 0; k < after.size(); ++k) {
    if (is_written[k]) progress.memory.write(after[k].first, after[k].second);
  }
  for (const auto& [id, array] : after)
    demand(progress.memory.contents(id) == array, "b{} shares memory with an array that it writes",
           id);
  proof.trusted.insert(fmt::format("the routine {}", wanted.name()));
}

}  // namespace isoform::verify
