#pragma once

// From a program to machine code, and from machine code to something that can be called.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/llvm/constants.h"
#include "ir/program.h"
#include "ir/target.h"
#include "runtime/abi.h"

namespace isoform::codegen {

/// This machine, with one thread.
ir::Target host_target();

/// LAPACK is at hand only for this machine's architecture.
bool has_lapack(const ir::Target& target);

/// An x86-64 or AArch64 machine. An empty triple is the host's; an empty CPU is the architecture's
/// baseline, and "native" is the host's. Unknown names are an Error.
ir::Target target_for(std::string_view triple, std::string_view cpu);

/// Refuses a target whose code this machine cannot run. If that `code` is at hand, it may tell
/// more.
void require_runnable(const ir::Target& target, std::optional<std::string_view> code = {});

enum class CodeFormat : uint8_t { Object, Assembly, LlvmIr };

struct CompileOptions {
  Numerics numerics = Numerics::Relaxed;
  CodeFormat format = CodeFormat::Object;
  /// The only symbol that the code defines for others: a runtime::Entry.
  std::string entry = "isoform_entry";
  /// Makes the entry ignore its `constants` parameter. Text then holds the constants, and an object
  /// gets them from write_with_constants.
  bool embed_constants = false;
  /// If not empty, `entry` names a standalone kernel with this description: see c_interface.h.
  std::string description;
  size_t assertions =
      0;  ///< Of a standalone kernel: its checks of sizes are numbered on from them.
  /// Makes the code call runtime::Host::kernel_done.
  bool profile = false;
};

struct KernelInfo {
  std::string name;
  double predicted_seconds = 0;
};

/// A compiled program as a plain value. The code is position independent, and needs only the C
/// library, libm and perhaps the table of lapack/lapack.h.
struct Compiled {
  ir::Target target;
  std::string entry;
  std::string code;  ///< In the format that was asked for.
  Constants constants;
  int64_t workspace_bytes = 0;
  bool is_open = false;
  bool calls_lapack = false;
  std::vector<KernelInfo> kernels;
};

struct Plan;

/// What depends on no argument is evaluated now, by code compiled for the host. The plan is that of
/// ir::with_status of a program with so many visible results.
Compiled compile(const Plan& plan, size_t visible_results, const CompileOptions& options = {});
/// The same with the usual plan, which nothing checks. For timing and for tests.
Compiled compile(const ir::Program& program, const ir::Target& target,
                 const CompileOptions& options = {});

/// The object file of what was compiled with `embed_constants`.
void write_with_constants(const Compiled& compiled, const Sink& sink);

/// Object code, loaded into this process. Copies share it. Calls may come from many threads at
/// once and from a forked child, and once warm they allocate nothing.
class Executable {
 public:
  /// Code that needs instructions which this CPU lacks is an Error.
  explicit Executable(const Compiled& compiled);

  /// As runtime::Entry, on at most the threads of the target that it was compiled for.
  void run(const void* const* arguments, void* const* results) const;

  /// The same, in the caller's workspace: Compiled::workspace_bytes at runtime::kAlignment.
  void run(const void* const* arguments, void* const* results, void* workspace) const;

  /// For a caller that brings all the memory, and the threads.
  runtime::Entry entry() const;

  using Clock = double (*)();
  /// Runs code that was compiled with `profile`, and returns the seconds spent in each kernel.
  std::vector<double> profile(const void* const* arguments, void* const* results, Clock now) const;

 private:
  struct Loaded;
  std::shared_ptr<Loaded> loaded_;
};

}  // namespace isoform::codegen
