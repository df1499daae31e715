#include "codegen/llvm/totals.h"

namespace isoform::codegen {

using ir::ScalarOp;

void Totals::add(size_t position, ElementType type, int lanes, LLVMValueRef address) {
  totals_.push_back({position, type, lanes, address});
}

void Totals::clear() const {
  for (const auto& [position, type, lanes, address] : totals_) {
    store(m_, constant(m_, ir::identity(ScalarOp::Add, type), lanes), address);
  }
}

Registers Totals::take(Registers sums) const {
  constexpr int64_t kFewBlocks = 16;  // Their roundings are small beside those within a block.
  for (const auto& [position, type, lanes, address] : totals_) {
    const Lanes block{sums[position], type}, before = load(m_, type, address, lanes);
    const Lanes after = apply(m_, ScalarOp::Add, {before, block});
    store(m_, after, address);
    Lanes lost = constant(m_, ir::identity(ScalarOp::Add, type), lanes);
    if (blocks_.count > kFewBlocks) {
      const Lanes taken = apply(m_, ScalarOp::Subtract, {after, before});
      lost = apply(m_, ScalarOp::Subtract, {block, taken});
      // Otherwise an infinite total would turn into NaN.
      const Lanes is_finite = apply(m_, ScalarOp::IsFinite, {lost});
      lost = apply(m_, ScalarOp::Select, {is_finite, lost, constant(m_, {type, 0})});
    }
    sums[position] = lost.value;
  }
  return sums;
}

Registers Totals::finish(Registers sums) const {
  for (const auto& [position, type, lanes, address] : totals_) {
    const Lanes total = load(m_, type, address, lanes);
    sums[position] = apply(m_, ScalarOp::Add, {total, {sums[position], type}}).value;
  }
  return sums;
}

Registers Totals::loop(LLVMValueRef end, int64_t step, const Registers& sums,
                       const Round& round) const {
  const int64_t span = blocks_.rounds * step;
  const bool is_even =
      LLVMIsAConstantInt(end) != nullptr && LLVMConstIntGetSExtValue(end) % span == 0;
  const auto block = [&](LLVMValueRef begin, const Registers& carried) {
    LLVMValueRef next = m_.add(begin, m_.i64(span));
    return take(emit_loop(m_, begin, is_even ? next : m_.at_most(next, end), step, carried, round));
  };
  return emit_loop(m_, m_.i64(0), end, span, sums, block);
}

}  // namespace isoform::codegen
