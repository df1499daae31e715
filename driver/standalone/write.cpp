#include "driver/standalone/write.h"

#include <set>

#include <fcntl.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "codegen/llvm/compile.h"
#include "driver/arrays.h"
#include "driver/image.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "driver/standalone/c_header.h"
#include "lapack/lapack.h"
#include "runtime/c_interface.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/task.h"
#include "support/temporary.h"

namespace isoform {
namespace {

namespace fs = std::filesystem;

std::string symbol_prefix(const fs::path& path) {
  const std::string name = driver::c_identifier(path.stem().string());
  return std::isalpha(name[0]) ? name : "kernel_" + name;
}

std::string architecture(const ir::Target& target) {
  return target.triple.substr(0, target.triple.find('-'));
}

/// The C compiler knows where the target's libraries are, so it does the linking.
void run_linker(const std::vector<std::string>& arguments, const ir::Target& target) {
  const bool is_native = architecture(target) == architecture(codegen::host_target());
  const std::string compiler =
      environment_variable("ISOFORM_CC")
          .value_or(is_native ? "cc" : architecture(target) + "-linux-gnu-gcc");
  std::vector<const char*> command{compiler.c_str()};
  for (const std::string& argument : arguments) command.push_back(argument.c_str());
  command.push_back(nullptr);
  pid_t child;
  if (posix_spawnp(&child, command[0], nullptr, nullptr, const_cast<char**>(command.data()),
                   environ) != 0) {
    fail(
        "a .so, or a .o that calls LAPACK, is linked by '{}', which was not found; install it, "
        "name another in ISOFORM_CC, "
        "or write a .o",
        compiler);
  }
  int status = -1;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) fail_with_errno("wait for", compiler);
  }
  if (status != 0) fail("'{}' could not link the kernel", compiler);
}

OutputFile object_file(const fs::path& path, const codegen::Compiled& compiled) {
  return {path, [compiled](const Sink& sink) { codegen::write_with_constants(compiled, sink); }};
}

OutputFile linked_file(const fs::path& path, codegen::Compiled compiled) {
  const Temporary folder(Temporary::name_in(temporary_folder()));
  if (mkdir(folder.path().c_str(), S_IRWXU) != 0) {
    fail_with_errno("link in", folder.path().parent_path());
  }
  const Temporary object(folder.path() / "kernel.o"), library(folder.path() / "kernel.so");
  const Temporary routines(folder.path() / "lapack.o");
  const ir::Target target = compiled.target;
  const bool is_shared = path.extension() == ".so";
  std::vector<std::string> arguments{"-o", fs::absolute(library.path()),
                                     fs::absolute(object.path())};
  if (compiled.calls_lapack) {
    write_files(std::array{
        OutputFile{routines.path(), [](const Sink& sink) { sink(lapack::object_file()); }}});
    arguments.push_back(fs::absolute(routines.path()));
    if (is_shared) arguments.emplace_back("-pthread");
  }
  arguments.insert(arguments.end(),
                   {is_shared ? "-shared" : "-r", is_shared ? "-lm" : "-nostdlib"});
  // The constants leave memory before the linker reads them.
  write_files(std::array{object_file(object.path(), std::exchange(compiled, {}))});
  run_linker(arguments, target);
  const Descriptor linked(open(library.path().c_str(), O_RDONLY | O_CLOEXEC));
  if (linked.get() < 0) fail_with_errno("read", library.path());
  const Bytes bytes = Bytes::map(linked, fs::file_size(library.path()));
  return {path, [bytes](const Sink& sink) { bytes.stream(sink); },
          is_shared ? ACCESSPERMS : DEFFILEMODE};
}

OutputFile code_file(const fs::path& path, codegen::Compiled compiled) {
  if (path.extension() == ".so" || (path.extension() == ".o" && compiled.calls_lapack))
    return linked_file(path, std::move(compiled));
  return path.extension() == ".o" ? object_file(path, compiled) : file_of(path, compiled.code);
}

