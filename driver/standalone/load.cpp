// Opens a standalone kernel as a Kernel.

#include <dlfcn.h>
#include <elf.h>
#include <linux/memfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "driver/image.h"
#include "driver/pipeline.h"
#include "runtime/c_interface.h"
#include "runtime/thread_pool.h"
#include "support/bytes.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform {
namespace {

/// The loader maps a file that was cut short without complaint, and faults on reading it.
bool is_cut_short(std::string_view elf) {
  Elf64_Ehdr header;
  if (elf.size() < sizeof header || !elf.starts_with(ELFMAG)) return false;
  std::memcpy(&header, elf.data(), sizeof header);
  return header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > elf.size();
}

/// A private copy of a shared library. Given the path, the loader would hand back whatever it had
/// loaded from there before, though the file has been compiled again since.
class LibraryCopy {
 public:
  explicit LibraryCopy(const std::filesystem::path& path) {
    const Bytes bytes = Bytes::read(path);
    if (is_cut_short(bytes.view())) fail("'{}' is damaged: its end is missing", path.string());
    bytes.stream([&](std::string_view piece) {
      if (!file_.write(piece)) fail_with_errno("load", path);
    });
    const std::string copy = fmt::format("/proc/self/fd/{}", file_.get());
    handle_ = dlopen(copy.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!handle_) fail("'{}' is not a shared library for this machine", path.string());
  }
  LibraryCopy(const LibraryCopy&) = delete;
  ~LibraryCopy() { dlclose(handle_); }

  template <class Pointer>
  Pointer find(const std::string& symbol) const {
    return reinterpret_cast<Pointer>(dlsym(handle_, symbol.c_str()));
  }

 private:
  /// Open for as long as the library is, so that no other copy gets its name.
  /// glibc has had a function for this call only since 2.27.
  Descriptor file_{static_cast<int>(syscall(SYS_memfd_create, "isoform-kernel", MFD_CLOEXEC))};
  void* handle_;
};

/// Runs a kernel's shares on no more threads than the caller allows.
void limited_parallel_for(void* limit, runtime::Task task, void* closure, int64_t count) {
  struct Job {
    runtime::Task task;
    void* closure;
    int64_t count, threads;
  } job{task, closure, count, std::min<int64_t>(count, *static_cast<const int*>(limit))};
  const runtime::Task run_shares = [](void* given, int64_t thread) {
    const Job& all = *static_cast<Job*>(given);
    for (int64_t share = thread; share < all.count; share += all.threads) {
      all.task(all.closure, share);
    }
  };
  runtime::parallel_for(nullptr, run_shares, &job, job.threads);
}

}  // namespace

Kernel Kernel::load(const std::filesystem::path& path, int threads) {
  const auto library = std::make_shared<LibraryCopy>(path);
  const auto* text = library->find<const char*>(runtime::kDescriptionSymbol);
  if (!text) fail("'{}' is not a kernel that isoform compiled", path.string());
  const auto description = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!description.is_object() ||
      description.value("interface_version", 0) != runtime::kInterfaceVersion) {
    fail("'{}' is damaged, or was compiled by a later release of isoform", path.string());
  }
  codegen::require_runnable({description["triple"], description["cpu"], description["features"]});

  const std::string name = description["name"];
  const driver::Signature signature = driver::Signature::read(description);
  const std::string entry = name + "_" + (signature.draws_noise ? runtime::kCallWithNoise : "call");
  const auto call = library->find<runtime::Call>(entry);
  const auto sized_call = library->find<runtime::SizedCall>(entry);
  const auto* bytes = library->find<const int64_t*>(name + "_workspace_bytes");
  if (!call || !bytes) fail("'{}' does not export its kernel", path.string());
  const bool is_open = !signature.dimensions.empty();
  const auto workspaces =
      std::make_shared<runtime::WorkspacePool>(*bytes, runtime::is_better_sparse(*bytes, is_open));
  const int limit = driver::host_for({.threads = threads}).threads;
  const auto assertions = description.value("assertions", std::vector<std::string>());
  const auto run = [=, count = signature.arguments.size() + signature.draws_noise,
                    loaded = library](const void* const* arguments, void* const* results) {
    runtime::Memory workspace = workspaces->take();
    const runtime::Context context{workspace.get(), limited_parallel_for, const_cast<int*>(&limit)};
    const runtime::Status status =
        is_open ? sized_call(arguments, results, static_cast<const int64_t*>(arguments[count]),
                             &context)
                : call(arguments, results, &context);
    workspaces->give_back(std::move(workspace));
    if (status >= runtime::kFirstAssertion)
      throw Error(assertions.at(status - runtime::kFirstAssertion));
    if (status != runtime::kOk) fail("this CPU cannot run the kernel");
  };
  return driver::make_kernel(
      {signature, description["report"].dump(2), {.workspace_bytes = *bytes}}, run);
}

}  // namespace isoform
