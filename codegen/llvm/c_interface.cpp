#include "codegen/llvm/c_interface.h"

#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>

#include <map>
#include <mutex>
#include <span>
#include <string>

#include "codegen/llvm/machine.h"
#include "runtime/c_interface.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

/// A word in which the CPU or the system reports features, as the IR call that gives it.
using FeatureWord = std::string_view;

struct FeatureBit {
  std::string_view feature;
  FeatureWord word;
  int bit;
};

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

/// The features whose instructions LLVM may select for a kernel.
constexpr FeatureBit kX86Features[] = {
    {"sse3", kLeaf1Ecx, 0},          {"ssse3", kLeaf1Ecx, 9},
    {"fma", kLeaf1Ecx, 12},          {"sse4.1", kLeaf1Ecx, 19},
    {"sse4.2", kLeaf1Ecx, 20},       {"movbe", kLeaf1Ecx, 22},
    {"popcnt", kLeaf1Ecx, 23},       {"avx", kLeaf1Ecx, 28},
    {"f16c", kLeaf1Ecx, 29},         {"bmi", kLeaf7Ebx, 3},
    {"avx2", kLeaf7Ebx, 5},          {"bmi2", kLeaf7Ebx, 8},
    {"avx512f", kLeaf7Ebx, 16},      {"avx512dq", kLeaf7Ebx, 17},
    {"avx512ifma", kLeaf7Ebx, 21},   {"avx512cd", kLeaf7Ebx, 28},
    {"avx512bw", kLeaf7Ebx, 30},     {"avx512vl", kLeaf7Ebx, 31},
    {"avx512vbmi", kLeaf7Ecx, 1},    {"avx512vbmi2", kLeaf7Ecx, 6},
    {"gfni", kLeaf7Ecx, 8},          {"avx512vnni", kLeaf7Ecx, 11},
    {"avx512bitalg", kLeaf7Ecx, 12}, {"avx512vpopcntdq", kLeaf7Ecx, 14},
    {"avx512fp16", kLeaf7Edx, 23},   {"avxvnni", kLeaf71Eax, 4},
    {"avx512bf16", kLeaf71Eax, 5},   {"avxifma", kLeaf71Eax, 23},
    {"avxvnniint8", kLeaf71Edx, 4},  {"avxneconvert", kLeaf71Edx, 5},
    {"lzcnt", kExtendedEcx, 5},      {"sse4a", kExtendedEcx, 6},
    {"xop", kExtendedEcx, 11},       {"fma4", kExtendedEcx, 16},
    {"tbm", kExtendedEcx, 21},       {"avx", kSavedRegisters, 2},
    {"avx512f", kSavedRegisters, 7},
};

constexpr FeatureBit kArmFeatures[] = {
    {"fullfp16", kHwcap, 10}, {"rdm", kHwcap, 12},     {"complxnum", kHwcap, 14},
    {"sha3", kHwcap, 17},     {"dotprod", kHwcap, 20}, {"sve", kHwcap, 22},
    {"fp16fml", kHwcap, 23},  {"sve2", kHwcap2, 1},    {"i8mm", kHwcap2, 13},
    {"bf16", kHwcap2, 14},
};

constexpr std::string_view kX86Probes = R"(
; One register of a CPUID leaf, or 0 if the CPU has no such leaf.
define private i32 @isoform.cpuid(i32 %leaf, i32 %subleaf, i32 %register) #0 {
  %family = and i32 %leaf, u0x80000000
  %limits = call {i32, i32, i32, i32} asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %family, i32 0)
  %highest = extractvalue {i32, i32, i32, i32} %limits, 0
  %all = call {i32, i32, i32, i32} asm "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}"(i32 %leaf, i32 %subleaf)
  %registers = alloca {i32, i32, i32, i32}
  store {i32, i32, i32, i32} %all, ptr %registers
  %at = getelementptr i32, ptr %registers, i32 %register
  %value = load i32, ptr %at
  %exists = icmp ule i32 %leaf, %highest
  %word = select i1 %exists, i32 %value, i32 0
  ret i32 %word
}

; The registers that the system saves.
define private i32 @isoform.xcr0() #0 {
  %features = call i32 @isoform.cpuid(i32 1, i32 0, i32 2)
  %osxsave = and i32 %features, u0x8000000
  %missing = icmp eq i32 %osxsave, 0
  br i1 %missing, label %none, label %ask
none:
  ret i32 0
ask:
  %both = call {i32, i32} asm sideeffect "xgetbv", "={ax},={dx},{cx}"(i32 0)
  %word = extractvalue {i32, i32} %both, 0
  ret i32 %word
}
)";

constexpr std::string_view kArmProbes = R"(
declare i64 @getauxval(i64)

define private i32 @isoform.hwcap(i64 %key) #0 {
  %all = call i64 @getauxval(i64 %key)
  %word = trunc i64 %all to i32
  ret i32 %word
}
)";

constexpr std::string_view kCallWrapper = R"(
@{name}_interface_version = constant i32 {version}
@{name}_workspace_bytes = constant i64 {workspace_bytes}
@isoform.cpu_is_fit = private global i32 0

declare void @{entry}(ptr, ptr, ptr, ptr, ptr)
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)

