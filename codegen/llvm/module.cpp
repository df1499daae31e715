#include "codegen/llvm/module.h"

#include <vector>

namespace isoform::codegen {

Module::Module(ir::Target target, Numerics numerics, bool orders_zeros)
    : target_(std::move(target)),
      numerics_(numerics),
      orders_zeros_(orders_zeros),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext("isoform", context_)),
      builder_(LLVMCreateBuilderInContext(context_)) {
  LLVMSetTarget(module_, target_.triple.c_str());
}

Module::~Module() {
  LLVMDisposeBuilder(builder_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

LLVMValueRef Module::intrinsic(std::string_view name, std::initializer_list<LLVMTypeRef> overloads,
                               std::initializer_list<LLVMValueRef> arguments) {
  std::vector<LLVMTypeRef> types(overloads);
  std::vector<LLVMValueRef> values(arguments);
  LLVMValueRef function = LLVMGetIntrinsicDeclaration(
      module_, LLVMLookupIntrinsicID(name.data(), name.size()), types.data(), types.size());
  return LLVMBuildCall2(builder_, LLVMGlobalGetValueType(function), function, values.data(),
                        values.size(), "");
}

void Module::prefetch(LLVMValueRef address, bool for_writing) {
  intrinsic("llvm.prefetch", {pointer_type()},
            {address, i32(for_writing), /*locality=*/i32(2), /*data=*/i32(1)});
}

void Module::add_attribute(LLVMValueRef function, std::string_view name, LLVMAttributeIndex place) {
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  LLVMAddAttributeAtIndex(function, place, LLVMCreateEnumAttribute(context_, kind, 0));
}

}  // namespace isoform::codegen
