#include "support/temporary.h"
#include "support/environment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <random>

namespace isoform {
namespace {

/// More than a command has at once.
std::array<std::atomic<const char*>, 16> temporaries;

}  // namespace

std::filesystem::path Temporary::name_in(const std::filesystem::path& folder) {
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}", kPrefix, random(), random());
}

void Temporary::remove_all() {
  for (const auto remove : {unlink, rmdir}) {
    for (const std::atomic<const char*>& slot : temporaries) {
      if (const char* path = slot) remove(path);
    }
  }
}

Temporary::Temporary(std::filesystem::path path) : path_(std::move(path)) {
  for (std::atomic<const char*>& slot : temporaries) {
    const char* vacant = nullptr;
    if (!slot.compare_exchange_strong(vacant, path_.c_str())) continue;
    listed_at_ = &slot;
    break;
  }
}

Temporary::~Temporary() {
  std::remove(path_.c_str());
  if (listed_at_ != nullptr) *listed_at_ = nullptr;
}

std::filesystem::path temporary_folder() {
  const bool has_disk = access("/var/tmp", W_OK) == 0;
  return environment_variable("TMPDIR").value_or(has_disk ? "/var/tmp" : P_tmpdir);
}

int open_nameless_file() {
  std::string name = temporary_folder() / (std::string(Temporary::kPrefix) + "XXXXXX");
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(name.c_str());
  return descriptor;
}

}  // namespace isoform
