#include "runtime/cpu_quota.h"

#include <sched.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>

namespace isoform::runtime {
namespace {

namespace fs = std::filesystem;

constexpr double kNoQuota = std::numeric_limits<double>::infinity();

/// In CPUs. Version 2 of cgroups has one file, in which no quota is "max"; version 1 has two.
double quota_of(const fs::path& group, bool is_version_2) {
  double time = 0, period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> time >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> time;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? time / period : kNoQuota;
}

/// The least of the process's groups and of those above them.
double least_quota() {
  double least = kNoQuota;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    fs::path group = fs::path("/sys/fs/cgroup") / controllers;
    least = std::min(least, quota_of(group, controllers.empty()));
    for (const fs::path& name : fs::path(path).relative_path()) {
      least = std::min(least, quota_of(group /= name, controllers.empty()));
    }
  }
  return least;
}

}  // namespace

int available_threads() {
  cpu_set_t cpus;
  const int allowed = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  return static_cast<int>(std::min<double>(allowed, std::ceil(least_quota())));
}

}  // namespace isoform::runtime
