#include "codegen/llvm/entry.h"

#include <cstddef>
#include <map>

#include "codegen/llvm/control.h"
#include "codegen/llvm/kernel.h"
#include "codegen/llvm/scalar.h"
#include "runtime/abi.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

/// The parameters of a runtime::Entry.
enum EntryParameter { kArguments, kResults, kConstants, kWorkspace, kHost, kEntryParameters };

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
    prepare(steps);
    entry_ = begin_function(m_, name, std::vector(kEntryParameters, m_.pointer_type()));
    LLVMSetLinkage(entry_, LLVMExternalLinkage);
    closure_ = stack_slot(m_, LLVMArrayType2(m_.pointer_type(), most_parameters_));
    for (auto& [buffer, slot] : traded_) {
      slot = stack_slot(m_, m_.pointer_type());
      LLVMBuildStore(m_.builder(), first_address(buffer), slot);
    }
    emit_steps(steps);
    LLVMBuildRetVoid(m_.builder());
    return entry_;
  }

 private:
  /// Defines the functions that the steps call.
  void prepare(const Steps& steps) {
    for (const Step& step : steps) {
      for (const Steps& body : step.bodies) prepare(body);
      if (step.kind == Step::Kind::Swap) {
        for (const BufferId buffer : step.buffers) traded_[buffer] = nullptr;
      }
      if (step.kind != Step::Kind::Run || kernels_.contains(step.kernel)) continue;
      const Kernel& kernel = plan_.kernels[step.kernel];
      kernels_[step.kernel] =
          emit_kernel(m_, kernel, fmt::format("k{}.{}", step.kernel, kernel.name));
      most_parameters_ = std::max(most_parameters_, kernel.parameters.size());
      if (kernel.shares > 1 && fork_ == nullptr) fork_ = emit_fork(m_);
    }
  }

  LLVMValueRef parameter(EntryParameter which) const { return LLVMGetParam(entry_, which); }

  LLVMValueRef first_address(BufferId id) {
    const Buffer& buffer = plan_.buffers[id];
    switch (buffer.place) {
      case Buffer::Place::Argument:
      case Buffer::Place::Weight:
        return load_pointer(m_, parameter(kArguments), buffer.index * sizeof(void*));
      case Buffer::Place::Result:
        return load_pointer(m_, parameter(kResults), buffer.index * sizeof(void*));
      case Buffer::Place::Constants:
        return byte_address(m_, parameter(kConstants), buffer.index);
      case Buffer::Place::Workspace:
        return byte_address(m_, parameter(kWorkspace), buffer.index);
    }
    bug("unknown place of a buffer");
  }

  LLVMValueRef address(BufferId id) {
    const auto slot = traded_.find(id);
    return slot == traded_.end() ? first_address(id) : load_pointer(m_, slot->second);
  }

  Lanes load_scalar(BufferId id) { return load(m_, plan_.buffers[id].element, address(id)); }

  void emit_steps(const Steps& steps) {
    for (const Step& step : steps) {
      switch (step.kind) {
        case Step::Kind::Run:
          emit_run(step);
          break;
        case Step::Kind::Swap:
          emit_swap(step.buffers[0], step.buffers[1]);
          break;
        case Step::Kind::While:
          emit_while(step);
          break;
        case Step::Kind::Case:
          emit_case(step);
          break;
        case Step::Kind::Fallback:
          emit_fallback(step);
          break;
      }
    }
  }

  void emit_run(const Step& step) {
    for (size_t k = 0; k < step.buffers.size(); ++k) {
      LLVMValueRef array = address(step.buffers[k]);
      LLVMBuildStore(m_.builder(), array, byte_address(m_, closure_, k * sizeof(void*)));
    }
    LLVMValueRef task = kernels_.at(step.kernel);
    if (const int shares = plan_.kernels[step.kernel].shares; shares > 1) {
      emit_call(m_, fork_, {parameter(kHost), task, closure_, m_.i64(shares)});
    } else {
      emit_call(m_, task, {closure_, m_.i64(0)});
    }
    if (!profile_) return;
    LLVMValueRef user = load_pointer(m_, parameter(kHost), offsetof(runtime::Host, user));
    emit_call(m_, load_pointer(m_, parameter(kHost), offsetof(runtime::Host, kernel_done)),
              {user, m_.i64(step.kernel)});
  }

  void emit_swap(BufferId a, BufferId b) {
    const Registers before{address(a), address(b)};
    LLVMBuildStore(m_.builder(), before[1], traded_.at(a));
    LLVMBuildStore(m_.builder(), before[0], traded_.at(b));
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
  std::map<int, LLVMValueRef> kernels_;
  std::map<BufferId, LLVMValueRef> traded_;  ///< Where the address of a swapped buffer is kept.
  size_t most_parameters_ = 0;
  LLVMValueRef fork_ = nullptr;
  LLVMValueRef entry_ = nullptr;
  LLVMValueRef closure_ = nullptr;
};

}  // namespace

LLVMValueRef emit_entry(Module& m, const Plan& plan, const Routine& routine,
                        const std::string& name, bool profile) {
  return EntryEmitter(m, plan, profile).emit(routine.steps, name);
}

}  // namespace isoform::codegen
