#include "codegen/llvm/zero_blocks.h"

namespace isoform::codegen {
namespace {

using ir::ScalarOp;

LLVMValueRef both(Module& m, LLVMValueRef first, const std::function<LLVMValueRef()>& second) {
  return emit_if(
      m, first, [&] { return Registers{second()}; }, [&] { return Registers{first}; })[0];
}

/// Whether `is_odd` holds of none of the block's vectors at every `step`th step. The last is pulled
/// back to end with the block.
LLVMValueRef has_none(Module& m, const FactorBlock& block, LLVMValueRef begin, LLVMValueRef end,
                      int step, const std::function<Lanes(Lanes)>& is_odd) {
  LLVMValueRef last = m.add(end, m.i64(-step));
  const Registers found = emit_loop(
      m, begin, end, step, {constant(m, {ElementType::I1, 0}, block.lanes).value},
      [&](LLVMValueRef k, const Registers& before) {
        LLVMValueRef offset =
            m.scale(LLVMBuildSelect(m.builder(), m.less(k, last), k, last, ""), block.stride);
        Lanes any{before[0], ElementType::I1};
        for (LLVMValueRef start : block.starts) {
          LLVMValueRef at = element_address(m, block.element, start, offset);
          any = apply(m, ScalarOp::Or, {any, is_odd(load(m, block.element, at, block.lanes))});
        }
        return Registers{any.value};
      });
  return LLVMBuildNot(m.builder(), any_lane(m, {found[0], ElementType::I1}), "");
}

}  // namespace

LLVMValueRef adds_nothing(Module& m, const FactorBlock& a, const FactorBlock& b, LLVMValueRef begin,
                          LLVMValueRef end, LLVMValueRef checked) {
  const auto is_not_zero = [&](Lanes x) {
    return apply(m, ScalarOp::Ne, {x, constant(m, {x.type, 0})});
  };
  const auto is_not_finite = [&](Lanes x) {
    return is_not_zero(apply(m, ScalarOp::Subtract, {x, x}));
  };
  const auto is_finite = [&] {
    constexpr int64_t kAboveAddresses = int64_t{1} << 48;
    LLVMValueRef start = element_address(m, b.element, b.starts[0], m.scale(begin, b.stride));
    LLVMValueRef block = m.add(LLVMBuildPtrToInt(m.builder(), start, m.int_type(), ""),
                               m.scale(LLVMBuildSub(m.builder(), end, begin, ""), kAboveAddresses));
    LLVMValueRef known = load(m, ElementType::I64, checked).value;
    LLVMValueRef is_known = LLVMBuildICmp(m.builder(), LLVMIntEQ, block, known, "");
    const auto look = [&] {
      LLVMValueRef holds = has_none(m, b, begin, end, 1, is_not_finite);
      LLVMBuildStore(m.builder(), LLVMBuildSelect(m.builder(), holds, block, known, ""), checked);
      return Registers{holds};
    };
    return emit_if(m, is_known, [&] { return Registers{is_known}; }, look)[0];
  };
  // One element tells most blocks apart.
  const Lanes first = load(m, a.element, element_address(m, a.element, a.starts.back(), begin));
  LLVMValueRef is_zero = both(m, LLVMBuildNot(m.builder(), is_not_zero(first).value, ""),
                              [&] { return has_none(m, a, begin, end, a.lanes, is_not_zero); });
  return both(m, is_zero, is_finite);
}

}  // namespace isoform::codegen
