#include <unistd.h>

#include <memory>

#include "driver/calibration/calibration.h"
#include "driver/cli/command.h"
#include "driver/cli/files.h"
#include "driver/pipeline.h"
#include "support/error.h"

namespace isoform::cli {
namespace {

struct CalibrateFlags {
  std::string output;
  std::optional<int64_t> samples;
};

void run_calibrate(const CalibrateFlags& flags) {
  constexpr int64_t kMostSamples = 1000;
  const int64_t samples = flags.samples.value_or(132);
  if (samples > kMostSamples) {
    throw UsageError(fmt::format("--samples is at most {}", kMostSamples));
  }
  std::filesystem::path path = flags.output;
  const ir::Target host = driver::host_for({});
  if (path.empty()) {
    path = driver::calibration_path(host);
    if (path.empty()) fail("there is no folder for the calibration: set ISOFORM_CALIBRATION");
    std::error_code ignored;  // Writing the file will name the cause.
    std::filesystem::create_directories(path.parent_path(), ignored);
  }
  const bool shows_progress = isatty(STDERR_FILENO);
  const auto measurements =
      driver::measure_samples(host, static_cast<int>(samples), [&](int done, int total) {
        if (shows_progress) show_progress(fmt::format("timing {}/{}", done, total));
      });
  const ir::Rates defaults = host.rates;
  const ir::Rates fitted = driver::fit_rates(measurements, defaults);
  write_outputs({text_output(path, driver::calibration_json(host, fitted))}, {});
  fmt::print(stderr, "median error on {} programs: {:.0f}% by default, {:.0f}% fitted\nwrote {}\n",
             measurements.size(), 100 * driver::median_error(measurements, defaults),
             100 * driver::median_error(measurements, fitted), path.string());
}

}  // namespace

Command calibrate_command() {
  const auto flags = std::make_shared<CalibrateFlags>();
  return {"calibrate",
          "Fits the cost model to this machine, for later compiles to use",
          {{"-o,--output", &flags->output, "Writes the rates here, not where compiles look"},
           {"--samples", &flags->samples, "How many programs to time; 132 by default"}},
          [flags] { run_calibrate(*flags); }};
}

}  // namespace isoform::cli
