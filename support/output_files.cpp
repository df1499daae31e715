#include "support/output_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <list>
#include <vector>

#include "support/error.h"
#include "support/file.h"
#include "support/signals.h"
#include "support/temporary.h"

namespace isoform {
namespace {

namespace fs = std::filesystem;

void fill(Descriptor& opened, const OutputFile& file) {
  if (opened.get() < 0) fail_with_errno("write", file.path);
  file.produce([&](std::string_view bytes) {
    if (!opened.write(bytes)) fail_with_errno("write", file.path);
  });
  if (!opened.close()) fail_with_errno("write", file.path);
}

/// A whole new file beside the one that it is to replace.
class Replacement {
 public:
  Replacement(const OutputFile& file, const fs::path& target)
      : shown_(file.path), target_(target), temporary_(Temporary::name_in(target.parent_path())) {
    constexpr int kExecutable = 0111;
    struct stat old{};
    const bool replaces = stat(target.c_str(), &old) == 0;
    const int permissions =
        replaces ? old.st_mode & (file.permissions | kExecutable) : file.permissions;
    Descriptor opened(
        open(temporary_.path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions));
    if (replaces && opened.get() >= 0) fchmod(opened.get(), permissions);
    fill(opened, file);
  }

  const fs::path& target() const { return target_; }

  void commit() const {
    if (rename(temporary_.path().c_str(), target_.c_str()) != 0) fail_with_errno("write", shown_);
  }

 private:
  fs::path shown_, target_;
  Temporary temporary_;
};

}  // namespace

OutputFile file_of(fs::path path, std::string bytes, int permissions) {
  return {std::move(path), [bytes = std::move(bytes)](const Sink& sink) { sink(bytes); },
          permissions};
}

void write_files(std::span<const OutputFile> files) {
  std::list<Replacement> replacements;
  std::vector<std::pair<const OutputFile*, std::optional<int>>> streams;
  for (const OutputFile& file : files) {
    const auto [target, descriptor] = follow_links(file.path);
    std::error_code missing;
    const fs::file_status status = fs::status(target, missing);
    if (descriptor || (fs::exists(status) && !fs::is_regular_file(status))) {
      streams.emplace_back(&file, descriptor);
      continue;
    }
    const auto is_same = [&, &target = target](const Replacement& other) {
      return other.target().filename() == target.filename() &&
             fs::equivalent(fs::absolute(other.target()).parent_path(),
                            fs::absolute(target).parent_path(), missing);
    };
    if (std::ranges::any_of(replacements, is_same)) {
      fail("two outputs would be written to '{}'", file.path.string());
    }
    replacements.emplace_back(file, target);
  }
  for (const auto& [file, descriptor] : streams) {
    Descriptor opened(descriptor ? dup(*descriptor)
                                 : open(file->path.c_str(), O_WRONLY | O_CLOEXEC));
    fill(opened, *file);
  }
  const SignalsBlocked all_or_none;
  for (const Replacement& replacement : replacements) replacement.commit();
}

}  // namespace isoform
