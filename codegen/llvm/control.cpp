#include "codegen/llvm/control.h"

#include <llvm/IR/Instructions.h>
#include <llvm/IR/MDBuilder.h>

namespace isoform::codegen {
namespace {

LLVMValueRef current_function(const Module& m) {
  return LLVMGetBasicBlockParent(LLVMGetInsertBlock(m.builder()));
}

LLVMTypeRef procedure_type(const Module& m, std::vector<LLVMTypeRef> parameters) {
  return LLVMFunctionType(m.void_type(), parameters.data(), parameters.size(), /*IsVarArg=*/0);
}

void add_incoming(const Registers& phis, Registers values, LLVMBasicBlockRef from) {
  for (size_t k = 0; k < phis.size(); ++k) LLVMAddIncoming(phis[k], &values[k], &from, 1);
}

Registers add_phis(Module& m, const Registers& values, LLVMBasicBlockRef from) {
  Registers phis;
  for (LLVMValueRef value : values) {
    phis.push_back(LLVMBuildPhi(m.builder(), LLVMTypeOf(value), ""));
  }
  add_incoming(phis, values, from);
  return phis;
}

}  // namespace

LLVMValueRef begin_function(Module& m, const std::string& name,
                            std::vector<LLVMTypeRef> parameters) {
  LLVMValueRef function =
      LLVMAddFunction(m.get(), name.c_str(), procedure_type(m, std::move(parameters)));
  LLVMSetLinkage(function, LLVMInternalLinkage);
  m.add_attribute(function, "nounwind");
  LLVMPositionBuilderAtEnd(m.builder(),
                           LLVMAppendBasicBlockInContext(m.context(), function, "start"));
  return function;
}

void emit_call(Module& m, LLVMValueRef function, Registers arguments) {
  std::vector<LLVMTypeRef> types;
  for (LLVMValueRef argument : arguments) types.push_back(LLVMTypeOf(argument));
  LLVMBuildCall2(m.builder(), procedure_type(m, std::move(types)), function, arguments.data(),
                 arguments.size(), "");
}

LLVMBasicBlockRef add_block(Module& m, const char* name) {
  return LLVMAppendBasicBlockInContext(m.context(), current_function(m), name);
}

LLVMValueRef slot_address(Module& m, LLVMValueRef pointers, size_t k) {
  LLVMValueRef position = m.i64(static_cast<int64_t>(k));
  return LLVMBuildGEP2(m.builder(), m.pointer_type(), pointers, &position, 1, "");
}

LLVMValueRef load_slot(Module& m, LLVMValueRef pointers, size_t k) {
  return LLVMBuildLoad2(m.builder(), m.pointer_type(), slot_address(m, pointers, k), "");
}

LLVMValueRef stack_slot(Module& m, LLVMTypeRef type, int alignment) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(m.builder());
  LLVMBasicBlockRef start = LLVMGetEntryBasicBlock(current_function(m));
  LLVMPositionBuilder(m.builder(), start, LLVMGetFirstInstruction(start));
  LLVMValueRef slot = LLVMBuildAlloca(m.builder(), type, "");
  LLVMSetAlignment(slot, alignment);
  LLVMPositionBuilderAtEnd(m.builder(), here);
  return slot;
}

Registers emit_loop(Module& m, LLVMValueRef begin, LLVMValueRef end, int64_t step,
                    const Registers& initial,
                    const std::function<Registers(LLVMValueRef index, const Registers&)>& body) {
  if (LLVMIsAConstantInt(begin) != nullptr && LLVMIsAConstantInt(end) != nullptr) {
    const int64_t span = LLVMConstIntGetSExtValue(end) - LLVMConstIntGetSExtValue(begin);
    if (span <= 0) return initial;
    if (span <= step) return body(begin, initial);
  }
  LLVMBuilderRef b = m.builder();
  LLVMBasicBlockRef before = LLVMGetInsertBlock(b);
  LLVMBasicBlockRef loop = add_block(m, "loop");
  LLVMValueRef enters = m.less(begin, end);

  LLVMPositionBuilderAtEnd(b, loop);
  LLVMValueRef index = add_phis(m, {begin}, before)[0];
  const Registers carried = add_phis(m, initial, before);
  const Registers next = body(index, carried);
  LLVMValueRef next_index = m.add(index, m.i64(step));
  LLVMBasicBlockRef latch = LLVMGetInsertBlock(b);
  add_incoming({index}, {next_index}, latch);
  add_incoming(carried, next, latch);
  LLVMBasicBlockRef after = add_block(m, "done");
  LLVMBuildCondBr(b, m.less(next_index, end), loop, after);

  LLVMPositionBuilderAtEnd(b, before);
  LLVMBuildCondBr(b, enters, loop, after);
  LLVMPositionBuilderAtEnd(b, after);
  const Registers last = add_phis(m, initial, before);
  add_incoming(last, next, latch);
  return last;
}

void emit_loop(Module& m, LLVMValueRef begin, LLVMValueRef end, int64_t step,
               const std::function<void(LLVMValueRef index)>& body) {
  emit_loop(m, begin, end, step, {}, [&](LLVMValueRef index, const Registers&) {
    body(index);
    return Registers{};
  });
}

void emit_when(Module& m, LLVMValueRef condition, const std::function<void()>& body) {
  const auto run = [&] {
    body();
    return Registers{};
  };
  emit_if(m, condition, run, [] { return Registers{}; });
}

Registers digits_of(Module& m, LLVMValueRef number, const Registers& sizes) {
  Registers digits(sizes.size(), number);
  for (size_t k = sizes.size(); k-- > 1;) {
    digits[k - 1] = m.divide(digits[k], sizes[k]);
    digits[k] = m.subtract(digits[k], m.multiply(digits[k - 1], sizes[k]));
  }
  return digits;
}

Registers emit_if(Module& m, LLVMValueRef condition, const std::function<Registers()>& then,
                  const std::function<Registers()>& otherwise) {
  if (LLVMIsAConstantInt(condition) != nullptr) return LLVMIsNull(condition) ? otherwise() : then();
  LLVMBuilderRef b = m.builder();
  LLVMBasicBlockRef first = add_block(m, "then");
  LLVMBasicBlockRef second = add_block(m, "else");
  LLVMBasicBlockRef join = add_block(m, "join");
  LLVMBuildCondBr(b, condition, first, second);
  const auto side = [&](LLVMBasicBlockRef& block, const std::function<Registers()>& body) {
    LLVMPositionBuilderAtEnd(b, block);
    const Registers values = body();
    block = LLVMGetInsertBlock(b);
    LLVMBuildBr(b, join);
    return values;
  };
  const Registers on_true = side(first, then);
  const Registers on_false = side(second, otherwise);
  LLVMPositionBuilderAtEnd(b, join);
  const Registers values = add_phis(m, on_true, first);
  add_incoming(values, on_false, second);
  return values;
}

LLVMValueRef select_usual(Module& m, LLVMValueRef condition, LLVMValueRef usual,
                          LLVMValueRef rare) {
  LLVMValueRef select = LLVMBuildSelect(m.builder(), condition, usual, rare, "");
  if (auto* made = llvm::dyn_cast<llvm::SelectInst>(llvm::unwrap(select))) {
    made->setMetadata(llvm::LLVMContext::MD_prof,
                      llvm::MDBuilder(made->getContext()).createLikelyBranchWeights());
  }
  return select;
}

}  // namespace isoform::codegen
