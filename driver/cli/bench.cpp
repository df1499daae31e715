#include <algorithm>
#include <nlohmann/json.hpp>

#include <fmt/core.h>
#include "driver/calibration/timing.h"
#include "driver/cli/program_flags.h"
#include "driver/pipeline.h"
#include "driver/report.h"
#include "driver/signature.h"

namespace isoform::cli {
namespace {

using driver::duration_text;
using driver::TimedProgram;
using nlohmann::json;

struct BenchFlags : ProgramFlags {
  std::vector<std::string> more;
  bool as_json = false, scores = false;
  std::optional<double> seconds;
};

/// One form of the program, and its least times so far.
class Contender {
 public:
  Contender(const ir::Program& program, const extract::Pricing& pricing)
      : whole_(program, pricing),
        profiled_(program, pricing, /*profile=*/true),
        predicted_(extract::predict(program, pricing)) {}

  void time(double budget) {
    measured_ = std::min(measured_, whole_.seconds(budget));
    const std::vector<double> seconds = profiled_.kernel_seconds(budget / 4);
    kernel_seconds_.resize(seconds.size(), std::numeric_limits<double>::infinity());
    std::ranges::transform(kernel_seconds_, seconds, kernel_seconds_.begin(), std::ranges::min);
  }

  json results() const {
    json kernels = json::array();
    for (size_t k = 0; k < kernel_seconds_.size(); ++k) {
      const auto& [name, predicted] = whole_.kernels()[k];
      if (predicted == 0) continue;  // It ran at compile time.
      kernels.push_back(
          {{"name", name}, {"predicted", predicted}, {"measured", kernel_seconds_[k]}});
    }
    return {{"predicted", predicted_}, {"measured", measured_}, {"kernels", kernels}};
  }

 private:
  TimedProgram whole_, profiled_;
  double predicted_;
  std::vector<double> kernel_seconds_;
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

std::string score_text(const json& score, const std::vector<std::string>& paths) {
  const bool has_own = score.contains("own");
  const auto row = [&](std::string_view first, const std::function<std::string(const char*)>& cell,
                       std::string_view name) {
    return fmt::format("{:>11} {:>13}{}  {}\n", first, cell("built_in"),
                       has_own ? fmt::format(" {:>13}", cell("own")) : "", name);
  };
  const auto heading = [](std::string_view model) {
    return model == "own" ? "your price" : "built-in";
  };
  std::string text;
  for (size_t p = 0; p < paths.size(); ++p) {
    const json& program = score["programs"][p];
    text += paths[p] + "\n" + row("measured", heading, "(* is its choice)");
    for (size_t k = 0; k < program["forms"].size(); ++k) {
      const json& form = program["forms"][k];
      const auto price = [&](const char* model) {
        return (program[model]["chosen"] == k ? "* " : "") +
               driver::price_text(form[model], std::string_view(model) == "own");
      };
      text += row(duration_text(form["measured"]), price, form["name"].get<std::string>());
    }
    text += "\n";
  }
  const auto figure = [&](const char* key, bool is_share, std::string_view meaning) {
    const auto cell = [&](const char* model) -> std::string {
      const json& value = score[model][key];
      if (value.is_null()) return "-";
      return is_share ? fmt::format("{:.0f}%", 100 * value.get<double>())
                      : fmt::format("{:.2f}", value.get<double>());
    };
    return row("", cell, meaning);
  };
  return text + figure("error", true, "median error, after one common scale") +
         figure("rank_correlation", false, "rank correlation among the forms of a program") +
         figure("regret", true, "lost to the best form, on average") +
         figure("worst_regret", true, "lost to the best form, at worst");
}

void score_prices(const BenchFlags& flags) {
  if (!flags.report.empty())
    throw UsageError("--report describes one search, and a score makes many");
  const std::vector<std::string> paths = ir::join({flags.path}, flags.more);
  std::vector<Program> programs;
  for (const std::string& path : paths)
    programs.push_back(flags.model(path).bind(flags.bindings()));
  const std::string result =
      score(programs, flags.options(), {.seconds = flags.seconds.value_or(1)});
  show_progress("");
  print(flags.as_json ? result : score_text(json::parse(result), paths));
}

void run_bench(const BenchFlags& flags) {
  if (flags.scores || !flags.cost.empty() || !flags.more.empty()) return score_prices(flags);
  constexpr int kRounds = 8;
  const double budget = flags.seconds.value_or(1) / (2 * (kRounds + 2));
  const Program program = flags.program();
  driver::require_fixed_sizes(program.ir(), "timing a program");
  const Options options = flags.options();
  const extract::Pricing pricing = driver::kernel_pricing(options, driver::host_for(options));
  const driver::Outcome outcome = driver::rewrite(program.ir(), options, pricing);
  Contender before(program.ir(), pricing);
  Contender after(outcome.optimized.program, pricing);
  show_progress("");

  // In turns, so that a change in the machine's speed hits both alike.
  for (int round = 0; round < kRounds; ++round) {
    before.time(budget);
    after.time(budget);
  }
  const json results = {{"threads", pricing.target.threads},
                        {"original", before.results()},
                        {"optimized", after.results()}};
  flags.write({text_output("-", flags.as_json ? results.dump(2) + "\n" : timing_text(results))},
              driver::report_json(outcome));
}

}  // namespace

Command bench_command() {
  const auto flags = std::make_shared<BenchFlags>();
  return {
      "bench", "Times a program and its kernels beside the predictions, rewritten and not",
      flags->all_options({
          {"MORE", &flags->more, "Further programs; implies --score, as --cost does"},
          {"--score", &flags->scores, "Times several forms, and scores the prices against them"},
          {"--json", &flags->as_json, "Prints JSON, with times in seconds"},
          {"--seconds", &flags->seconds, "About how long to measure each program; 1 by default"},
      }),
      [flags] { run_bench(*flags); }};
}

}  // namespace isoform::cli
