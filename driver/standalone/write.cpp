// Writes standalone kernels.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "codegen/llvm/compile.h"
#include "driver/arrays.h"
#include "driver/image.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "driver/standalone/c_header.h"
#include "runtime/c_interface.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform {
namespace {

namespace fs = std::filesystem;

codegen::CodeFormat format_of(const fs::path& path) {
  const fs::path extension = path.extension();
  if (extension == ".so" || extension == ".o") return codegen::CodeFormat::Object;
  if (extension == ".s") return codegen::CodeFormat::Assembly;
  if (extension == ".ll") return codegen::CodeFormat::LlvmIr;
  fail("'{}' must end in .so, .o, .s or .ll", path.string());
}

std::string symbol_prefix(const fs::path& path) {
  const std::string name = driver::c_identifier(path.stem().string());
  return std::isalpha(name[0]) ? name : "kernel_" + name;
}

ir::Target target_of(const Machine& machine, const Options& options) {
  const ir::Target host = driver::host_for(options);
  if (machine.triple.empty() && machine.cpu.empty()) return host;
  ir::Target target = codegen::target_for(machine.triple, machine.cpu);
  target.threads = host.threads;
  return target;
}

std::string architecture(const ir::Target& target) {
  return target.triple.substr(0, target.triple.find('-'));
}

/// The C compiler knows where the target's libraries are, so it does the linking.
void link_library(const fs::path& object, const fs::path& library, const ir::Target& target) {
  const bool is_native = architecture(target) == architecture(codegen::host_target());
  const std::string compiler =
      environment_variable("ISOFORM_CC")
          .value_or(is_native ? "cc" : architecture(target) + "-linux-gnu-gcc");
  const fs::path from = fs::absolute(object), to = fs::absolute(library);
  const char* command[] = {compiler.c_str(), "-shared", "-o",   to.c_str(),
                           from.c_str(),     "-lm",     nullptr};
  pid_t child;
  if (posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char**>(command), environ) !=
      0) {
    fail(
        "a .so is linked by '{}', which was not found; install it, name another in ISOFORM_CC, "
        "or write a .o",
        compiler);
  }
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status != 0) fail("'{}' could not link the kernel", compiler);
}

/// Removes a file at the end of its scope.
struct ScratchFile {
  ~ScratchFile() {
    std::error_code never_written;
    fs::remove(path, never_written);
  }
  fs::path path;
};

void write_shared_library(const fs::path& path, const codegen::Compiled& compiled) {
  replace_file(path, [&](const fs::path& temporary) {
    const ScratchFile object{temporary.string() + ".o"};
    write_file(object.path, compiled.code);
    link_library(object.path, temporary, compiled.target);
  });
}

std::string describe_kernel(const std::string& name, const driver::Outcome& outcome) {
  const ir::Program& program = outcome.optimized.program;
  const ir::Target& target = outcome.pricing.target;
  nlohmann::json report = nlohmann::json::parse(driver::report_json(outcome));
  // Times would make two compiles of one program differ, and places would ship the user's paths.
  for (nlohmann::json& seconds : report["seconds"]) seconds = 0;
  report["saturation"]["rules"].clear();
  for (const char* list : {"steps", "left_out"}) {
    for (nlohmann::json& step : report[list]) {
      step = {{"rule", step["rule"]}, {"verdict", step["verdict"]}};
    }
  }
  const nlohmann::json description{
      {"interface_version", runtime::kInterfaceVersion},
      {"name", name},
      {"arguments", driver::parameters_to_json(driver::arguments_of(program))},
      {"results", driver::parameters_to_json(driver::results_of(program))},
      {"triple", target.triple},
      {"cpu", target.cpu},
      {"features", target.features},
      {"report", report}};
  return description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string compile_to_file(const Program& program, const fs::path& path, const Options& options,
                            const Machine& machine) {
  const codegen::CodeFormat format = format_of(path);
  const std::string name = symbol_prefix(path);
  driver::Outcome outcome = driver::rewrite(
      program.ir(), options, driver::kernel_pricing(options, target_of(machine, options)));
  const driver::KernelImage image =
      driver::generate(outcome, options,
                       {.format = format,
                        .entry = name,
                        .embed_constants = true,
                        .description = describe_kernel(name, outcome)});

  if (format != codegen::CodeFormat::Object) {
    write_file(path, image.compiled.code);
    return image.report;
  }
  // The header replaces the old one only once the code has.
  replace_file(fs::path(path).replace_extension(".h"), [&](const fs::path& header) {
    write_file(header, driver::c_header(name, image));
    if (path.extension() == ".so") return write_shared_library(path, image.compiled);
    write_file(path, image.compiled.code);
  });
  return image.report;
}

}  // namespace isoform
