// What LLVM and the system know of a CPU.

#include <llvm/ADT/StringMap.h>
#include <llvm/MC/MCInstrInfo.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "codegen/llvm/dots.h"
#include "codegen/llvm/features.h"
#include "codegen/llvm/machine.h"
#include "support/error.h"
#include "support/text.h"

namespace isoform::codegen {
namespace {

/// Each is "+name" or "-name".
using Features = std::set<std::string>;

const Features& host_features() {
  static const Features kFeatures = [] {
    Features features;
    for (const auto& entry : llvm::sys::getHostCPUFeatures()) {
      features.insert((entry.second ? "+" : "-") + entry.first().str());
    }
    return features;
  }();
  return kFeatures;
}

llvm::Triple host_triple() { return llvm::Triple(llvm::sys::getProcessTriple()); }

const llvm::Target& back_end_of(const llvm::Triple& triple) {
  initialize_llvm();
  std::string error;
  const llvm::Target* back_end = llvm::TargetRegistry::lookupTarget(triple.str(), error);
  if (back_end == nullptr) fail("{}", error);
  return *back_end;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget(const llvm::Triple& triple,
                                                 const std::string& cpu) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      back_end_of(triple).createMCSubtargetInfo(triple.str(), cpu, ""));
}

/// An instruction's speed, from the ports that LLVM's model of the CPU gives it.
struct Speed {
  double per_cycle, latency_cycles;
};

std::optional<Speed> speed_of(const llvm::Triple& triple, const std::string& cpu,
                              std::string_view instruction) {
  const std::unique_ptr<llvm::MCInstrInfo> all(back_end_of(triple).createMCInstrInfo());
  const auto machine = subtarget(triple, cpu);
  const llvm::MCSchedModel& model = machine->getSchedModel();
  // A baseline's model is of some small core, and stands for none in particular.
  if (!model.hasInstrSchedModel() || cpu == "generic") return std::nullopt;
  for (unsigned opcode = 0; opcode < all->getNumOpcodes(); ++opcode) {
    if (std::string_view(all->getName(opcode)) != instruction) continue;
    const auto& use = *model.getSchedClassDesc(all->get(opcode).getSchedClass());
    if (!use.isValid() || use.isVariant()) break;
    return Speed{1 / llvm::MCSchedModel::getReciprocalThroughput(*machine, use),
                 1.0 * llvm::MCSchedModel::computeInstrLatency(*machine, use)};
  }
  return std::nullopt;
}

ir::Rates rates_of(const llvm::Triple& triple, const ir::Target& target) {
  // LLVM describes it as a Zen 4, whose vector units are half as wide. These were calibrated.
  if (target.cpu == "znver5") {
    return {.operations = 11e9,
            .fmas = 8e9,
            .accesses = 10e9,
            .latency_seconds = 1.2e-9,
            .l2_bytes = 200e9,
            .l3_bytes = 130e9,
            .memory_bytes = 50e9,
            .fork_seconds = 4e-6};
  }
  constexpr double kHertz =
      3e9;  // Neither the nominal clock nor the present one is that under load.
  constexpr double kOperationsForFma = 4.0 / 3;  // Other ports take part of them.
  const std::string_view width = target.vector_bytes == 64   ? "Z"
                                 : target.vector_bytes == 32 ? "Y"
                                                             : "";
  const std::string multiply = triple.isAArch64() ? "FMLAv4f32" : fmt::format("VMULPS{}rr", width);
  ir::Rates rates;
  if (const std::optional<Speed> speed = speed_of(triple, target.cpu, multiply)) {
    rates.fmas = rates.accesses = kHertz * std::clamp(speed->per_cycle, 1.0, 4.0);
    rates.operations = kOperationsForFma * rates.fmas;
    rates.latency_seconds = std::max(speed->latency_cycles, 4.0) / kHertz;
  }
  if (!target.has_fma) rates.fmas /= 2;
  // Intel's servers reach their last level over a mesh, at far less than a ring or a chiplet does.
  if (target.vector_bytes == 64 && !target.cpu.starts_with("znver")) {
    rates.l3_bytes = 22e9;
    rates.memory_bytes = 12e9;
  }
  return rates;
}

ir::Target describe(const llvm::Triple& triple, std::string cpu, const Features& features) {
  ir::Target target{
      .triple = triple.str(), .cpu = std::move(cpu), .features = joined(features, ",")};
  target.features = used_features(target);
  const bool avx512 = features.contains("+avx512f");
  target.vector_bytes = avx512 ? 64 : features.contains("+avx") ? 32 : 16;
  target.vector_registers = avx512 || triple.isAArch64() ? 32 : 16;
  target.has_fma = features.contains("+fma") || triple.isAArch64();
  target.dots = dot_instructions(target);
  target.rates = rates_of(triple, target);
  return target;
}

}  // namespace

ir::Target host_target() {
  static const ir::Target kDescribed =
      describe(host_triple(), llvm::sys::getHostCPUName().str(), host_features());
  ir::Target target = kDescribed;
  const auto ask = [](int64_t& bytes, int name) {
    if (const int64_t answer = sysconf(name); answer > 0) bytes = answer;
  };
  ask(target.l1_bytes, _SC_LEVEL1_DCACHE_SIZE);
  ask(target.l2_bytes, _SC_LEVEL2_CACHE_SIZE);
  ask(target.l3_bytes, _SC_LEVEL3_CACHE_SIZE);
  // A server reports the sum over its chiplets or slices, of which one core has the use of a few.
  target.l3_bytes = std::min(target.l3_bytes, int64_t{32} << 20);
  return target;
}

ir::Target target_for(std::string_view triple_name, std::string_view cpu_name) {
  llvm::Triple triple =
      triple_name.empty() ? host_triple() : llvm::Triple(llvm::Triple::normalize(triple_name));
  if (triple.getArch() != llvm::Triple::x86_64 && triple.getArch() != llvm::Triple::aarch64) {
    fail("unknown target '{}'; try x86_64-linux-gnu or aarch64-linux-gnu", triple_name);
  }
  triple.setArch(triple.getArch());  // One spelling for arm64 and aarch64.
  if (cpu_name == "native") {
    if (triple.getArch() != host_triple().getArch()) {
      fail("the CPU 'native' is not of the target '{}'", triple_name);
    }
    return host_target();
  }

  const std::string baseline = baseline_cpu({.triple = triple.str()});
  const std::string cpu = cpu_name.empty() ? baseline : std::string(cpu_name);
  if (!subtarget(triple, baseline)->isCPUStringValid(cpu)) {
    fail("unknown CPU '{}' for the target '{}'", cpu, triple.str());
  }
  Features features;
  for (const auto& feature : subtarget(triple, cpu)->getEnabledProcessorFeatures()) {
    features.insert(std::string("+") + feature.Key);
  }
  if (!triple.isAArch64() && !features.contains("+64bit")) {
    fail("the CPU '{}' cannot run 64-bit code", cpu);
  }
  return describe(triple, cpu, features);
}

void require_runnable(const ir::Target& target, std::optional<std::string_view> code) {
  if (llvm::Triple(target.triple).getArch() != host_triple().getArch()) {
    fail("this machine cannot run code that was compiled for {}", target.triple);
  }
  for (const FeatureBit& bit : feature_bits(target)) {
    if (!host_features().contains("-" + std::string(bit.feature))) continue;
    if (bit.feature == "sse4a" && code && !may_use_sse4a(*code)) continue;
    fail("this CPU lacks {}, which code compiled for {} may use", bit.feature, target.cpu);
  }
}

}  // namespace isoform::codegen
