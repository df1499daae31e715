#pragma once

// An LLVM module under construction. The back end speaks to LLVM through its C interface, whose
// headers cost nothing to include.

#include <llvm-c/Core.h>

#include <initializer_list>
#include <string_view>

#include "ir/target.h"
#include "isoform/enums.h"

namespace isoform::codegen {

inline bool is_aarch64(const ir::Target& target) { return target.triple.starts_with("aarch64"); }

class Module {
 public:
  Module(ir::Target target, Numerics numerics, bool orders_zeros);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  const ir::Target& target() const { return target_; }
  Numerics numerics() const { return numerics_; }
  /// Whether a maximum or minimum must tell -0 from +0.
  bool orders_zeros() const { return orders_zeros_; }

  LLVMContextRef context() const { return context_; }
  LLVMModuleRef get() const { return module_; }
  /// The one builder, for LLVMBuild* calls.
  LLVMBuilderRef builder() const { return builder_; }

  LLVMTypeRef pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }
  LLVMTypeRef int_type(int bits = 64) const { return LLVMIntTypeInContext(context_, bits); }
  LLVMTypeRef void_type() const { return LLVMVoidTypeInContext(context_); }
  LLVMValueRef i64(int64_t value) const { return LLVMConstInt(int_type(), value, true); }
  LLVMValueRef i32(int64_t value) const { return LLVMConstInt(int_type(32), value, true); }

  // Arithmetic on i64 indices, which must not overflow. Constants are folded.
  LLVMValueRef add(LLVMValueRef a, LLVMValueRef b) { return LLVMBuildNSWAdd(builder_, a, b, ""); }
  LLVMValueRef scale(LLVMValueRef a, int64_t by) {
    return LLVMBuildNSWMul(builder_, a, i64(by), "");
  }
  LLVMValueRef less(LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildICmp(builder_, LLVMIntSLT, a, b, "");
  }
  LLVMValueRef subtract(LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildNSWSub(builder_, a, b, "");
  }
  LLVMValueRef multiply(LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildNSWMul(builder_, a, b, "");
  }
  LLVMValueRef select(LLVMValueRef truth, LLVMValueRef a, LLVMValueRef b) {
    return LLVMBuildSelect(builder_, truth, a, b, "");
  }
  LLVMValueRef at_most(LLVMValueRef a, LLVMValueRef limit) {
    return select(less(a, limit), a, limit);
  }
  LLVMValueRef at_most(LLVMValueRef a, int64_t limit) { return at_most(a, i64(limit)); }
  /// Of a count that is not negative.
  LLVMValueRef divide(LLVMValueRef a, LLVMValueRef b) { return LLVMBuildUDiv(builder_, a, b, ""); }
  LLVMValueRef blocks(LLVMValueRef count, int64_t size) {
    return divide(add(count, i64(size - 1)), i64(size));
  }

  /// Asks for a cache line in the second level. The address may be anywhere.
  void prefetch(LLVMValueRef address, bool for_writing = false);

  /// Calls an intrinsic, such as "llvm.fma", at the given overloaded types.
  LLVMValueRef intrinsic(std::string_view name, std::initializer_list<LLVMTypeRef> overloads,
                         std::initializer_list<LLVMValueRef> arguments);
  /// Adds an attribute such as "noalias" to a function: to parameter k at place k + 1.
  void add_attribute(LLVMValueRef function, std::string_view name,
                     LLVMAttributeIndex place = LLVMAttributeFunctionIndex);

 private:
  ir::Target target_;
  Numerics numerics_;
  bool orders_zeros_;
  LLVMContextRef context_;
  LLVMModuleRef module_;
  LLVMBuilderRef builder_;
};

}  // namespace isoform::codegen
