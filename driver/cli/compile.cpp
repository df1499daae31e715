#include "driver/cli/program_flags.h"
#include "driver/standalone/write.h"

namespace isoform::cli {
namespace {

struct CompileFlags : ProgramFlags {
  std::string output;
  Machine machine;
};

void compile_ahead(const CompileFlags& flags) {
  if (!driver::format_of(flags.output))
    throw UsageError(fmt::format("the output must end in {}", driver::kExtensions));
  auto [files, report] =
      driver::compile_standalone(flags.program(), flags.output, flags.options(), flags.machine);
  std::vector<Output> outputs;
  for (OutputFile& file : files) outputs.push_back({std::move(file)});
  flags.write(std::move(outputs), report);
  flags.summarize(report);
}

}  // namespace

Command compile_command() {
  const auto flags = std::make_shared<CompileFlags>();
  return {"compile", "Compiles ahead of time, to code that needs only the C library",
          flags->all_options({
              {"-o,--output",
               &flags->output,
               "NAME.so or NAME.o, with NAME.h beside it; NAME.s; NAME.ll",
               {},
               true},
              {"--target", &flags->machine.triple, "x86_64-linux-gnu or aarch64-linux-gnu"},
              {"--cpu", &flags->machine.cpu,
               "LLVM's name of a CPU; by default this one, or the target's baseline"},
          }),
          [flags] { compile_ahead(*flags); }};
}

}  // namespace isoform::cli
