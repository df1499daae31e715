#include "verify/plan/call.h"

#include <algorithm>

#include "ir/ops/ops.h"
#include "verify/plan/lowering.h"

namespace isoform::verify {
namespace {

using codegen::BufferId;
using codegen::Claim;
using ir::Expr;

ir::Guard live_points(const ir::Type& type) {
  ir::Guard live;
  for (int k = 0; k < type.rank(); ++k) {
    if (type.extent(k).is_open()) live.push_back(below(ir::Affine::dim(k), type.extent(k)));
  }
  return live;
}

class CallBinder {
 public:
  CallBinder(const codegen::Step& step, const std::vector<Use>& uses, Progress& progress)
      : call_{step, progress.plan.kernels[step.kernel]},
        progress_(progress),
        meanings_(progress.meanings) {
    demand(step.buffers.size() == uses.size(), "it is called with the wrong number of arrays");
    for (size_t k = 0; k < uses.size(); ++k) {
      const ArrayId found = progress.memory.contents(step.buffers[k]);
      call_.bindings.push_back({uses[k], found, uses[k] == Use::Read ? found : kNoArray});
    }
  }

  Call bind() && {
    for (const auto& [claim, parameter] : call_.step.claims) add_duty(claim, parameter);
    for (size_t k = 0; k < call_.bindings.size(); ++k) {
      Call::Binding& binding = call_.bindings[k];
      if (binding.use == Use::Read) continue;
      if (binding.after == kNoArray) binding.after = meanings_.add({});  // Scratch.
      progress_.memory.write(call_.step.buffers[k], binding.after);
    }
    for (size_t k = 0; k < call_.bindings.size(); ++k) check_argument(k);
    return std::move(call_);
  }

 private:
  void check_argument(size_t k) const {
    const codegen::Parameter& parameter = call_.kernel.parameters[k];
    const auto& [use, before, after] = call_.bindings[k];
    const BufferId id = call_.step.buffers[k];
    const codegen::Buffer& buffer = progress_.plan.buffers[id];
    demand(parameter.is_private
               ? buffer.bytes() >= parameter.share_bytes() * call_.kernel.shares
               : buffer.element == parameter.element && buffer.count == parameter.count &&
                     buffer.fill == parameter.fill,
           "b{} is not of the size and type of x{}", id, k);
    demand(use == Use::Written || (before != kNoArray && meanings_.array(before).is_whole),
           "it reads b{}, which is not all written, or was overwritten since", id);
    demand(progress_.memory.contents(id) == after, "b{} shares memory with an array that it writes",
           id);
  }

  void add_duty(int number, int parameter) {
    const Claim& claim = progress_.plan.claims.at(number);
    Call::Binding& binding = call_.bindings.at(parameter);
    Duty duty{.claim = &claim,
              .parameter = parameter,
              .shape = claim.shape,
              .position = claim.store.position,
              .live = claim.live};
    const bool is_first = binding.after == kNoArray;
    demand(binding.use != Use::Read, "it does not write x{}", parameter);
    demand(binding.use != Use::InPlace || (is_first && !duty.is_dense()),
           "it reads x{} while it writes it", parameter);
    demand(is_first || (claim.kind == Claim::Kind::Lowering && !claim.ordered.empty()),
           "x{} is given two values", parameter);
    demand(claim.kind == Claim::Kind::Lowering || claim.ordered.empty(), "x{} is written in steps",
           parameter);

    // Other calls may have written other pieces of it.
    const bool goes_on = duty.is_dense() && binding.before != kNoArray &&
                         meanings_.array(binding.before).claim == number;
    if (claim.kind == Claim::Kind::Value) describe_value(duty);
    if (claim.kind == Claim::Kind::Update) describe_update(duty);
    if (claim.kind == Claim::Kind::Lowering) describe_lowering(duty);
    if (claim.kind == Claim::Kind::Copy) {
      duty.value = goes_on ? meanings_.array(binding.before).definition
                           : on_arrays(claim.store.value, claim);
    }
    if (goes_on) {
      binding.after = binding.before;
    } else {
      const codegen::Parameter& array = call_.kernel.parameters[parameter];
      if (is_first)
        binding.after = meanings_.add(
            {array.element, array.is_private ? ir::product(duty.shape) : array.count});
      give_meaning(duty, number, binding);
    }
    call_.duties.push_back(std::move(duty));
  }

