#include <cstdio>
#include "driver/cli/program_flags.h"
#include "driver/for_compiler.h"
#include "driver/report.h"

namespace isoform::cli {
namespace {

struct OptFlags : ProgramFlags {
  std::string output, emit, egraph;
  bool decompose_pack = false;
};

void optimize_program(const OptFlags& flags) {
  if ((flags.no_optimize || flags.greedy) && !flags.egraph.empty()) {
    throw UsageError("--no-optimize and --greedy make no e-graph");
  }
  Options options = flags.options();
  const bool as_linalg = flags.emit == "linalg" || (flags.emit.empty() && flags.decompose_pack);
  options.dialect = as_linalg ? Dialect::Linalg : Dialect::StableHlo;
  const auto [program, outcome] = driver::optimize_for_compiler(
      flags.model().bind_module(flags.bindings()), options,
      {.dump_egraph = !flags.egraph.empty(), .decompose_pack = flags.decompose_pack});
  const driver::Optimized& optimized = outcome.optimized;
  std::vector<Output> outputs;
  if (!flags.egraph.empty()) {
    const bool as_graphviz = flags.egraph.ends_with(".dot") || flags.egraph.ends_with(".gv");
    outputs.push_back(
        text_output(flags.egraph, as_graphviz ? optimized.egraph_graphviz : optimized.egraph_json));
  }
  outputs.push_back(flags.program_output(flags.output, program.text()));
  const std::string report = driver::report_json(outcome);
  show_progress("");
  flags.write(std::move(outputs), report);
  if (!flags.quiet) std::fputs(driver::summarize_own_rules(report).c_str(), stderr);
}

}  // namespace

Command opt_command() {
  const auto flags = std::make_shared<OptFlags>();
  return {
      "opt", "Prints the optimized program for another compiler",
      flags->all_options({
          {"-o,--output", &flags->output, "The file to write"},
          {"--emit", &flags->emit, "The dialect; stablehlo by default", {"stablehlo", "linalg"}},
          {"--decompose-pack", &flags->decompose_pack,
           "Prints linalg with each pack and unpack split into simpler ops"},
          {"--dump-egraph", &flags->egraph, "Writes the e-graph: FILE.json, or FILE.dot"},
      }),
      [flags] { optimize_program(*flags); }};
}

}  // namespace isoform::cli
