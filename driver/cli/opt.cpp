#include "driver/cli/program_flags.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "formats/mlir/print.h"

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
  const Options options = flags.options();
  const driver::Outcome outcome = driver::rewrite(
      flags.program().ir(), options, driver::portable_pricing(options),
      {.dump_egraph = !flags.egraph.empty(), .decompose_pack = flags.decompose_pack});
  const driver::Optimized& optimized = outcome.optimized;
  const bool as_linalg = flags.emit == "linalg" || (flags.emit.empty() && flags.decompose_pack);
  std::vector<Output> outputs;
  if (!flags.egraph.empty()) {
    const bool as_graphviz = flags.egraph.ends_with(".dot") || flags.egraph.ends_with(".gv");
    outputs.push_back(
        text_output(flags.egraph, as_graphviz ? optimized.egraph_graphviz : optimized.egraph_json));
  }
  outputs.push_back(
      flags.program_output(flags.output, as_linalg ? formats::print_linalg(optimized.program)
                                                   : formats::print_stablehlo(optimized.program)));
  flags.write(std::move(outputs), driver::report_json(outcome));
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
