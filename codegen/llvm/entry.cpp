#include "codegen/llvm/entry.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <numeric>

#include "codegen/llvm/control.h"
#include "codegen/llvm/kernel.h"
#include "codegen/llvm/scalar.h"
#include "codegen/plan/estimate.h"
#include "runtime/abi.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

/// What every part of an entry has at hand: the parameters of a runtime::Entry, room for a kernel's
/// parameters, and the addresses of the buffers that are swapped.
enum Pointer { kArguments, kResults, kConstants, kWorkspace, kHost, kClosure, kTraded, kPointers };
constexpr int kEntryParameters = kClosure;

/// LLVM's time grows with the square of a function's length, so longer routines are cut into parts.
constexpr int64_t kStepsInPart = 128;

/// Beside steps that take so many seconds, the code that calls them need not be good.
constexpr double kLongStep = 1e-6;

int64_t length_of(const Step& step) {
  int64_t length = 1;
  for (const Steps& body : step.bodies) {
    for (const Step& inner : body) length += length_of(inner);
  }
  return length;
}

/// To call such a kernel takes longer than to run it.
bool is_one_point(const Kernel& kernel) {
  return kernel.grid.empty() && kernel.shares == 1 && !kernel.nests.empty() &&
         std::ranges::all_of(kernel.nests,
                             [](const Nest& nest) { return ir::product(nest.shape) == 1; });
}

LLVMValueRef byte_address(Module& m, LLVMValueRef base, int64_t offset) {
  return element_address(m, ElementType::U8, base, m.i64(offset));
}

LLVMValueRef load_pointer(Module& m, LLVMValueRef base, int64_t offset = 0) {
  return LLVMBuildLoad2(m.builder(), m.pointer_type(), byte_address(m, base, offset), "");
}

/// Defines fork(host, task, closure, shares), which runs the shares itself if the host cannot.
LLVMValueRef emit_fork(Module& m) {
  LLVMTypeRef pointer = m.pointer_type();
  LLVMValueRef fork = begin_function(m, "isoform.fork", {pointer, pointer, pointer, m.int_type()});
  LLVMValueRef host = LLVMGetParam(fork, 0), task = LLVMGetParam(fork, 1);
  LLVMValueRef closure = LLVMGetParam(fork, 2), shares = LLVMGetParam(fork, 3);
  LLVMValueRef parallel_for = emit_if(
      m, LLVMBuildIsNull(m.builder(), host, ""), [&] { return Registers{host}; },
      [&] { return Registers{load_pointer(m, host, offsetof(runtime::Host, parallel_for))}; })[0];
  emit_if(
      m, LLVMBuildIsNull(m.builder(), parallel_for, ""),
      [&] {
        emit_loop(m, m.i64(0), shares, 1,
                  [&](LLVMValueRef share) { emit_call(m, task, {closure, share}); });
        return Registers{};
      },
      [&] {
        emit_call(m, parallel_for,
                  {load_pointer(m, host, offsetof(runtime::Host, user)), task, closure, shares});
        return Registers{};
      });
  LLVMBuildRetVoid(m.builder());
  return fork;
}

class EntryEmitter {
 public:
  EntryEmitter(Module& m, const Plan& plan, bool profile) : m_(m), plan_(plan), profile_(profile) {}

  LLVMValueRef emit(const Steps& steps, const std::string& name) {
    open_sizes_ = &steps == &plan_.call.steps ? plan_.boundary.dimensions.size() : 0;
    const double count =
        std::transform_reduce(steps.begin(), steps.end(), 0.0, std::plus(), length_of);
    const auto only_runs = [](const Step& step) { return step.kind != Step::Kind::While; };
    is_worth_optimizing_ = &steps == &plan_.call.steps &&
                           (!std::ranges::all_of(steps, only_runs) ||
                            estimate(plan_, plan_.target.rates).seconds < kLongStep * count);
    prepare(steps);
    LLVMValueRef entry = begin(name, kEntryParameters);
    LLVMSetLinkage(entry, LLVMExternalLinkage);
    for (const size_t count : {most_parameters_, traded_.size()}) {
      pointers_.push_back(stack_slot(m_, LLVMArrayType2(m_.pointer_type(), count)));
    }
    in_parts(
        traded_, [](const auto&) { return 1; },
        [&](const auto& traded) {
          LLVMBuildStore(m_.builder(), first_address(traded.first), traded_slot(traded.first));
        });
    const size_t commit =
        &steps == &plan_.call.steps ? plan_.commit.value_or(steps.size()) : steps.size();
    emit_steps(std::span(steps).first(commit));
    if (commit < steps.size()) {
      LLVMValueRef status = load_scalar(plan_.results.back().buffer).value;
      emit_when(m_, LLVMBuildIsNull(m_.builder(), status, ""),
                [&] { emit_steps(std::span(steps).subspan(commit)); });
    }
    LLVMBuildRetVoid(m_.builder());
    return entry;
  }

