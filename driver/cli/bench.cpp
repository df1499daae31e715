#include <algorithm>
#include <nlohmann/json.hpp>

#include <fmt/core.h>
#include "driver/calibration/timing.h"
#include "driver/cli/program_flags.h"
#include "driver/report.h"

namespace isoform::cli {
namespace {

using driver::duration_text;
using driver::TimedProgram;
using nlohmann::json;

struct BenchFlags : ProgramFlags {
  bool as_json = false;
  std::optional<double> seconds;
};

/// One form of the program, and its least times so far.
class Contender {
 public:
  Contender(const ir::Program& program, const extract::Pricing& pricing)
      : whole_(program, pricing.target, {.numerics = pricing.numerics, .rates = &pricing.rates}),
        profiled_(program, pricing.target, {.numerics = pricing.numerics, .profile = true}),
        predicted_(extract::predict(program, pricing)) {}

  void time_calls(double budget) { measured_ = std::min(measured_, whole_.seconds(budget)); }

  json results(double budget) const {
    json kernels = json::array();
    const std::vector<double> seconds = profiled_.kernel_seconds(budget);
    for (size_t k = 0; k < seconds.size(); ++k) {
      const auto& [name, predicted] = whole_.kernels()[k];
      if (predicted == 0) continue;  // It ran at compile time.
      kernels.push_back({{"name", name}, {"predicted", predicted}, {"measured", seconds[k]}});
    }
    return {{"predicted", predicted_}, {"measured", measured_}, {"kernels", kernels}};
  }

 private:
  TimedProgram whole_, profiled_;
  double predicted_;
  double measured_ = std::numeric_limits<double>::infinity();
};

std::string timing_table(std::string_view title, const json& form) {
  const auto row = [](std::string_view name, const json& times) {
    return fmt::format("{:>11} {:>11}  {}\n", duration_text(times["predicted"]),
                       duration_text(times["measured"]), name);
  };
  std::string text = fmt::format("{}\n{:>11} {:>11}\n", title, "predicted", "measured");
  for (const json& kernel : form["kernels"]) text += row(kernel["name"].get<std::string>(), kernel);
  return text + row("(the whole call)", form) + "\n";
}

std::string timing_text(const json& results) {
  const double speedup = results["original"]["measured"].get<double>() /
                         results["optimized"]["measured"].get<double>();
  return timing_table("without rewriting", results["original"]) +
         timing_table("with rewriting", results["optimized"]) +
         fmt::format("rewriting makes it {:.2f} times as fast\n", speedup);
}

void run_bench(const BenchFlags& flags) {
  constexpr int kRounds = 8;
  const double budget = flags.seconds.value_or(1) / (2 * (kRounds + 2));
  const Program program = flags.program();
  const Options options = flags.options();
  const extract::Pricing pricing = driver::kernel_pricing(options, driver::host_for(options));
  const driver::Outcome outcome = driver::rewrite(program.ir(), options, pricing);
  Contender before(program.ir(), pricing);
  Contender after(outcome.optimized.program, pricing);
  show_progress("");

  // In turns, so that a change in the machine's speed hits both alike.
  for (int round = 0; round < kRounds; ++round) {
    before.time_calls(budget);
    after.time_calls(budget);
  }
  const json results = {{"threads", pricing.target.threads},
                        {"original", before.results(2 * budget)},
                        {"optimized", after.results(2 * budget)}};
  flags.write({text_output("-", flags.as_json ? results.dump(2) + "\n" : timing_text(results))},
              driver::report_json(outcome));
}

}  // namespace

Command bench_command() {
  const auto flags = std::make_shared<BenchFlags>();
  return {"bench", "Times a program and its kernels beside the predictions, rewritten and not",
          flags->all_options({
              {"--json", &flags->as_json, "Prints JSON, with times in seconds"},
              {"--seconds", &flags->seconds, "About how long to measure; 1 by default"},
          }),
          [flags] { run_bench(*flags); }};
}

}  // namespace isoform::cli
