// Follows a plan's steps once, and keeps for each buffer the value that it holds. A loop's body is
// followed for an arbitrary round: from its state, and from what no round overwrites.

#include "verify/plan/check.h"

#include <algorithm>
#include <map>

#include "ir/ops/ops.h"
#include "ir/zero_signs.h"
#include "support/error.h"
#include "support/task.h"
#include "verify/plan/objection.h"
#include "verify/plan/ports.h"
#include "verify/plan/routine.h"
#include "verify/plan/stores.h"

namespace isoform::verify {
namespace {

using codegen::Buffer;
using codegen::BufferId;
using codegen::Step;
using codegen::Steps;
using ir::Verdict;
using Place = Buffer::Place;

template <class Proof>
void record(const Objection& objection, Proof& proof) {
  if (proof.verdict == Verdict::Refuted || proof.verdict == objection.verdict) return;
  std::tie(proof.verdict, proof.reason) = std::tie(objection.verdict, objection.reason);
}

bool picks_floats(const codegen::Kernel& kernel) {
  bool picks = false;
  for (const codegen::Nest& nest : kernel.nests) {
    for_each_part(nest.stores, [&](const ir::Expr& e) {
      picks |= (e->op == ir::ScalarOp::Maximum || e->op == ir::ScalarOp::Minimum) &&
               ir::is_float(e->type);
    });
  }
  return picks;
}

class PlanProver {
 public:
  PlanProver(const codegen::Plan& plan, const ir::Program& program, Numerics numerics)
      : plan_(plan),
        program_(program),
        progress_{plan, numerics, Meanings(program), Memory(plan)},
        meanings_(progress_.meanings),
        memory_(progress_.memory),
        uses_(plan.kernels.size()),
        proof_{std::vector<KernelProof>(plan.kernels.size())} {}

  PlanProof prove() && {
    // What ends the check leaves no kernel proved.
    if (const auto objection = objection_to([&] { follow_plan(); })) {
      record(*objection, proof_);
      for (KernelProof& kernel : proof_.kernels) record(*objection, kernel);
    }
    return std::move(proof_);
  }

 private:
  void follow_plan() {
    demand(plan_.orders_zeros ||
               (progress_.numerics == Numerics::Relaxed && !ir::picked_zeros_show(program_, false)),
           "a maximum does not tell -0 from +0, where that shows");
    check_places_of_constants();
    provide_constants();
    memory_.begin(plan_.setup);
    follow(plan_.setup.steps, 0);
    memory_.begin(plan_.call);
    std::vector<std::optional<BufferId>> results(program_.results().size());
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      const Buffer& buffer = plan_.buffers[id];
      if (buffer.place == Place::Argument) provide_argument(id);
      if (buffer.place != Place::Result) continue;
      demand(buffer.index >= 0 && buffer.index < std::ssize(results) && !results[buffer.index] &&
                 is_of_type(buffer, program_[program_.results()[buffer.index]].type),
             "b{} is no result of its own", id);
      results[buffer.index] = id;
    }
    check_ports(plan_, program_);
    follow(plan_.call.steps, 0);
    for (size_t k = 0; k < results.size(); ++k) {
      demand(results[k].has_value(), "result {} has no buffer", k);
      demand_held(results[k].value_or(0), program_.results()[k], progress_, "a result");
    }
  }

  static bool is_of_type(const Buffer& buffer, const ir::Type& type) {
    return buffer.element == type.element && buffer.count == type.count();
  }

  /// An array of which nothing is known, but the tensors that the caller settles in it.
  ArrayId given_array(BufferId id, const ir::Tensor* constant = nullptr) {
    const Buffer& buffer = plan_.buffers.at(id);
    return meanings_.add(
        {.element = buffer.element, .count = buffer.count, .constant = constant, .is_whole = true});
  }

  void provide_argument(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    const auto argument = static_cast<int>(buffer.index);
    demand(argument >= 0 && argument < program_.argument_count() &&
               is_of_type(buffer, program_[argument].type),
           "b{} is no argument", id);
    memory_.provide(id, given_array(id));
    meanings_.settle(argument, memory_.contents(id));
  }

