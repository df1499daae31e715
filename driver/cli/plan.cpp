#include "driver/explain/plan.h"

#include "driver/cli/program_flags.h"
#include "driver/report.h"

namespace isoform::cli {
namespace {

struct PlanFlags : ProgramFlags {
  std::string output;
  Machine machine;
  bool with_stores = false;
};

void print_plan(const PlanFlags& flags) {
  const Options options = flags.options();
  const ir::Target target = driver::target_of(flags.machine, options);
  driver::Outcome outcome =
      driver::rewrite(flags.program().ir(), options, driver::kernel_pricing(options, target));
  const codegen::Plan plan = driver::plan_kernels(outcome, options);
  flags.write({text_output(flags.output, driver::plan_text(plan, outcome, flags.with_stores))},
              driver::report_json(outcome));
}

}  // namespace

Command plan_command() {
  const auto flags = std::make_shared<PlanFlags>();
  return {"plan", "Prints the kernels, loops, tiles and buffers, and why each was chosen",
          flags->all_options({
              {"-o,--output", &flags->output, "A text file"},
              {"--stores", &flags->with_stores, "Also prints what each loop nest computes"},
              {"--target", &flags->machine.triple, "As for compile"},
              {"--cpu", &flags->machine.cpu, "As for compile"},
          }),
          [flags] { print_plan(*flags); }};
}

}  // namespace isoform::cli
