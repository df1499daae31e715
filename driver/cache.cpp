#include "driver/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>

#include "driver/image.h"
#include "ir/affine/open.h"
#include "support/build_id.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"
#include "support/output_files.h"
#include "support/temporary.h"

namespace isoform::driver {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kDefaultCacheMegabytes = 8192;

class Fingerprint {
 public:
  Fingerprint() { XXH3_128bits_reset(state_.get()); }

  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  std::string hex() const {
    const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
  }

 private:
  void add_bytes(const void* data, size_t size) {
    XXH3_128bits_update(state_.get(), &size, sizeof size);
    XXH3_128bits_update(state_.get(), data, size);
  }

  template <class T>
    requires std::is_arithmetic_v<T> || std::is_enum_v<T>
  void add(T value) {
    add_bytes(&value, sizeof value);
  }
  template <class T>
  void add(const std::vector<T>& list) {
    add(list.size());
    for (const T& item : list) add(item);
  }
  template <class T>
  void add(const std::optional<T>& value) {
    add_all(value.has_value(), value.value_or(T()));
  }
  void add(std::string_view text) { add_bytes(text.data(), text.size()); }
  void add(const RuleFile& file) { add(file.text); }
  void add(const ir::Assertion& assertion) { add(assertion.error()); }
  void add(const ir::Affine& e) {
    add(e.str());
    for (const ir::Affine& size : ir::open_sizes_in(e)) add(ir::range_of(size, {}));
  }
  void add(const ir::Interval& range) { add_all(range.low, range.high); }
  void add(const ir::Dimension::Place& place) { add_all(place.argument, place.axis); }
  void add(const ir::Dimension& d) { add_all(d.name, d.places, d.range, d.open_size, d.fixed_by); }
  void add(const ir::SizeCondition& c) { add_all(c.constraint.str(), c.asker); }
  void add(const ir::Donation& d) { add_all(d.argument, d.result, d.growing_axis, d.is_asked); }
  void add(const ir::Body& body) { add(*body); }
  void add(const ir::Rates& rates) { add_bytes(&rates, sizeof rates); }
  void add(const ir::Tensor& tensor) {
    add_all(tensor.type().element, tensor.type().shape);
    tensor.shared_bytes().stream([&](std::string_view piece) { add(piece); });
  }
  void add(const ir::Node& node) {
    add_all(node.op->name, node.operands);
    // The report has the places.
    if (node.location) add_all(node.location->place, node.location->origin);
    for (const ir::Attribute& attribute : node.attrs.values()) {
      std::visit([&](const auto& value) { add(value); }, attribute);
    }
  }
  void add(const ir::Program& program) {
    add_all(program.nodes(), program.results(), program.argument_names(), program.result_names(),
            program.assertions());
    const ir::Boundary& boundary = program.boundary();
    add_all(boundary.dimensions, boundary.conditions, boundary.donations, boundary.draws_noise);
    if (boundary.sequel) add_all(boundary.sequel->key, boundary.sequel->forwarded);
  }

  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

fs::path cache_folder() {
  if (const auto folder = environment_variable("ISOFORM_CACHE_DIR")) return *folder;
  if (const auto folder = own_folder("XDG_CACHE_HOME", ".cache")) return *folder;
  fail("there is no folder for the cache");
}

/// Entries are machine code, so none is trusted that another user could have written.
struct stat require_own(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0 || status.st_uid != geteuid() ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    fail("the cache is missing, or others can write to it");
  }
  return status;
}

Descriptor open_folder() {
  return Descriptor(open(cache_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

constexpr size_t kKeyDigits = 32;

std::string kernel_entry(const std::string& key) { return key + ".kernel"; }
std::string proof_entry(const std::string& key) { return key + ".proof"; }

/// An entry, or what a killed writer left of one. The folder may hold the user's files too.
bool is_cache_file(const std::string& name) {
  const std::string key = name.substr(0, name.find_first_not_of("0123456789abcdef"));
  return name.starts_with(Temporary::kPrefix) ||
         (key.size() == kKeyDigits &&
          (name.starts_with(kernel_entry(key)) || name.starts_with(proof_entry(key))));
}

uintmax_t cache_limit() {
  const auto megabytes = environment_variable("ISOFORM_CACHE_MB");
  return (megabytes ? std::strtoull(megabytes->c_str(), nullptr, 10) : kDefaultCacheMegabytes)
         << 20;
}

void evict_oldest(const fs::path& folder, uintmax_t limit) {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  uintmax_t total = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (!is_cache_file(file.path().filename())) continue;
    std::error_code gone;
    const uintmax_t size = file.file_size(gone);
    if (gone) continue;
    total += size;
    entries.emplace_back(file.last_write_time(gone), size, file.path());
  }
  if (total <= limit) return;
  std::ranges::sort(entries);
  for (const auto& [used, size, path] : entries) {
    fs::remove(path);
    if ((total -= size) <= limit) break;
  }
}

/// Throws if it is missing or not to be trusted. An entry is replaced, but never written to.
Bytes read_entry(const std::string& name) {
  const Descriptor folder = open_folder();
  require_own(folder);
  const Descriptor entry(openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
  const int64_t size = require_own(entry).st_size;
  futimens(entry.get(), nullptr);  // It is now the most recently used.
  return Bytes::map(entry, size);
}

void write_entry(const std::string& name, uintmax_t least_bytes,
                 std::function<void(const Sink&)> produce) {
  if (least_bytes > cache_limit() || build_id().empty()) return;
  try {
    const fs::path folder = fs::absolute(cache_folder() / "").parent_path();
    fs::create_directories(folder.parent_path());
    mkdir(folder.c_str(), S_IRWXU);
    require_own(open_folder());
    const OutputFile entry{folder / name, std::move(produce), S_IRUSR | S_IWUSR};
    write_files({&entry, 1});
    evict_oldest(cache_folder(), cache_limit());
  } catch (const std::runtime_error&) {
    return;
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace

std::string cache_key(const ir::Program& program, const Options& options,
                      const extract::Pricing& pricing) {
  const ir::Target& target = pricing.target;
  const Limits& limits = options.limits;
  Fingerprint key;
  key.add_all(version(), build_id(), program, target.rates);
  key.add_all(target.triple, target.cpu, target.features, target.threads, target.l1_bytes,
              target.l2_bytes, target.l3_bytes);
  key.add_all(options.numerics, options.optimize, options.rules, options.allow_unproved_rules,
              options.disabled_rules, options.extraction, options.greedy, options.assume_in_range,
              options.why, options.require_proved_kernels);
  key.add_all(limits.nodes, limits.matches, limits.iterations, limits.seconds);
  return key.hex();
}

std::optional<KernelImage> find_cached(const std::string& key) {
  try {
    return decode_image(read_entry(kernel_entry(key)));
  } catch (const std::runtime_error&) {
    return std::nullopt;
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

void store_cached(const std::string& key, const KernelImage& image) {
  const codegen::Compiled& compiled = image.compiled;
  write_entry(kernel_entry(key),
              compiled.constants.size() + compiled.code.size() + image.report.size(),
              [&](const Sink& sink) { write_image(image, sink); });
}

std::string proof_key(const std::vector<std::string>& texts) {
  Fingerprint key;
  key.add_all(version(), build_id(), texts);
  return key.hex();
}

// An entry starts with a checksum.

std::optional<std::string> find_cached_proof(const std::string& key) {
  try {
    const Bytes entry = read_entry(proof_entry(key));
    const std::string_view text = entry.view();
    const std::string bytes(text.substr(std::min(kKeyDigits, text.size())));
    return text.starts_with(proof_key({key, bytes})) ? std::optional(bytes) : std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

void store_cached_proof(const std::string& key, const std::string& bytes) {
  const std::string entry = proof_key({key, bytes}) + bytes;
  write_entry(proof_entry(key), entry.size(), [&](const Sink& sink) { sink(entry); });
}

}  // namespace isoform::driver