  /// A buffer holds a constant if it has the very same bytes. Those of no buffer get an array too.
  void provide_constants() {
    std::map<std::tuple<const std::byte*, ElementType, int64_t>, ArrayId> arrays;
    const auto array_of = [&](const ir::Tensor& value) {
      const ir::Type& type = value.type();
      const auto [entry, is_new] = arrays.try_emplace({value.data(), type.element, type.count()});
      if (is_new) entry->second = meanings_.add({type.element, type.count(), &value});
      meanings_.array(entry->second).is_whole = true;
      return entry->second;
    };
    for (int number = 0; number < meanings_.tensor_count(); ++number) {
      const ir::Node& node = meanings_.tensor(number).node();
      if (node.is(ir::kConstant)) meanings_.settle(number, array_of(node.value()));
    }
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      const Buffer& buffer = plan_.buffers[id];
      if (!buffer.value || (buffer.place != Place::Constants && buffer.place != Place::Weight))
        continue;
      demand(is_of_type(buffer, buffer.value->type()), "b{} is not of its value's type", id);
      memory_.provide(id, array_of(*buffer.value));
    }
  }

  /// The table of slots comes first, and then the constants in order. Other kernels may share them,
  /// so none is ever written over.
  void check_places_of_constants() const {
    const auto has_slot = [](const Buffer& buffer) { return buffer.slot.has_value(); };
    int64_t end = std::ranges::count_if(plan_.buffers, has_slot) * int64_t{sizeof(int64_t)};
    int64_t slots = 0, weights = 0;
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      const Buffer& buffer = plan_.buffers[id];
      const bool is_constant = buffer.place == Place::Constants;
      demand(!buffer.slot || (is_constant && buffer.slot == slots++),
             "b{} is found through the wrong slot", id);
      demand(buffer.place != Place::Weight || buffer.index == weights++, "b{} is another weight",
             id);
      if (!is_constant) continue;
      demand(buffer.index >= end && buffer.index + buffer.bytes() <= plan_.constant_bytes,
             "b{} has no place of its own among the constants", id);
      end = buffer.index + buffer.bytes();
    }
  }

  /// `first` is the first tensor of the program or body that the steps are of.
  void follow(const Steps& steps, int first) {
    for (const Step& step : steps) {
      stop_if_interrupted();
      if (step.kind == Step::Kind::Run) {
        run(step);
      } else if (step.kind == Step::Kind::Swap) {
        memory_.swap(step.buffers[0], step.buffers[1]);
      } else {
        const Tensor& op = meanings_.tensor(first + step.stores.at(0));
        const ir::OpDef& wanted = step.kind == Step::Kind::While  ? ir::kWhile
                                  : step.kind == Step::Kind::Case ? ir::kCase
                                                                  : ir::kFallback;
        demand(op.node().is(wanted) && step.bodies.size() == op.bodies.size() &&
                   step.results.size() == op.node().bodies().back()->results().size(),
               "a {} has other bodies than the program's", wanted.name);
        step.kind == Step::Kind::While ? loop(step, op) : branch(step, op);
      }
    }
  }

  /// Proves the kernel safe when it is first met.
  const std::vector<Use>& uses_of(int kernel) {
    std::optional<std::vector<Use>>& uses = uses_.at(kernel);
    if (!uses) {
      uses = uses_in(plan_.kernels[kernel]);
      if (!plan_.orders_zeros && picks_floats(plan_.kernels[kernel])) {
        proof_.kernels[kernel].liberties.insert(Liberty::EitherZero);
      }
      passes(kernel, [&] { prove_safe(plan_.kernels[kernel], *uses); });
    }
    return *uses;
  }

  /// A refutation ends the check, and a doubt does not.
  bool passes(int kernel, const auto& check) {
    const std::optional<Objection> objection = objection_to(check);
    if (!objection) return true;
    const Objection placed{
        objection->verdict,
        fmt::format("k{} {}: {}", kernel, plan_.kernels[kernel].name, objection->reason)};
    if (placed.verdict == Verdict::Refuted) throw Objection(placed);
    record(*objection, proof_.kernels[kernel]);
    record(placed, proof_);
    return false;
  }

  void run(const Step& step) {
    const std::vector<Use>& uses = uses_of(step.kernel);
    if (plan_.kernels[step.kernel].call) {
      if (!passes(step.kernel,
                  [&] { follow_routine(step, progress_, proof_.kernels[step.kernel]); }))
        give_up(proof_.reason);
      return;
    }
    std::optional<Call> call;
    passes(step.kernel, [&] { call.emplace(begin_call(step, uses, progress_)); });
    if (!call) give_up(proof_.reason);
    const bool is_proved =
        passes(step.kernel, [&] { prove_stores(*call, progress_, proof_.kernels[step.kernel]); });
    for (size_t k = 0; k < uses.size(); ++k) {
      // Later steps get verdicts of their own.
      if (!is_proved) meanings_.array(call->bindings[k].after).is_whole = true;
      // A tile's memory holds only the last one that each thread wrote.
      if (call->kernel.parameters[k].is_private) memory_.write(step.buffers[k], kNoArray);
    }
  }

  /// For steps that may or may not have run.
  void forget_writes(const Steps& steps) {
    for (const Step& step : steps) {
      for (const Steps& body : step.bodies) forget_writes(body);
      for (size_t k = 0; k < step.buffers.size(); ++k) {
        const bool writes = step.kind == Step::Kind::Run ? uses_of(step.kernel).at(k) != Use::Read
                                                         : step.kind == Step::Kind::Swap;
        if (writes) memory_.write(step.buffers[k], kNoArray);
      }
    }
  }

  /// From here on the buffer holds these tensors.
  void assume(BufferId buffer, std::initializer_list<int> tensors) {
    memory_.write(buffer, given_array(buffer));
    for (const int tensor : tensors) meanings_.settle(tensor, memory_.contents(buffer));
  }

  static int result_of(const Tensor& op, size_t body, size_t k) {
    return op.bodies[body] + op.node().bodies()[body]->results()[k];
  }

  void loop(const Step& step, const Tensor& op) {
    const int test = op.bodies[0], body = op.bodies[1];
    std::vector<int> carried;
    for (int k = 0; k < std::ssize(step.results); ++k) {
      if (meanings_.tensor(body + k).is_alias) continue;
      carried.push_back(k);
      demand_held(step.results[k], op.operands[k], progress_, "a loop's first state");
    }
    const auto demand_state = [&](const auto& tensor, std::string_view as_what) {
      for (const int k : carried) demand_held(step.results[k], tensor(k), progress_, as_what);
    };
    for (const Steps& steps : step.bodies) forget_writes(steps);
    for (const int k : carried) assume(step.results[k], {test + k, body + k});
    follow(step.bodies[0], test);
    demand_held(step.buffers.at(0), result_of(op, 0, 0), progress_, "a loop's condition");
    demand_state([&](int k) { return test + k; }, "a loop's state");
    follow(step.bodies[1], body);
    demand_state([&](int k) { return result_of(op, 1, k); }, "a loop's next state");
    for (const Steps& steps : step.bodies) forget_writes(steps);
    for (const int k : carried) assume(step.results[k], {op.results[k]});
  }

  void branch(const Step& step, const Tensor& op) {
    demand_held(step.buffers.at(0), op.operands[0], progress_, "what a branch goes by");
    if (step.kind == Step::Kind::Fallback) {
      demand_held(step.results[0], op.operands[1], progress_, "the value that was checked");
    }
    std::map<BufferId, ArrayId> held;  // Each branch starts from what was there before any.
    for (const BufferId buffer : step.results) held[buffer] = memory_.contents(buffer);
    for (size_t body = 0; body < step.bodies.size(); ++body) {
      for (const auto& [buffer, array] : held) {
        if (array != kNoArray) memory_.provide(buffer, array);
      }
      follow(step.bodies[body], op.bodies[body]);
      for (size_t k = 0; k < step.results.size(); ++k) {
        demand_held(step.results[k], result_of(op, body, k), progress_, "a branch's result");
      }
      forget_writes(step.bodies[body]);
    }
    for (size_t k = 0; k < step.results.size(); ++k) assume(step.results[k], {op.results[k]});
  }

  const codegen::Plan& plan_;
  const ir::Program& program_;
  Progress progress_;
  Meanings& meanings_;
  Memory& memory_;
  std::vector<std::optional<std::vector<Use>>> uses_;
  PlanProof proof_;
};

}  // namespace

std::string_view name(Liberty liberty) {
  constexpr std::string_view kNames[] = {"fused multiply-add",     "partial sums",
                                         "sums in register tiles", "skipped zeros",
                                         "wide running total",     "either zero as a maximum"};
  return kNames[static_cast<int>(liberty)];
}

PlanProof check_plan(const codegen::Plan& plan, const ir::Program& program, Numerics numerics) {
  return PlanProver(plan, program, numerics).prove();
}

}  // namespace isoform::verify
