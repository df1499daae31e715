#pragma once

// The cost model's rates, fitted to this machine and kept in a file.

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "codegen/plan/estimate.h"

namespace isoform::driver {

struct Measurement {
  codegen::Plan plan;
  double seconds = 0;
};

/// The rates near `start` that predict the measurements best, by ratio. One that no measurement
/// bears on stays as it is.
ir::Rates fit_rates(std::span<const Measurement> measurements, const ir::Rates& start);

/// The median of |predicted / measured - 1|.
double median_error(std::span<const Measurement> measurements, const ir::Rates& rates);

/// Compiles and times sample programs. `progress` is told how many are done, and may throw.
std::vector<Measurement> measure_samples(const ir::Target& host, int count,
                                         const std::function<void(int done, int total)>& progress);

/// $ISOFORM_CALIBRATION, or a file named after the CPU in the user's configuration folder. Empty
/// if there is no such folder.
std::filesystem::path calibration_path(const ir::Target& target);

std::string calibration_json(const ir::Target& target, const ir::Rates& rates);

/// The rates in the calibration file, if there is one of this version for the target's CPU, and
/// otherwise the target's own. A damaged file is an Error.
ir::Rates rates_for(const ir::Target& target);

}  // namespace isoform::driver
