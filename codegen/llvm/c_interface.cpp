#include "codegen/llvm/c_interface.h"

#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Target.h>

#include <map>
#include <mutex>
#include <string>

#include "codegen/llvm/features.h"
#include "codegen/llvm/machine.h"
#include "codegen/llvm/ports.h"
#include "runtime/c_interface.h"
#include "support/error.h"

namespace isoform::codegen {
namespace {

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

; Sets the float mode, and gives the one before.
@isoform.default_mode = private constant i64 u0x1F80
define private i64 @isoform.swap_mode(i64 %mode) #0 {
  %slot = alloca i64
  store i64 0, ptr %slot
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %before = load i64, ptr %slot
  store i64 %mode, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  ret i64 %before
}
)";

constexpr std::string_view kArmProbes = R"(
declare i64 @getauxval(i64)

define private i32 @isoform.hwcap(i64 %key) #0 {
  %all = call i64 @getauxval(i64 %key)
  %word = trunc i64 %all to i32
  ret i32 %word
}

@isoform.default_mode = private constant i64 0
define private i64 @isoform.swap_mode(i64 %mode) #0 {
  %before = call i64 @llvm.aarch64.get.fpcr()
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret i64 %before
}
)";

constexpr std::string_view kCallWrapper = R"(
@{name}_interface_version = constant i32 {version}
@{name}_workspace_bytes = constant i64 {workspace_bytes}
@isoform.cpu_is_fit = private global i32 0

declare void @{entry}(ptr, ptr, ptr, ptr, ptr)
declare void @isoform.check_sizes(ptr, ptr)
declare ptr @aligned_alloc(i64, i64)
declare void @free(ptr)

; The caller's threads may be in any float mode. `%job` holds the task and its closure.
define private void @isoform.share(ptr %job, i64 %share) #0 {{
  %task = load ptr, ptr %job
  %closure_at = getelementptr ptr, ptr %job, i32 1
  %closure = load ptr, ptr %closure_at
  %default = load i64, ptr @isoform.default_mode
  %mode = call i64 @isoform.swap_mode(i64 %default)
  call void %task(ptr %closure, i64 %share)
  call i64 @isoform.swap_mode(i64 %mode)
  ret void
}}

define private void @isoform.parallel_for(ptr %context, ptr %task, ptr %closure, i64 %count) #0 {{
  %job = alloca [2 x ptr]
  store ptr %task, ptr %job
  %closure_at = getelementptr ptr, ptr %job, i32 1
  store ptr %closure, ptr %closure_at
  %callers_at = getelementptr ptr, ptr %context, i32 1
  %callers = load ptr, ptr %callers_at
  %user_at = getelementptr ptr, ptr %context, i32 2
  %user = load ptr, ptr %user_at
  call void %callers(ptr %user, ptr @isoform.share, ptr %job, i64 %count)
  ret void
}}

define i32 @{name}_{call}(ptr %arguments, ptr %results, {sizes_parameter}ptr %given) #0 {{
  %all_arguments = alloca ptr, i64 {with_sizes}
  %host = alloca [3 x ptr]
  %all_results = alloca ptr, i64 {with_status}
  %status = alloca i32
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
  store i32 0, ptr %status
  call void @isoform.check_sizes(ptr {sizes}, ptr %status)
  %refusal = load i32, ptr %status
  %has_sizes = icmp eq i32 %refusal, 0
  br i1 %has_sizes, label %sized, label %refused
refused:
  ret i32 %refusal
sized:
  store [3 x ptr] zeroinitializer, ptr %defaults
  store [3 x ptr] zeroinitializer, ptr %host
  %has_context = icmp ne ptr %given, null
  %context = select i1 %has_context, ptr %given, ptr %defaults
  %lent = load ptr, ptr %context
  %threading_at = getelementptr ptr, ptr %context, i32 1
  %threading = load ptr, ptr %threading_at
  %has_threads = icmp ne ptr %threading, null
  %parallel_for = select i1 %has_threads, ptr @isoform.parallel_for, ptr null
  store ptr %parallel_for, ptr %host
  %user_at = getelementptr ptr, ptr %host, i32 1
  store ptr %context, ptr %user_at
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
  call void @llvm.memcpy.p0.p0.i64(ptr %all_results, ptr %results, i64 {result_bytes}, i1 false)
  %status_at = getelementptr i8, ptr %all_results, i64 {result_bytes}
  store ptr %status, ptr %status_at
  call void @llvm.memcpy.p0.p0.i64(ptr %all_arguments, ptr %arguments, i64 {argument_bytes}, i1 false)
  %sizes_at = getelementptr i8, ptr %all_arguments, i64 {argument_bytes}
  store ptr {sizes}, ptr %sizes_at
  %default = load i64, ptr @isoform.default_mode
  %mode = call i64 @isoform.swap_mode(i64 %default)
  call void @{entry}(ptr %all_arguments, ptr %all_results, ptr null, ptr %workspace, ptr %host)
  call i64 @isoform.swap_mode(i64 %mode)
  call void @free(ptr %owned)
  %failure = load i32, ptr %status
  %succeeded = icmp eq i32 %failure, 0
  %code = add i32 %failure, {before_assertions}
  %answer = select i1 %succeeded, i32 0, i32 %code
  ret i32 %answer
}}

attributes #0 = {{ "target-cpu"="{baseline}" "target-features"="" }}
)";

