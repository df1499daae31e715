#include "codegen/llvm/routines.h"

#include "codegen/llvm/control.h"
#include "codegen/llvm/order.h"
#include "lapack/lapack.h"

namespace isoform::codegen {
namespace {

void emit_lapack(Module& m, const ir::RoutineCall& call, std::span<const Array> arrays) {
  Registers arguments, lengths;
  for (const ir::RoutineCall::Argument& argument : call.arguments) {
    if (argument.is_memory()) {
      arguments.push_back(arrays[argument.value].address);
      continue;
    }
    LLVMBuildStore(m.builder(), m.i32(argument.value),
                   arguments.emplace_back(stack_slot(m, m.int_type(32))));
    if (argument.kind == ir::RoutineCall::Argument::Kind::Letter) lengths.push_back(m.i64(1));
  }
  LLVMValueRef table = LLVMGetNamedGlobal(m.get(), lapack::kTableSymbol);
  if (table == nullptr) table = LLVMAddGlobal(m.get(), m.pointer_type(), lapack::kTableSymbol);
  emit_call(m, load_slot(m, table, call.lapack_number()), ir::join(arguments, lengths));
}

}  // namespace

void emit_routine(Module& m, const ir::RoutineCall& call, std::span<const Array> arrays) {
  if (call.is_lapack()) return emit_lapack(m, call, arrays);
  const auto value = [&](size_t k) { return call.arguments[k].value; };
  emit_order(m, arrays[value(0)], arrays[value(1)].address, value(2), value(3),
             arrays[value(4)].address);
}

}  // namespace isoform::codegen
