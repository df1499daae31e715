#pragma once

// The functions of single elements, as LLVM instructions on scalars or vectors. Everything is
// emitted where the module's builder stands, and adds no basic block.

#include <span>
#include <vector>

#include "codegen/llvm/module.h"
#include "ir/scalar/scalar.h"

namespace isoform::codegen {

/// Elements in a register: an LLVM scalar for one lane, a vector for more. An i1 is LLVM's i1 (a
/// byte in memory). f16 and bf16 are held as their bits in an i16, and computed with in f32.
struct Lanes {
  LLVMValueRef value = nullptr;
  ElementType type = ElementType::F32;

  int count() const;
};

LLVMTypeRef register_type(const Module& m, ElementType type, int lanes = 1);

Lanes constant(const Module& m, ir::Scalar value, int lanes = 1);
/// `x` itself if it already has that many lanes.
Lanes splat(Module& m, Lanes x, int lanes);
Lanes extract(Module& m, Lanes x, int lane);
/// Lane k is lane picks[k] of `a` followed by `b`, or anything where that is negative.
Lanes shuffle(Module& m, Lanes a, Lanes b, std::span<const int> picks);
/// The picks first, first + step, ...
std::vector<int> counting(int count, int first = 0, int step = 1);

/// Any op but Convert and Bitcast. Single lanes are splat to match the other arguments. It gives
/// the interpreter's bits and never traps, whatever is in the lanes.
Lanes apply(Module& m, ir::ScalarOp op, std::vector<Lanes> arguments);
Lanes convert(Module& m, Lanes x, ElementType to);
Lanes bitcast(Module& m, Lanes x, ElementType to);
/// a * b + c, fused where the target can. For sums of products, and for relaxed numerics.
Lanes multiply_add(Module& m, Lanes a, Lanes b, Lanes c);
/// All lanes combined into one, as a tree.
Lanes reduce_lanes(Module& m, ir::ScalarOp combiner, Lanes x);
/// Whether some lane of an i1 holds.
LLVMValueRef any_lane(Module& m, Lanes truths);

/// The address of element `index`, an i64, of an array.
LLVMValueRef element_address(Module& m, ElementType type, LLVMValueRef array, LLVMValueRef index);
/// Consecutive elements. Where a `mask` of i1 lanes is given (for two lanes or more), memory is not
/// touched for its false lanes, which load as zero.
Lanes load(Module& m, ElementType type, LLVMValueRef address, int lanes = 1,
           LLVMValueRef mask = nullptr);
void store(Module& m, Lanes x, LLVMValueRef address);

}  // namespace isoform::codegen
