#include "codegen/llvm/setup.h"

#include <algorithm>

#include "codegen/llvm/compile.h"
#include "codegen/llvm/entry.h"
#include "codegen/llvm/machine.h"
#include "runtime/workspace.h"

namespace isoform::codegen {
namespace {

Executable compile_setup(const Plan& plan, Numerics numerics) {
  // The plan's tiles were shaped for its target's vectors, which LLVM splits or widens as it must.
  Compiled setup{.target = host_target(), .entry = "setup"};
  setup.target.vector_bytes = plan.target.vector_bytes;
  Module m(setup.target, numerics, plan.orders_zeros);
  emit_entry(m, plan, plan.setup, setup.entry, /*profile=*/true);
  setup.code = translate(m, CodeFormat::Object);
  return Executable(setup);
}

void page_out(const Buffer& buffer) {
  if (buffer.value) buffer.value->shared_bytes().page_out();
}

Constants room_for(const Plan& plan) {
  std::vector<Constants::Range> large;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.slot) large.push_back({buffer.index, buffer.bytes()});
  }
  return {plan.constant_bytes, std::move(large)};
}

/// Follows the setup's steps, which are all Runs, and gives back memory behind them.
class SetupRun {
 public:
  explicit SetupRun(const Plan& plan)
      : plan_(plan), constants_(room_for(plan)), uses_left_(plan.buffers.size()) {
    for (const Step& step : plan.setup.steps) {
      for (const BufferId id : step.buffers) ++uses_left_[id];
    }
  }

  void copy_plain_weights() {
    for (BufferId id = 0; id < std::ssize(plan_.buffers); ++id) {
      const Buffer& buffer = plan_.buffers[id];
      if (buffer.place != Buffer::Place::Constants) continue;
      if (buffer.value) constants_.fill(buffer.index, buffer.value->shared_bytes());
      share_if_done(id);
    }
  }

  void run(const Executable& setup) {
    std::vector<const void*> weights;
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.place == Buffer::Place::Weight) weights.push_back(buffer.value->data());
    }
    const auto in_turns = [](void* self, runtime::Task task, void* closure, int64_t shares) {
      for (int64_t share = 0; share < shares; ++share) {
        task(closure, share);
        static_cast<SetupRun*>(self)->page_out_sources();
      }
    };
    const runtime::Host host{in_turns, this,
                             [](void* self, int64_t) { static_cast<SetupRun*>(self)->end_step(); }};
    setup.entry()(weights.data(), nullptr, constants_.data(),
                  runtime::allocate(plan_.setup.workspace_bytes).get(), &host);
    if (failure_) std::rethrow_exception(failure_);
  }

  Constants constants() && { return std::move(constants_); }

 private:
  void page_out_sources() const {
    for (const BufferId id : plan_.setup.steps[step_].buffers) page_out(plan_.buffers[id]);
  }

  void share_if_done(BufferId id) {
    const std::optional<int>& slot = plan_.buffers[id].slot;
    if (slot && uses_left_[id] == 0) constants_.share(*slot);
  }

  void end_step() {
    page_out_sources();
    try {
      for (const BufferId id : plan_.setup.steps[step_++].buffers) {
        --uses_left_[id];
        share_if_done(id);
      }
    } catch (const std::bad_alloc&) {
      failure_ = std::current_exception();  // It cannot pass through generated code.
    }
  }

  const Plan& plan_;
  Constants constants_;
  std::vector<int> uses_left_;
  size_t step_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

void page_out_weights(const Plan& plan) { std::ranges::for_each(plan.buffers, page_out); }

Constants evaluate_constants(const Plan& plan, Numerics numerics) {
  std::optional<Executable> code;
  if (!plan.setup.steps.empty()) code = compile_setup(plan, numerics);
  runtime::trim_heap_beside(plan.constant_bytes);
  SetupRun setup(plan);
  setup.copy_plain_weights();
  if (code) setup.run(*code);
  return std::move(setup).constants();
}

}  // namespace isoform::codegen
