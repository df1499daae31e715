#include <algorithm>
#include <map>

#include "codegen/plan/regions.h"
#include "driver/cli/program_flags.h"
#include "driver/signature.h"
#include "formats/mlir/print.h"
#include "ir/assertions.h"
#include "ir/ops/ops.h"
#include "support/error.h"

namespace isoform::cli {
namespace {

struct PartitionFlags : ProgramFlags {
  std::vector<std::string> backends;
  std::string output;
};

/// The ops that a name in StableHLO, or one of isoform's own, stands for.
std::vector<const ir::OpDef*> ops_named(std::string_view name) {
  for (const std::string_view dialect : {"stablehlo.", "chlo."}) {
    if (name.starts_with(dialect)) name.remove_prefix(dialect.size());
  }
  if (name == "dot_general") return {&ir::kDot};
  if (name == "if") return {&ir::kCase};
  if (name == "reduce") return {&ir::kReduce, &ir::kFold};
  if (const ir::OpDef* op = ir::find_op(name)) return {op};
  throw UsageError(fmt::format("--backend names '{}', which is not an op: see docs/ops.md", name));
}

/// The back ends that the flags declare. The default one is number 0.
struct DeclaredBackends {
  std::vector<std::string> names{"default"};
  std::map<std::string_view, int> by_op;

  void declare(std::string text) {
    const size_t equals = text.find('=');
    if (equals == 0 || equals == std::string::npos) {
      throw UsageError(fmt::format("expected --backend NAME=OP,OP, not '{}'", text));
    }
    const std::string name = text.substr(0, equals);
    const auto number = static_cast<int>(std::ranges::find(names, name) - names.begin());
    if (number == names.size()) names.push_back(name);
    constexpr std::string_view kSeparators = ", ";
    for (size_t begin = equals + 1; begin < text.size();) {
      const size_t end = std::min(text.find_first_of(kSeparators, begin), text.size());
      if (end > begin) {
        for (const ir::OpDef* op : ops_named(text.substr(begin, end - begin))) {
          by_op.emplace(op->name, number);
        }
      }
      begin = end + 1;
    }
  }
};

void partition_program(const PartitionFlags& flags) {
  DeclaredBackends backends;
  for (const std::string& text : flags.backends) backends.declare(text);
  const Program whole = flags.program();
  driver::require_fixed_sizes(whole.ir(), "partitioning a program");
  const ir::Program program = ir::with_nan_for_failures(whole.ir());
  const codegen::Annotation annotation =
      codegen::annotate(program, [&](ir::Value v) { return backends.by_op[program[v].op->name]; });
  codegen::Partition partition =
      codegen::outline(program, codegen::merge_regions(program, annotation));

  std::vector<formats::CalledFunction> functions;
  for (auto& [backend, body, operands] : partition.calls) {
    functions.push_back({fmt::format("region_{}", functions.size()),
                         std::move(body),
                         {{"isoform.backend", backends.names[backend]}},
                         operands});
  }
  const std::string text =
      formats::print_stablehlo(program.argument_types(), functions, partition.results);
  flags.write({text_output(flags.output, text)}, /*report_json=*/"");
}

}  // namespace

Command partition_command() {
  const auto flags = std::make_shared<PartitionFlags>();
  return {
      "partition", "Prints a program with one function for each back end's regions",
      flags->reading_options({
          {"--backend", &flags->backends, "NAME=OP,OP: a back end and the ops that it supports"},
          {"-o,--output", &flags->output, "The file to write"},
      }),
      [flags] { partition_program(*flags); }};
}

}  // namespace isoform::cli