/// For a kernel with random ops. It gives the arguments as driver/noise.h does.
constexpr std::string_view kNoiseWrapper = R"(
@isoform.seed = private global i64 0
@isoform.calls = private global i64 0
@isoform.is_seeded = private global i32 0

declare i32 @getentropy(ptr, i64)

define void @{name}_seed(i64 %seed) #0 {{
  store atomic i64 %seed, ptr @isoform.seed seq_cst, align 8
  store atomic i64 0, ptr @isoform.calls seq_cst, align 8
  store atomic i32 1, ptr @isoform.is_seeded seq_cst, align 4
  ret void
}}

define i32 @{name}_call(ptr %arguments, ptr %results, {sizes_parameter}ptr %given) #0 {{
  %all = alloca ptr, i64 {with_sizes}
  %noise = alloca [2 x i64]
  %flag = load atomic i32, ptr @isoform.is_seeded seq_cst, align 4
  %seed = load atomic i64, ptr @isoform.seed seq_cst, align 8
  store i64 %seed, ptr %noise
  %is_seeded = icmp ne i32 %flag, 0
  br i1 %is_seeded, label %run, label %draw
draw:
  %failure = call i32 @getentropy(ptr %noise, i64 8)
  %has_noise = icmp eq i32 %failure, 0
  br i1 %has_noise, label %run, label %refused
refused:
  ret i32 {no_noise}
run:
  %number = atomicrmw add ptr @isoform.calls, i64 1 seq_cst
  %number_at = getelementptr i64, ptr %noise, i32 1
  store i64 %number, ptr %number_at
  %given_bytes = sub i64 {argument_bytes}, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %all, ptr %arguments, i64 %given_bytes, i1 false)
  %noise_at = getelementptr i8, ptr %all, i64 %given_bytes
  store ptr %noise, ptr %noise_at
  %status = call i32 @{name}_{call}(ptr %all, ptr %results, {sizes_parameter}ptr %given)
  ret i32 %status
}}
)";

std::map<FeatureWord, uint32_t> required_bits(const ir::Target& target) {
  std::map<FeatureWord, uint32_t> masks;
  for (const FeatureBit& bit : feature_bits(target)) masks[bit.word] |= 1U << bit.bit;
  return masks;
}

std::string wrapper_text(const ir::Target& target, std::string_view entry, std::string_view name,
                         const Plan& plan, size_t results) {
  const int64_t workspace_bytes = plan.call.workspace_bytes;
  const bool is_open = !plan.boundary.dimensions.empty(), draws_noise = plan.boundary.draws_noise;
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
             fmt::runtime(std::string(kCallWrapper) +
                          std::string(draws_noise ? kNoiseWrapper : "")),
             arg("name", name), arg("call", draws_noise ? kCallWithNoise : "call"),
             arg("no_noise", int{kNoNoise}), arg("entry", entry), arg("version", kInterfaceVersion),
             arg("checks", checks), arg("check_count", count), arg("alignment", kAlignment),
             arg("unsupported", int{kUnsupportedCpu}), arg("exhausted", int{kOutOfMemory}),
             arg("misaligned", int{kMisalignedWorkspace}), arg("with_status", results + 1),
             arg("result_bytes", results * sizeof(void*)),
             arg("with_sizes", plan.arguments.size() + 1),
             arg("argument_bytes", plan.arguments.size() * sizeof(void*)),
             arg("sizes_parameter", is_open ? "ptr %sizes, " : ""),
             arg("sizes", is_open ? "%sizes" : "null"),
             arg("before_assertions", kFirstAssertion - 1),
             arg("needs_workspace", workspace_bytes > 0),
             arg("workspace_bytes", (workspace_bytes + kAlignment - 1) / kAlignment * kAlignment),
             arg("baseline", baseline_cpu(target)));
}

}  // namespace

void add_c_interface(Module& m, LLVMValueRef entry, std::string_view name, const Plan& plan,
                     size_t visible_results, size_t assertions, std::string_view description) {
  static std::once_flag inline_assembly;
  std::call_once(inline_assembly, LLVMInitializeX86AsmParser);

  constexpr std::string_view kEntry = "isoform.entry";
  LLVMSetValueName2(entry, kEntry.data(), kEntry.size());
  LLVMValueRef checks =
      emit_size_checks(m, plan.boundary, runtime::kFirstAssertion + static_cast<int>(assertions),
                       "isoform.check_sizes");
  LLVMSetLinkage(checks, LLVMExternalLinkage);
  const std::string text = wrapper_text(m.target(), kEntry, name, plan, visible_results);
  LLVMModuleRef wrapper = nullptr;
  char* error = nullptr;
  LLVMMemoryBufferRef buffer =
      LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "");
  const bool malformed = LLVMParseIRInContext(m.context(), buffer, &wrapper, &error) != 0;
  expect(!malformed, take_message(error));
  expect(LLVMLinkModules2(m.get(), wrapper) == 0, "the C interface links with the kernel");
  for (LLVMValueRef inner : {entry, checks}) LLVMSetLinkage(inner, LLVMInternalLinkage);

  LLVMValueRef bytes =
      LLVMConstStringInContext2(m.context(), description.data(), description.size(), 0);
  LLVMValueRef global = LLVMAddGlobal(m.get(), LLVMTypeOf(bytes), runtime::kDescriptionSymbol);
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, 1);
  LLVMSetLinkage(global, LLVMWeakAnyLinkage);
}

}  // namespace isoform::codegen
