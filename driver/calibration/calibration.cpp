#include "driver/calibration/calibration.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "codegen/plan/planner.h"
#include "driver/calibration/samples.h"
#include "driver/calibration/timing.h"
#include "driver/layout/layouts.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/source.h"

namespace isoform::driver {
namespace {

using ir::Rates;

/// Changes whenever the rates come to mean something else.
constexpr int kCalibrationVersion = 1;

constexpr std::pair<const char*, double Rates::*> kRateFields[] = {
    {"operations", &Rates::operations},     {"fmas", &Rates::fmas},
    {"accesses", &Rates::accesses},         {"latency_seconds", &Rates::latency_seconds},
    {"l2_bytes", &Rates::l2_bytes},         {"l3_bytes", &Rates::l3_bytes},
    {"memory_bytes", &Rates::memory_bytes}, {"kernel_seconds", &Rates::kernel_seconds},
    {"fork_seconds", &Rates::fork_seconds},
};

/// Absolute rather than squared, so that a disturbed measurement counts for little.
double misfit(std::span<const Measurement> measurements, const Rates& rates, const Rates& start) {
  constexpr double kPullToStart = 0.3;  // In measurements.
  double total = 0;
  for (const auto& [plan, seconds] : measurements) {
    total += std::abs(std::log(codegen::estimate(plan, rates).seconds / seconds));
  }
  for (const auto& [name, rate] : kRateFields) {
    total += kPullToStart * std::abs(std::log(rates.*rate / start.*rate));
  }
  return total;
}

}  // namespace

Rates fit_rates(std::span<const Measurement> measurements, const Rates& start) {
  // On a busy machine a fork takes a whole time slice, which says nothing of the machine.
  constexpr double kReach = 8;
  Rates best = start;
  double least = misfit(measurements, best, start);
  for (double step = 1.5; step > 1.01;) {
    const double before = least;
    for (const auto& [name, rate] : kRateFields) {
      for (const double factor : {step, 1 / step}) {
        Rates trial = best;
        trial.*rate = std::clamp(best.*rate * factor, start.*rate / kReach, start.*rate * kReach);
        if (const double error = misfit(measurements, trial, start); error < least) {
          std::tie(least, best) = std::pair(error, trial);
          break;
        }
      }
    }
    if (least == before) step = std::sqrt(step);
  }
  return best;
}

double median_error(std::span<const Measurement> measurements, const Rates& rates) {
  std::vector<double> errors;
  for (const auto& [plan, seconds] : measurements) {
    errors.push_back(std::abs(codegen::estimate(plan, rates).seconds / seconds - 1));
  }
  std::ranges::sort(errors);
  return errors.at(errors.size() / 2);
}

std::vector<Measurement> measure_samples(const ir::Target& host, int count,
                                         const std::function<void(int, int)>& progress) {
  constexpr double kSecondsEach = 0.02;
  std::vector<Measurement> measurements;
  for (const Sample& sample : sample_programs(/*seed=*/0, count)) {
    progress(static_cast<int>(measurements.size()), count);
    ir::Target target = host;
    if (measurements.size() % 6 != 0) target.threads = 1;  // A few show the cost of a fork.
    const extract::Pricing pricing = with_layouts({extract::Audience::OwnKernels, target});
    measurements.push_back(
        {codegen::make_plan(laid_out(sample.program, pricing), target, pricing.numerics),
         TimedProgram(sample.program, pricing).seconds(kSecondsEach)});
  }
  return measurements;
}

std::filesystem::path calibration_path(const ir::Target& target) {
  if (const auto path = environment_variable("ISOFORM_CALIBRATION")) return *path;
  const auto folder = own_folder("XDG_CONFIG_HOME", ".config");
  return folder ? *folder / fmt::format("rates-{}.json", target.cpu) : std::filesystem::path();
}

std::string calibration_json(const ir::Target& target, const Rates& rates) {
  nlohmann::json file = {{"version", kCalibrationVersion}, {"cpu", target.cpu}};
  for (const auto& [name, rate] : kRateFields) file["rates"][name] = rates.*rate;
  return file.dump(2) + "\n";
}

Rates rates_for(const ir::Target& target) {
  Rates rates = target.rates;
  const std::filesystem::path path = calibration_path(target);
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return rates;

  const auto refuse = [&](std::string_view cause) {
    fail("{}: error: {}\nnote: run `isoform calibrate` again, or delete the file", path.string(),
         cause);
  };
  const Source source(path.string(), read_file(path));
  nlohmann::json file = nlohmann::json::parse(source.text(), nullptr, /*allow_exceptions=*/false);
  if (!file.contains("version")) refuse("this is not a calibration file");
  if (file["version"] != kCalibrationVersion || file["cpu"] != target.cpu) return rates;
  for (const auto& [name, rate] : kRateFields) {
    const nlohmann::json value = file["rates"].contains(name) ? file["rates"][name] : nullptr;
    if (value.is_null() && rate == &Rates::latency_seconds) continue;  // The first files lack it.
    if (!value.is_number() || value < 1e-15 || value > 1e15) {
      refuse(fmt::format("the rate \"{}\" must be a number from 1e-15 to 1e15", name));
    }
    rates.*rate = value;
  }
  return rates;
}

}  // namespace isoform::driver
