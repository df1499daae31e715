// The part of scalar.h that moves and converts elements. Arithmetic is in scalar.cpp.

#include <bit>
#include <cmath>

#include "codegen/llvm/scalar.h"

namespace isoform::codegen {
namespace {

using enum ElementType;
using enum ir::ScalarOp;

LLVMTypeRef vector_of(LLVMTypeRef element, int lanes) {
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

Lanes cast(Module& m, LLVMOpcode opcode, Lanes x, ElementType to) {
  return {LLVMBuildCast(m.builder(), opcode, x.value, register_type(m, to, x.count()), ""), to};
}

ElementType stored_type(ElementType type) { return type == I1 ? U8 : type; }

Lanes from_memory(Module& m, LLVMValueRef value, ElementType type) {
  return convert(m, {value, stored_type(type)}, type);
}

bool converts_f16(const ir::Target& target) {
  return is_aarch64(target) || target.features.find("+f16c") != std::string::npos;
}

// The 16-bit floats are converted with integer ops where the CPU has no instruction, because the
// library calls that LLVM would make are missing from many systems.

Lanes widen_half(Module& m, Lanes x) {
  const auto u32 = [&](uint64_t bits) { return constant(m, {U32, bits}); };
  if (x.type == F16 && converts_f16(m.target())) {
    LLVMTypeRef half = vector_of(LLVMHalfTypeInContext(m.context()), x.count());
    return cast(m, LLVMFPExt, {LLVMBuildBitCast(m.builder(), x.value, half, ""), F16}, F32);
  }
  const Lanes high = apply(m, ShiftLeft, {cast(m, LLVMZExt, x, U32), u32(16)});
  if (x.type == BF16) return bitcast(m, high, F32);

  const Lanes sign = apply(m, And, {high, u32(0x80000000)});
  const Lanes aligned = apply(m, ShiftRightLogical, {apply(m, Xor, {high, sign}), u32(3)});
  const Lanes rebias = constant(m, ir::Scalar::of_float(F32, 0x1p112));
  const Lanes finite = bitcast(m, apply(m, Multiply, {bitcast(m, aligned, F32), rebias}), U32);
  const Lanes magnitude = apply(m, Select,
                                {apply(m, Lt, {aligned, u32(0x7C00 << 13)}), finite,
                                 apply(m, Or, {aligned, u32(0x7F800000)})});
  return bitcast(m, apply(m, Or, {magnitude, sign}), F32);
}

Lanes narrow_f32(Module& m, Lanes x, ElementType to) {
  if (to == F16 && converts_f16(m.target())) {
    LLVMTypeRef half = vector_of(LLVMHalfTypeInContext(m.context()), x.count());
    return cast(m, LLVMBitCast, {LLVMBuildFPTrunc(m.builder(), x.value, half, ""), F16}, F16);
  }
  const auto with = [&](ir::ScalarOp op, Lanes a, uint32_t b) {
    return apply(m, op, {a, constant(m, {U32, b})});
  };
  const auto drop_rounding_to_even = [&](Lanes bits, int dropped) {
    const Lanes odd = with(And, with(ShiftRightLogical, bits, dropped), 1);
    const Lanes raised = apply(m, Add, {with(Add, bits, (1U << (dropped - 1)) - 1), odd});
    return with(ShiftRightLogical, raised, dropped);
  };
  const Lanes absolute = apply(m, Abs, {x});
  const Lanes magnitude = bitcast(m, absolute, U32);
  Lanes rounded;
  if (to == BF16) {
    rounded = drop_rounding_to_even(magnitude, 16);
  } else {
    const Lanes normal = drop_rounding_to_even(with(Subtract, magnitude, 112 << 23), 13);
    // The last place of 0.5 is the smallest f16, so this sum rounds a subnormal.
    const Lanes sum = apply(m, Add, {absolute, constant(m, ir::Scalar::of_float(F32, 0.5))});
    const Lanes subnormal = with(Subtract, bitcast(m, sum, U32), std::bit_cast<uint32_t>(0.5f));
    rounded = apply(m, Select, {with(Lt, magnitude, 113 << 23), subnormal, normal});
    rounded = with(Minimum, rounded, 0x7C00);
  }
  const Lanes nan = constant(m, {U32, to == BF16 ? 0x7FC0U : 0x7E00U});
  rounded = apply(m, Select, {apply(m, Ne, {x, x}), nan, rounded});
  const Lanes sign = with(And, with(ShiftRightLogical, bitcast(m, x, U32), 16), 0x8000);
  return cast(m, LLVMTrunc, apply(m, Or, {rounded, sign}), to);
}

/// An f32 that rounds to a narrower float as `x` itself would: inexact values are made odd.
Lanes round_to_odd_f32(Module& m, Lanes x) {
  if (x.type == F32 || ir::bit_width(x.type) <= 16) return convert(m, x, F32);
  if (x.type == I64 || x.type == U64) {
    const auto number = [&](int64_t value) {
      return constant(m, ir::Scalar::of_int(x.type, value));
    };
    const Lanes sticky = apply(m, Add, {apply(m, And, {x, number(0x7FF)}), number(0x7FF)});
    const Lanes coarse = apply(m, And, {apply(m, Or, {x, sticky}), number(~0x7FF)});
    const Lanes large = apply(m, Gt, {apply(m, Abs, {x}), number(int64_t{1} << 53)});
    x = apply(m, Select, {large, coarse, x});
  }
  x = convert(m, x, F64);
  const Lanes nearest = convert(m, x, F32);
  const Lanes back = convert(m, nearest, F64);
  const Lanes overshot = apply(m, Gt, {apply(m, Abs, {back}), apply(m, Abs, {x})});
  const Lanes truncated = apply(m, Subtract, {bitcast(m, nearest, U32), convert(m, overshot, U32)});
  return bitcast(m, apply(m, Or, {truncated, convert(m, apply(m, Ne, {back, x}), U32)}), F32);
}

/// Spelled out, because x86 takes LLVM's saturating conversion lane by lane.
Lanes saturate_to_integer(Module& m, Lanes x, ElementType to) {
  const auto number = [&](double value) {
    return constant(m, ir::Scalar::of_float(x.type, value));
  };
  const double end = std::ldexp(1.0, ir::bit_width(to) - (ir::is_signed(to) ? 1 : 0));
  const Lanes lowest = number(ir::is_signed(to) ? -end : 0);
  const Lanes raised = apply(m, Select, {apply(m, Lt, {x, lowest}), lowest, x});
  const Lanes in_range = apply(m, Select, {apply(m, Lt, {x, number(end)}), raised, number(0)});
  const Lanes whole = cast(m, ir::is_signed(to) ? LLVMFPToSI : LLVMFPToUI, in_range, to);
  return apply(m, Select,
               {apply(m, Ge, {x, number(end)}), constant(m, ir::Scalar::highest(to)), whole});
}

}  // namespace

int Lanes::count() const {
  LLVMTypeRef held = LLVMTypeOf(value);
  const bool is_vector = LLVMGetTypeKind(held) == LLVMVectorTypeKind;
  return is_vector ? static_cast<int>(LLVMGetVectorSize(held)) : 1;
}

LLVMTypeRef register_type(const Module& m, ElementType type, int lanes) {
  if (type == F32) return vector_of(LLVMFloatTypeInContext(m.context()), lanes);
  if (type == F64) return vector_of(LLVMDoubleTypeInContext(m.context()), lanes);
  return vector_of(m.int_type(ir::bit_width(type)), lanes);
}

Lanes constant(const Module& m, ir::Scalar value, int lanes) {
  LLVMValueRef bits = LLVMConstInt(m.int_type(ir::bit_width(value.type)), value.bits, false);
  std::vector elements(lanes, LLVMConstBitCast(bits, register_type(m, value.type)));
  return {lanes == 1 ? elements[0] : LLVMConstVector(elements.data(), lanes), value.type};
}

Lanes splat(Module& m, Lanes x, int lanes) {
  return x.count() == lanes ? x : shuffle(m, x, x, std::vector(lanes, 0));
}

Lanes extract(Module& m, Lanes x, int lane) {
  if (x.count() == 1) return x;
  return {LLVMBuildExtractElement(m.builder(), x.value, m.i32(lane), ""), x.type};
}

std::vector<int> counting(int count, int first, int step) {
  std::vector<int> picks(count);
  for (int k = 0; k < count; ++k) picks[k] = first + k * step;
  return picks;
}

Lanes shuffle(Module& m, Lanes a, Lanes b, std::span<const int> picks) {
  const auto as_vector = [&](Lanes x) {
    if (x.count() > 1) return x.value;
    LLVMValueRef empty = LLVMGetPoison(LLVMVectorType(LLVMTypeOf(x.value), 1));
    return LLVMBuildInsertElement(m.builder(), empty, x.value, m.i32(0), "");
  };
  std::vector<LLVMValueRef> mask;
  for (const int pick : picks) {
    mask.push_back(pick < 0 ? LLVMGetPoison(m.int_type(32)) : m.i32(pick));
  }
  LLVMValueRef first = as_vector(a);
  LLVMValueRef second = a.value == b.value ? first : as_vector(b);
  LLVMValueRef picked = LLVMBuildShuffleVector(m.builder(), first, second,
                                               LLVMConstVector(mask.data(), mask.size()), "");
  if (picks.size() == 1) picked = LLVMBuildExtractElement(m.builder(), picked, m.i32(0), "");
  return {picked, a.type};
}

Lanes convert(Module& m, Lanes x, ElementType to) {
  if (x.type == to) return x;
  if (ir::is_narrow_float(x.type)) return convert(m, widen_half(m, x), to);
  if (ir::is_narrow_float(to)) return narrow_f32(m, round_to_odd_f32(m, x), to);
  if (to == I1) return apply(m, Ne, {x, constant(m, {x.type, 0})});
  if (ir::is_float(x.type)) {
    if (!ir::is_float(to)) return saturate_to_integer(m, x, to);
    return cast(m, to == F64 ? LLVMFPExt : LLVMFPTrunc, x, to);
  }
  if (ir::is_float(to)) return cast(m, ir::is_signed(x.type) ? LLVMSIToFP : LLVMUIToFP, x, to);
  LLVMTypeRef type = register_type(m, to, x.count());
  return {LLVMBuildIntCast2(m.builder(), x.value, type, ir::is_signed(x.type), ""), to};
}

Lanes bitcast(Module& m, Lanes x, ElementType to) { return cast(m, LLVMBitCast, x, to); }

LLVMValueRef element_address(Module& m, ElementType type, LLVMValueRef array, LLVMValueRef index) {
  return LLVMBuildGEP2(m.builder(), register_type(m, stored_type(type)), array, &index, 1, "");
}

Lanes load(Module& m, ElementType type, LLVMValueRef address, int lanes, LLVMValueRef mask) {
  LLVMTypeRef stored = register_type(m, stored_type(type), lanes);
  const int alignment = ir::byte_size(type);
  if (mask != nullptr) {
    return from_memory(m,
                       m.intrinsic("llvm.masked.load", {stored, m.pointer_type()},
                                   {address, m.i32(alignment), mask, LLVMConstNull(stored)}),
                       type);
  }
  LLVMValueRef value = LLVMBuildLoad2(m.builder(), stored, address, "");
  LLVMSetAlignment(value, alignment);
  return from_memory(m, value, type);
}

void store(Module& m, Lanes x, LLVMValueRef address) {
  LLVMValueRef value = convert(m, x, stored_type(x.type)).value;
  LLVMSetAlignment(LLVMBuildStore(m.builder(), value, address), ir::byte_size(x.type));
}

}  // namespace isoform::codegen