 private:
  /// Defines the functions that the steps call.
  void prepare(const Steps& steps, bool is_in_loop = false) {
    for (const Step& step : steps) {
      for (const Steps& body : step.bodies)
        prepare(body, is_in_loop || step.kind == Step::Kind::While);
      if (step.kind == Step::Kind::Swap) {
        for (const BufferId buffer : step.buffers) traded_.emplace(buffer, traded_.size());
      }
      if (step.kind != Step::Kind::Run || kernels_.contains(step.kernel)) continue;
      const Kernel& kernel = plan_.kernels[step.kernel];
      kernels_[step.kernel] =
          emit_kernel(m_, kernel, open_sizes_, fmt::format("k{}.{}", step.kernel, kernel.name));
      if (is_in_loop && is_one_point(kernel))
        m_.add_attribute(kernels_[step.kernel], "alwaysinline");
      most_parameters_ = std::max(most_parameters_, kernel.parameters.size() + 1);
      if (kernel.shares > 1 && fork_ == nullptr) fork_ = emit_fork(m_);
    }
  }

  LLVMValueRef begin(const std::string& name, int parameters) {
    LLVMValueRef function = begin_function(m_, name, std::vector(parameters, m_.pointer_type()));
    pointers_.resize(parameters);
    LLVMGetParams(function, pointers_.data());
    return function;
  }

  /// Emits a function of its own, and a call to it.
  void emit_part(const std::function<void()>& emit_inside) {
    LLVMBasicBlockRef caller = LLVMGetInsertBlock(m_.builder());
    const Registers outer = pointers_;
    LLVMValueRef part = begin("isoform.part", kPointers);
    if (!is_worth_optimizing_) {
      for (const char* attribute : {"noinline", "optnone"}) m_.add_attribute(part, attribute);
    }
    emit_inside();
    LLVMBuildRetVoid(m_.builder());
    LLVMPositionBuilderAtEnd(m_.builder(), caller);
    pointers_ = outer;
    emit_call(m_, part, pointers_);
  }

  void in_parts(const auto& items, const auto& length, const auto& emit_item) {
    for (auto first = items.begin(), last = first; first != items.end(); first = last) {
      for (int64_t total = 0; last != items.end() && total < kStepsInPart; ++last) {
        total += length(*last);
      }
      const auto emit_items = [&] { std::for_each(first, last, emit_item); };
      const bool is_whole = first == items.begin() && last == items.end();
      is_whole ? emit_items() : emit_part(emit_items);
    }
  }

  LLVMValueRef traded_slot(BufferId id) {
    return byte_address(m_, pointers_[kTraded], traded_.at(id) * sizeof(void*));
  }

  LLVMValueRef distance_to(const Buffer& constant) {
    if (!constant.slot) return m_.i64(constant.index);
    LLVMValueRef slot =
        element_address(m_, ElementType::I64, pointers_[kConstants], m_.i64(*constant.slot));
    return load(m_, ElementType::I64, slot).value;
  }

  LLVMValueRef first_address(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    switch (buffer.place) {
      case Buffer::Place::Argument:
      case Buffer::Place::Weight:
        return load_pointer(m_, pointers_[kArguments], buffer.index * sizeof(void*));
      case Buffer::Place::Result:
        return load_pointer(m_, pointers_[kResults], buffer.index * sizeof(void*));
      case Buffer::Place::Constants:
        return element_address(m_, ElementType::U8, pointers_[kConstants], distance_to(buffer));
      case Buffer::Place::Workspace:
        return byte_address(m_, pointers_[kWorkspace], buffer.index);
    }
    bug("unknown place of a buffer");
  }

  LLVMValueRef address(BufferId id) {
    return traded_.contains(id) ? load_pointer(m_, traded_slot(id)) : first_address(id);
  }

  Lanes load_scalar(BufferId id) { return load(m_, plan_.buffers[id].element, address(id)); }

  void emit_steps(std::span<const Step> steps) {
    in_parts(steps, length_of, [&](const Step& step) { emit_step(step); });
  }

