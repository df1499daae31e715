#include "verify/plan/lowering.h"

#include <algorithm>

#include "ir/ops/ops.h"

namespace isoform::verify {
namespace {

using codegen::Claim;

bool is_scan(const Tensor& op) { return op.node().is(ir::kReduceWindow); }

bool steps_through(const codegen::Kernel& kernel, const ir::Ints& extents) {
  return std::ranges::equal(kernel.grid, extents,
                            [](const codegen::GridLoop& loop, int64_t extent) {
                              return loop.extent == extent && loop.step == 1;
                            });
}

}  // namespace

void demand_current(codegen::BufferId buffer, ArrayId array, const Claim& claim,
                    const codegen::Step& step, Progress& progress) {
  demand(array != kNoArray, "b{} was not written, or was overwritten since", buffer);
  Meanings& meanings = progress.meanings;
  const Tensor& op = meanings.tensor(claim.node);
  const std::vector<Claim>& all = progress.plan.claims;
  for (auto k = &claim - all.data() - 1;
       k >= 0 && all[k].node == claim.node && all[k].kind == claim.kind; --k) {
    const bool is_simultaneous =
        !claim.ordered.empty() &&
        std::ranges::count(step.claims, k, &codegen::Step::Claimed::claim) > 0;
    if (all[k].store.target != buffer || is_simultaneous) continue;
    return demand(meanings.array(array).claim == k, "a step of {} is missing", op.node().op->name);
  }
  const auto is_home = [&](int operand) { return meanings.lies_in(operand, array); };
  const auto is_copy = [&](int operand) {
    return meanings.tensor(operand).type().count() > 0 &&
           !objection_to([&] { demand_equal(array, operand, progress, ""); });
  };
  demand(std::ranges::any_of(op.operands, is_home) || std::ranges::any_of(op.operands, is_copy),
         "b{} holds no operand of {}", buffer, op.node().op->name);
}

void begin_lowering(const Claim& claim, int parameter, const Call& call, Progress& progress) {
  Meanings& meanings = progress.meanings;
  const Tensor& op = meanings.tensor(claim.node);
  const ir::Node& node = op.node();
  demand(is_scan(op) || node.is(ir::kFold) || node.is(ir::kSort) || node.is(ir::kScatter),
         "{} has no lowering of its own", node.op->name);
  demand(claim.ordered.empty() ||
             (call.kernel.shares == 1 && steps_through(call.kernel, claim.ordered)),
         "the steps of {} do not run one after another", node.op->name);
  const auto& [use, before, after] = call.bindings[parameter];
  if (node.is(ir::kScatter))
    demand_equal(before, op.operands.at(claim.result.value_or(-1)), progress, "what it updates");

  Array& array = meanings.array(after);
  if (before != kNoArray && array.written.visits() == 0) {
    const Array& old = meanings.array(before);
    const bool goes_on = use == Use::InPlace ||
                         (old.claim >= 0 && progress.plan.claims[old.claim].node == claim.node);
    if (goes_on) std::tie(array.written, array.is_whole) = std::tie(old.written, old.is_whole);
  }
  if (claim.sort) {
    const std::optional<codegen::RowSort>& sort = call.kernel.sort;
    demand(sort && sort->order == parameter && sort->length == claim.sort->length &&
               steps_through(call.kernel, claim.shape),
           "it sorts the wrong rows");
    array.is_whole = true;
  } else if (!claim.store.shift && !array.is_whole) {
    array.written.add(claim.store.position, ir::join(claim.ordered, claim.shape));
  }
  if (claim.result) meanings.settle(is_scan(op) ? claim.node : op.results.at(*claim.result), after);
}

void note_trust(const Claim& claim, Meanings& meanings, KernelProof& proof) {
  const Tensor& op = meanings.tensor(claim.node);
  proof.trusted.insert(
      fmt::format("the lowering of {}", is_scan(op) ? "a running total" : op.node().op->name));
  if (claim.sort) proof.trusted.insert("merge sort");
  if (is_scan(op) && ir::is_float(op.type().element) &&
      op.node().scalar_op("combiner") == ir::ScalarOp::Add) {
    proof.liberties.insert(Liberty::WideRunningTotal);
  }
}

}  // namespace isoform::verify