/// The user named the code as an output, but not its header.
fs::path header_beside(const fs::path& path) {
  fs::path header = fs::path(path).replace_extension(".h");
  std::error_code missing;
  if (fs::is_regular_file(header, missing) &&
      !read_file(header).starts_with(driver::kHeaderBanner)) {
    fail(
        "'{}' would be replaced by the kernel's header, but isoform did not write it; move it, or "
        "choose another name",
        header.string());
  }
  return header;
}

std::string describe_kernel(const std::string& name, const driver::Outcome& outcome) {
  const ir::Program& program = outcome.optimized.program;
  const ir::Target& target = outcome.pricing.target;
  nlohmann::json report = nlohmann::json::parse(driver::report_json(outcome));
  // Times would make two compiles of one program differ, and places would ship the user's paths.
  for (nlohmann::json& seconds : report["seconds"]) seconds = 0;
  report["saturation"]["rules"].clear();
  const std::set<std::string_view> kept{"rule", "verdict", "what", "cause"};
  for (const char* list :
       {"steps", "left_out", "default_layout", "moves", "why_not", "user_rules"}) {
    if (!report.contains(list)) continue;
    for (nlohmann::json& entry : report[list]) {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string() && !kept.contains(key)) value = "";
      }
      entry.erase("variables");
    }
  }
  nlohmann::json assertions = nlohmann::json::array();
  for (const ir::Assertion& assertion : program.assertions())
    assertions.push_back(assertion.message);
  nlohmann::json description{{"interface_version", runtime::kInterfaceVersion},
                             {"name", name},
                             {"assertions", assertions},
                             {"triple", target.triple},
                             {"cpu", target.cpu},
                             {"features", target.features},
                             {"report", report}};
  driver::Signature::of(program).write(description);
  return description.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::optional<codegen::CodeFormat> driver::format_of(const fs::path& path) {
  const fs::path extension = path.extension();
  if (extension == ".so" || extension == ".o") return codegen::CodeFormat::Object;
  if (extension == ".s") return codegen::CodeFormat::Assembly;
  if (extension == ".ll") return codegen::CodeFormat::LlvmIr;
  return std::nullopt;
}

driver::Standalone driver::compile_standalone(const Program& program, const fs::path& path,
                                              const Options& options, const Machine& machine) {
  const std::optional<codegen::CodeFormat> known = format_of(path);
  if (!known) fail("'{}' must end in {}", path.string(), kExtensions);
  const codegen::CodeFormat format = *known;
  const fs::path header = format == codegen::CodeFormat::Object ? header_beside(path) : fs::path();
  const std::string name = symbol_prefix(path);
  ir::Boundary boundary = program.ir().boundary();
  // Messages name the op, without the user's paths.
  for (ir::SizeCondition& condition : boundary.conditions)
    condition.asker = condition.asker.substr(0, condition.asker.find(" at "));
  KernelImage image = Task::run([&] {
    Outcome outcome = rewrite(ir::Program(program.ir()).with(boundary), options,
                              kernel_pricing(options, target_of(machine, options)));
    const codegen::Plan plan = plan_kernels(outcome, options);
    return generate(plan, outcome, options,
                    {.format = format,
                     .entry = name,
                     .embed_constants = true,
                     .description = describe_kernel(name, outcome)});
  });

  Standalone standalone{.report = image.report};
  if (!header.empty()) standalone.files.push_back(file_of(header, c_header(name, image)));
  standalone.files.insert(standalone.files.begin(), code_file(path, std::move(image.compiled)));
  return standalone;
}

std::string compile_to_file(const Program& program, const fs::path& path, const Options& options,
                            const Machine& machine) {
  const driver::Standalone standalone = driver::compile_standalone(program, path, options, machine);
  write_files(standalone.files);
  return standalone.report;
}

}  // namespace isoform