  /// For a claim's expression, whose sources are buffers.
  Expr on_arrays(const Expr& e, const Claim& claim) const {
    if (!e) return e;
    return ir::replace_reads(e, 0, [&](const Expr& read, int) {
      if (read->source < 0) return read;
      const auto writes_it = [&](const Duty& duty) {
        return duty.claim->store.target == read->source;
      };
      const auto earlier = std::ranges::find_if(call_.duties, writes_it);
      const ArrayId array = earlier == call_.duties.end()
                                ? progress_.memory.contents(read->source)
                                : call_.bindings[earlier->parameter].seen();
      if (claim.kind == Claim::Kind::Lowering)
        demand_current(read->source, array, claim, call_.step, progress_);
      return Expr::read(array, read->type, read->index);
    });
  }

  void describe_value(Duty& duty) const {
    const ir::Type& type = meanings_.tensor(duty.claim->node).type();
    const auto fits = [](int64_t stored, int64_t size) { return stored == size || stored == 1; };
    demand(std::ranges::equal(duty.shape, type.shape, fits),
           "a value is stored with the wrong shape");
    duty.value = Expr::read(0, type.element, ir::dims(type.rank()));
    duty.tensors = {duty.claim->node};
    duty.live = live_points(type);
  }

  /// The window starts where the op's definition clamps it to.
  void describe_update(Duty& duty) const {
    const Tensor& op = meanings_.tensor(duty.claim->node);
    demand(op.node().is(ir::kDynamicUpdateSlice) && !op.is_alias,
           "it updates in place what is no update");
    demand_held(call_.step.buffers[duty.parameter], op.operands[0], progress_, "what it updates");
    const ir::Ints& shape = op.type().shape;
    const int rank = op.type().rank();
    const ir::Type& window = meanings_.tensor(op.operands[1]).type();
    duty.shape = window.shape;
    duty.live = live_points(window);
    duty.tensors = op.operands;
    duty.position = ir::linearize(ir::dims(rank), ir::to_affines(shape));
    duty.value = Expr::read(1, op.type().element, ir::dims(rank));
    duty.shift = Expr::index(0);
    for (int k = 0; k < rank; ++k) {
      const Expr start = Expr::read(2 + k, meanings_.tensor(op.operands[2 + k]).type().element, {});
      const Expr offset = Expr::index(ir::Affine::dim(rank) * ir::strides(shape)[k]);
      duty.shift = Expr::apply(
          ir::ScalarOp::Add,
          {duty.shift, Expr::bind(rank, start, op.type().extent(k) - window.extent(k), offset)});
    }
  }

  void describe_lowering(Duty& duty) const {
    const Claim& claim = *duty.claim;
    duty.value = on_arrays(claim.sort ? claim.sort->before : claim.store.value, claim);
    duty.shift = on_arrays(claim.store.shift, claim);
  }

  void give_meaning(const Duty& duty, int number, const Call::Binding& binding) {
    const Claim& claim = *duty.claim;
    Array& array = meanings_.array(binding.after);
    array.claim = number;
    if (claim.kind == Claim::Kind::Lowering)
      return begin_lowering(claim, duty.parameter, call_, progress_);
    if (claim.kind == Claim::Kind::Update) {
      array.is_whole = true;
      return meanings_.settle(claim.node, binding.after);
    }
    Footprint layout;
    layout.add(duty.position, duty.shape);
    demand(layout.visits() == array.count && layout.first_gap(array.count) == array.count,
           "the elements of x{} do not each have a place of their own", duty.parameter);
    if (claim.kind == Claim::Kind::Value) {
      meanings_.tensor(claim.node).homes.push_back({binding.after, duty.strides()});
    } else {
      std::tie(array.definition, array.strides, array.live) =
          std::tuple(duty.value, duty.strides(), duty.live);
    }
  }

  Call call_;
  Progress& progress_;
  Meanings& meanings_;
};

}  // namespace

bool Duty::is_dense() const {
  return claim->kind == Claim::Kind::Value || claim->kind == Claim::Kind::Copy;
}

ir::Ints Duty::strides() const {
  ir::Ints steps;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto dim = static_cast<int>(claim->ordered.size() + axis);
    steps.push_back(shape[axis] == 1 ? 0 : position.stride(dim).value_or(0));
    demand(steps.back() > 0 || shape[axis] == 1, "an array is not laid out by strides");
  }
  return steps;
}

Call begin_call(const codegen::Step& step, const std::vector<Use>& uses, Progress& progress) {
  return CallBinder(step, uses, progress).bind();
}

}  // namespace isoform::verify