define i32 @{name}_call(ptr %arguments, ptr %results, ptr %given) #0 {{
  %host = alloca [3 x ptr]
  %defaults = alloca [3 x ptr]
  %known = load atomic i32, ptr @isoform.cpu_is_fit monotonic, align 4
  %is_known = icmp ne i32 %known, 0
  br i1 %is_known, label %prepare, label %check
check:
  %missing0 = add i32 0, 0
{checks}
  %is_fit = icmp eq i32 %missing{check_count}, 0
  br i1 %is_fit, label %remember, label %unfit
unfit:
  ret i32 {unsupported}
remember:
  store atomic i32 1, ptr @isoform.cpu_is_fit monotonic, align 4
  br label %prepare
prepare:
  store [3 x ptr] zeroinitializer, ptr %defaults
  store [3 x ptr] zeroinitializer, ptr %host
  %has_context = icmp ne ptr %given, null
  %context = select i1 %has_context, ptr %given, ptr %defaults
  %lent = load ptr, ptr %context
  %threading_at = getelementptr ptr, ptr %context, i32 1
  %threading = load [2 x ptr], ptr %threading_at
  store [2 x ptr] %threading, ptr %host
  %address = ptrtoint ptr %lent to i64
  %offset = urem i64 %address, {alignment}
  %is_aligned = icmp eq i64 %offset, 0
  br i1 %is_aligned, label %aligned, label %misaligned
misaligned:
  ret i32 {misaligned}
aligned:
  %is_absent = icmp eq ptr %lent, null
  %must_allocate = and i1 %is_absent, {needs_workspace}
  br i1 %must_allocate, label %allocate, label %run
allocate:
  %fresh = call ptr @aligned_alloc(i64 {alignment}, i64 {workspace_bytes})
  %failed = icmp eq ptr %fresh, null
  br i1 %failed, label %exhausted, label %run
exhausted:
  ret i32 {exhausted}
run:
  %workspace = phi ptr [%lent, %aligned], [%fresh, %allocate]
  %owned = phi ptr [null, %aligned], [%fresh, %allocate]
  call void @{entry}(ptr %arguments, ptr %results, ptr null, ptr %workspace, ptr %host)
  call void @free(ptr %owned)
  ret i32 0
}}

attributes #0 = {{ "target-cpu"="{baseline}" "target-features"="" }}
)";

std::map<FeatureWord, uint32_t> required_bits(const ir::Target& target) {
  std::map<FeatureWord, uint32_t> masks;
  const std::string features = target.features + ",";
  const auto table = is_aarch64(target) ? std::span<const FeatureBit>(kArmFeatures) : kX86Features;
  for (const auto& [feature, word, bit] : table) {
    if (features.find(fmt::format("+{},", feature)) != std::string::npos) masks[word] |= 1U << bit;
  }
  return masks;
}

std::string wrapper_text(const ir::Target& target, std::string_view entry, std::string_view name,
                         int64_t workspace_bytes) {
  std::string checks;
  int count = 0;
  for (const auto& [word, mask] : required_bits(target)) {
    checks += fmt::format(
        "  %word{0} = {1}\n  %absent{0} = xor i32 %word{0}, -1\n"
        "  %lacks{0} = and i32 %absent{0}, {2}\n  %missing{3} = or i32 %missing{0}, %lacks{0}\n",
        count, word, static_cast<int32_t>(mask), count + 1);
    ++count;
  }
  using fmt::arg;
  using namespace runtime;
  return std::string(is_aarch64(target) ? kArmProbes : kX86Probes) +
         fmt::format(
             fmt::runtime(kCallWrapper), arg("name", name), arg("entry", entry),
             arg("version", kInterfaceVersion), arg("checks", checks), arg("check_count", count),
             arg("alignment", kAlignment), arg("unsupported", int{kUnsupportedCpu}),
             arg("exhausted", int{kOutOfMemory}), arg("misaligned", int{kMisalignedWorkspace}),
             arg("needs_workspace", workspace_bytes > 0),
             arg("workspace_bytes", (workspace_bytes + kAlignment - 1) / kAlignment * kAlignment),
             arg("baseline", is_aarch64(target) ? "generic" : "x86-64"));
}

}  // namespace

void add_c_interface(Module& m, LLVMValueRef entry, std::string_view name, int64_t workspace_bytes,
                     std::string_view description) {
  static std::once_flag inline_assembly;
  std::call_once(inline_assembly, LLVMInitializeX86AsmParser);

  constexpr std::string_view kEntry = "isoform.entry";
  LLVMSetValueName2(entry, kEntry.data(), kEntry.size());
  const std::string text = wrapper_text(m.target(), kEntry, name, workspace_bytes);
  LLVMModuleRef wrapper = nullptr;
  char* error = nullptr;
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "");
  const bool malformed = LLVMParseIRInContext(m.context(), buffer, &wrapper, &error) != 0;
  expect(!malformed, take_message(error));
  expect(LLVMLinkModules2(m.get(), wrapper) == 0, "the C interface links with the kernel");
  LLVMSetLinkage(entry, LLVMInternalLinkage);

  LLVMValueRef bytes =
      LLVMConstStringInContext2(m.context(), description.data(), description.size(), 0);
  LLVMValueRef global = LLVMAddGlobal(m.get(), LLVMTypeOf(bytes), runtime::kDescriptionSymbol);
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMWeakAnyLinkage);
}

}  // namespace isoform::codegen
