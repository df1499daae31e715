#include "codegen/llvm/dots.h"

#include <fmt/core.h>

#include "codegen/llvm/features.h"

namespace isoform::codegen {
namespace {

using enum ElementType;

constexpr int kLeastBits = 128;

LLVMValueRef as_words(Module& m, Lanes x, int words) {
  return LLVMBuildBitCast(m.builder(), x.value, register_type(m, I32, words), "");
}

Lanes repeated(Module& m, Lanes run, int times) {
  const Lanes words = splat(m, {as_words(m, run, 1), I32}, times);
  const LLVMTypeRef type = register_type(m, run.type, run.count() * times);
  return {LLVMBuildBitCast(m.builder(), words.value, type, ""), run.type};
}

Lanes one_by_one(Module& m, Lanes run, Lanes runs, int terms, Lanes sums) {
  for (int k = 0; k < terms; ++k) {
    const Lanes column = sums.count() == 1
                             ? extract(m, runs, k)
                             : shuffle(m, runs, runs, counting(sums.count(), k, terms));
    sums = multiply_add(m, splat(m, convert(m, extract(m, run, k), sums.type), sums.count()),
                        convert(m, column, sums.type), sums);
  }
  return sums;
}

}  // namespace

std::vector<ir::DotInstruction> dot_instructions(const ir::Target& target) {
  std::vector<ir::DotInstruction> dots;
  if (is_aarch64(target)) {
    if (has_feature(target, "dotprod")) dots = {{I8, I8}, {U8, U8}};
    return dots;
  }
  const int bytes = target.vector_bytes;
  if (bytes > 16 && !has_feature(target, bytes == 64 ? "avx512bw" : "avx2")) return dots;
  const bool has_vnni =
      has_feature(target, "avx512vnni") || (bytes < 64 && has_feature(target, "avxvnni"));
  constexpr double kWithAddition = 1.3;  // VNNI has both in one instruction.
  dots.push_back({I16, I16, has_vnni ? 1 : kWithAddition});
  constexpr double kInTwoSteps = 2.1;
  if (has_vnni) dots.push_back({U8, I8});
  if (!has_vnni && bytes > 16) dots.push_back({U8, I8, kInTwoSteps, /*saturates=*/true});
  return dots;
}

Lanes add_products(Module& m, Lanes run, Lanes runs, const std::array<ir::DotOperand, 2>& kinds,
                   Lanes sums) {
  const int terms = run.count();
  const int lanes = sums.count(), bits = lanes * ir::bit_width(I32);
  if (bits < kLeastBits) return one_by_one(m, run, runs, terms, sums);
  const ir::DotInstruction& dot = *m.target().dot_for(kinds[0], kinds[1], terms);
  const bool is_run_first = dot.takes(kinds[0], kinds[1]);
  Lanes a = repeated(m, convert(m, run, is_run_first ? dot.a : dot.b), lanes);
  Lanes b = convert(m, runs, is_run_first ? dot.b : dot.a);
  if (!is_run_first) std::swap(a, b);

  if (is_aarch64(m.target())) {
    return {
        m.intrinsic(dot.a == I8 ? "llvm.aarch64.neon.sdot" : "llvm.aarch64.neon.udot",
                    {LLVMTypeOf(sums.value), LLVMTypeOf(a.value)}, {sums.value, a.value, b.value}),
        sums.type};
  }
  if (dot.saturates) {
    const std::string_view pairs = bits == 512   ? "llvm.x86.avx512.pmaddubs.w.512"
                                   : bits == 256 ? "llvm.x86.avx2.pmadd.ub.sw"
                                                 : "llvm.x86.ssse3.pmadd.ub.sw.128";
    a = {m.intrinsic(pairs, {}, {a.value, b.value}), I16};
    b = constant(m, {I16, 1}, a.count());
  } else if (dot.a == U8) {
    return {m.intrinsic(fmt::format("llvm.x86.avx512.vpdpbusd.{}", bits), {},
                        {sums.value, as_words(m, a, lanes), as_words(m, b, lanes)}),
            sums.type};
  }
  const std::string_view name = bits == 512   ? "llvm.x86.avx512.pmaddw.d.512"
                                : bits == 256 ? "llvm.x86.avx2.pmadd.wd"
                                              : "llvm.x86.sse2.pmadd.wd";
  return apply(m, ir::ScalarOp::Add,
               {sums, {m.intrinsic(name, {}, {a.value, b.value}), sums.type}});
}

}  // namespace isoform::codegen