  void emit_step(const Step& step) {
    switch (step.kind) {
      case Step::Kind::Run:
        if (!step.is_idle_in_place) return emit_run(step);
        return emit_when(m_,
                         LLVMBuildICmp(m_.builder(), LLVMIntNE, address(step.buffers[0]),
                                       address(step.buffers[1]), ""),
                         [&] { emit_run(step); });
      case Step::Kind::Swap:
        return emit_swap(step.buffers[0], step.buffers[1]);
      case Step::Kind::While:
        return emit_while(step);
      case Step::Kind::Case:
        return emit_case(step);
      case Step::Kind::Fallback:
        return emit_fallback(step);
    }
  }

  void emit_run(const Step& step) {
    for (size_t k = 0; k < step.buffers.size(); ++k) {
      LLVMValueRef array = address(step.buffers[k]);
      LLVMBuildStore(m_.builder(), array, byte_address(m_, pointers_[kClosure], k * sizeof(void*)));
    }
    if (open_sizes_ > 0) {
      LLVMBuildStore(m_.builder(), load_slot(m_, pointers_[kArguments], plan_.arguments.size()),
                     slot_address(m_, pointers_[kClosure], step.buffers.size()));
    }
    LLVMValueRef task = kernels_.at(step.kernel);
    if (const int shares = plan_.kernels[step.kernel].shares; shares > 1) {
      emit_call(m_, fork_, {pointers_[kHost], task, pointers_[kClosure], m_.i64(shares)});
    } else {
      emit_call(m_, task, {pointers_[kClosure], m_.i64(0)});
    }
    if (!profile_) return;
    LLVMValueRef user = load_pointer(m_, pointers_[kHost], offsetof(runtime::Host, user));
    emit_call(m_, load_pointer(m_, pointers_[kHost], offsetof(runtime::Host, kernel_done)),
              {user, m_.i64(step.kernel)});
  }

  void emit_swap(BufferId a, BufferId b) {
    const Registers before{address(a), address(b)};
    LLVMBuildStore(m_.builder(), before[1], traded_slot(a));
    LLVMBuildStore(m_.builder(), before[0], traded_slot(b));
  }

  void emit_body(const Steps& steps, LLVMBasicBlockRef block, LLVMBasicBlockRef next) {
    LLVMPositionBuilderAtEnd(m_.builder(), block);
    emit_steps(steps);
    LLVMBuildBr(m_.builder(), next);
  }

  void emit_while(const Step& step) {
    LLVMBasicBlockRef test = add_block(m_, "test");
    LLVMBasicBlockRef body = add_block(m_, "body");
    LLVMBasicBlockRef after = add_block(m_, "after");
    LLVMBuildBr(m_.builder(), test);
    LLVMPositionBuilderAtEnd(m_.builder(), test);
    emit_steps(step.bodies[0]);
    LLVMBuildCondBr(m_.builder(), load_scalar(step.buffers[0]).value, body, after);
    emit_body(step.bodies[1], body, test);
    LLVMPositionBuilderAtEnd(m_.builder(), after);
  }

  void emit_fallback(const Step& step) {
    LLVMBasicBlockRef body = add_block(m_, "fallback");
    LLVMBasicBlockRef after = add_block(m_, "after");
    LLVMBuildCondBr(m_.builder(), load_scalar(step.buffers[0]).value, after, body);
    emit_body(step.bodies[0], body, after);
    LLVMPositionBuilderAtEnd(m_.builder(), after);
  }

  void emit_case(const Step& step) {
    LLVMValueRef index = convert(m_, load_scalar(step.buffers[0]), ElementType::I64).value;
    LLVMBasicBlockRef last = add_block(m_, "branch");
    LLVMBasicBlockRef after = add_block(m_, "after");
    LLVMValueRef choice = LLVMBuildSwitch(m_.builder(), index, last, step.bodies.size());
    for (int64_t k = 0; k + 1 < std::ssize(step.bodies); ++k) {
      LLVMBasicBlockRef branch = add_block(m_, "branch");
      LLVMAddCase(choice, m_.i64(k), branch);
      emit_body(step.bodies[k], branch, after);
    }
    emit_body(step.bodies.back(), last, after);
    LLVMPositionBuilderAtEnd(m_.builder(), after);
  }

  Module& m_;
  const Plan& plan_;
  bool profile_;
  bool is_worth_optimizing_ = true;
  std::map<int, LLVMValueRef> kernels_;
  std::map<BufferId, size_t> traded_;  ///< The place of each swapped buffer in kTraded.
  size_t most_parameters_ = 0, open_sizes_ = 0;
  LLVMValueRef fork_ = nullptr;
  Registers pointers_;  ///< In the function that is being emitted.
};

}  // namespace

LLVMValueRef emit_entry(Module& m, const Plan& plan, const Routine& routine,
                        const std::string& name, bool profile) {
  return EntryEmitter(m, plan, profile).emit(routine.steps, name);
}

}  // namespace isoform::codegen
