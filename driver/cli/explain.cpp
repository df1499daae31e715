#include "driver/explain/explain.h"

#include "driver/cli/program_flags.h"
#include "driver/explain/plan.h"
#include "driver/report.h"

namespace isoform::cli {
namespace {

struct ExplainFlags : ProgramFlags {
  std::string output;
  bool lists_all_steps = false, with_plan = false;
};

void explain_program(const ExplainFlags& flags) {
  const Options options = flags.options();
  const Program program = flags.program();
  driver::Outcome outcome = driver::rewrite(
      program.ir(), options, driver::kernel_pricing(options, driver::host_for(options)));
  const codegen::Plan plan = driver::plan_kernels(outcome, options);
  const bool as_page = flags.output.ends_with(".html") || flags.output.ends_with(".htm");
  const std::string title = std::filesystem::path(flags.path).filename();
  std::string text = as_page ? driver::explain_html(title, program.ir(), plan, outcome)
                             : driver::explain_text(outcome, flags.lists_all_steps);
  if (flags.with_plan && !as_page) text += "\n" + driver::plan_text(plan, outcome);
  flags.write({text_output(flags.output, text)}, driver::report_json(outcome));
}

}  // namespace

Command explain_command() {
  const auto flags = std::make_shared<ExplainFlags>();
  return {"explain", "Tells what changed, where, what it saved, and its proofs",
          flags->all_options(
              {{"-o,--output", &flags->output, "PAGE.html, or a text file"},
               {"--steps", &flags->lists_all_steps, "Lists every step, however many"},
               {"--plan", &flags->with_plan, "Adds the plan to the text, as the page has it"}}),
          [flags] { explain_program(*flags); }};
}

}  // namespace isoform::cli
