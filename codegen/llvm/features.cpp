#include "codegen/llvm/features.h"

#include <set>
#include <span>

#include "codegen/llvm/module.h"
#include "support/text.h"

namespace isoform::codegen {
namespace {

constexpr FeatureWord kLeaf1Ecx = "call i32 @isoform.cpuid(i32 1, i32 0, i32 2)";
constexpr FeatureWord kLeaf7Ebx = "call i32 @isoform.cpuid(i32 7, i32 0, i32 1)";
constexpr FeatureWord kLeaf7Ecx = "call i32 @isoform.cpuid(i32 7, i32 0, i32 2)";
constexpr FeatureWord kLeaf7Edx = "call i32 @isoform.cpuid(i32 7, i32 0, i32 3)";
constexpr FeatureWord kLeaf71Eax = "call i32 @isoform.cpuid(i32 7, i32 1, i32 0)";
constexpr FeatureWord kLeaf71Edx = "call i32 @isoform.cpuid(i32 7, i32 1, i32 3)";
constexpr FeatureWord kExtendedEcx = "call i32 @isoform.cpuid(i32 u0x80000001, i32 0, i32 2)";
constexpr FeatureWord kSavedRegisters = "call i32 @isoform.xcr0()";
constexpr FeatureWord kHwcap = "call i32 @isoform.hwcap(i64 16)";
constexpr FeatureWord kHwcap2 = "call i32 @isoform.hwcap(i64 26)";

constexpr FeatureBit kX86Features[] = {
    // clang-format off
    {"sse3", kLeaf1Ecx, 0}, {"ssse3", kLeaf1Ecx, 9}, {"fma", kLeaf1Ecx, 12},
    {"sse4.1", kLeaf1Ecx, 19}, {"sse4.2", kLeaf1Ecx, 20}, {"movbe", kLeaf1Ecx, 22},
    {"popcnt", kLeaf1Ecx, 23}, {"avx", kLeaf1Ecx, 28}, {"avx", kSavedRegisters, 2},
    {"f16c", kLeaf1Ecx, 29}, {"bmi", kLeaf7Ebx, 3}, {"avx2", kLeaf7Ebx, 5}, {"bmi2", kLeaf7Ebx, 8},
    {"lzcnt", kExtendedEcx, 5},
    {"avx512f", kLeaf7Ebx, 16}, {"avx512f", kSavedRegisters, 7}, {"avx512dq", kLeaf7Ebx, 17},
    {"avx512cd", kLeaf7Ebx, 28}, {"avx512bw", kLeaf7Ebx, 30}, {"avx512vl", kLeaf7Ebx, 31},
    {"avx512vbmi", kLeaf7Ecx, 1}, {"avx512vnni", kLeaf7Ecx, 11},
    {"avx512ifma", kLeaf7Ebx, 21, false}, {"avx512vbmi2", kLeaf7Ecx, 6, false},
    {"avx512bitalg", kLeaf7Ecx, 12, false}, {"avx512vpopcntdq", kLeaf7Ecx, 14, false},
    {"avx512fp16", kLeaf7Edx, 23, false}, {"avx512bf16", kLeaf71Eax, 5, false},
    {"gfni", kLeaf7Ecx, 8, false}, {"avxvnni", kLeaf71Eax, 4},
    {"avxifma", kLeaf71Eax, 23, false}, {"avxvnniint8", kLeaf71Edx, 4, false},
    {"avxneconvert", kLeaf71Edx, 5, false}, {"sse4a", kExtendedEcx, 6, false},
    {"xop", kExtendedEcx, 11, false}, {"fma4", kExtendedEcx, 16, false},
    {"tbm", kExtendedEcx, 21, false},
    // clang-format on
};

constexpr FeatureBit kArmFeatures[] = {
    {"fullfp16", kHwcap, 10}, {"rdm", kHwcap, 12},     {"complxnum", kHwcap, 14},
    {"sha3", kHwcap, 17},     {"dotprod", kHwcap, 20}, {"sve", kHwcap, 22},
    {"fp16fml", kHwcap, 23},  {"sve2", kHwcap2, 1},    {"i8mm", kHwcap2, 13},
    {"bf16", kHwcap2, 14},
};

/// These need no check: a CPU without `prefetchw` skips it, and "evex512" is part of AVX-512.
constexpr std::string_view kUncheckedFeatures[] = {"prfchw", "evex512"};

}  // namespace

bool has_feature(const ir::Target& target, std::string_view feature) {
  return (target.features + ",").find("+" + std::string(feature) + ",") != std::string::npos;
}

std::vector<FeatureBit> feature_bits(const ir::Target& target) {
  const auto table = is_aarch64(target) ? std::span<const FeatureBit>(kArmFeatures) : kX86Features;
  std::vector<FeatureBit> bits(table.begin(), table.end());
  std::erase_if(bits, [&](const FeatureBit& bit) { return !has_feature(target, bit.feature); });
  return bits;
}

std::string used_features(const ir::Target& target) {
  std::set<std::string_view> used;
  for (const FeatureBit& bit : feature_bits(target)) {
    if (bit.is_used) used.insert(bit.feature);
  }
  // It would add nothing, and shut out the CPUs that have only the other.
  if (used.contains("avx512vnni")) used.erase("avxvnni");
  for (const std::string_view feature : kUncheckedFeatures) {
    if (has_feature(target, feature)) used.insert(feature);
  }
  return joined(used, ",", [](std::string_view feature) { return "+" + std::string(feature); });
}

std::string baseline_cpu(const ir::Target& target) {
  return is_aarch64(target) ? "generic" : "x86-64";
}

bool may_use_sse4a(std::string_view code) {
  // extrq, insertq, movntsd and movntss: a prefix, perhaps REX, 0F and the opcode.
  for (size_t at = 2; at + 1 < code.size(); ++at) {
    if (code[at] != '\x0F') continue;
    const char prefix = code[(code[at - 1] & 0xF0) == 0x40 ? at - 2 : at - 1],
               opcode = code[at + 1];
    if ((opcode == '\x78' || opcode == '\x79') && (prefix == '\x66' || prefix == '\xF2'))
      return true;
    if (opcode == '\x2B' && (prefix == '\xF2' || prefix == '\xF3')) return true;
  }
  return false;
}

}  // namespace isoform::codegen
