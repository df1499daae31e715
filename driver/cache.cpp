#include "driver/cache.h"

#include <dlfcn.h>
#include <xxhash.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "driver/image.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/file.h"

namespace isoform::driver {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kDefaultCacheMegabytes = 2048;
constexpr std::string_view kEntrySuffix = ".kernel";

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
  void add(const ir::Affine& e) { add(e.str()); }
  void add(const ir::Body& body) { add(*body); }
  void add(const codegen::Rates& rates) { add_bytes(&rates, sizeof rates); }
  void add(const ir::Tensor& tensor) {
    add_all(tensor.type().element, tensor.type().shape);
    add_bytes(tensor.data(), tensor.type().bytes());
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
    add_all(program.nodes(), program.results(), program.argument_names(), program.result_names());
  }

  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

/// Tells apart builds that share a version number.
int64_t build_stamp() {
  static const int64_t stamp = [] {
    Dl_info library{};
    dladdr(reinterpret_cast<void*>(&build_stamp), &library);
    std::error_code not_a_path;  // For a program, the name is only how it was started.
    auto written = fs::last_write_time(library.dli_fname, not_a_path);
    if (not_a_path) written = fs::last_write_time("/proc/self/exe", not_a_path);
    return written.time_since_epoch().count();
  }();
  return stamp;
}

fs::path cache_folder() {
  if (const auto folder = environment_variable("ISOFORM_CACHE_DIR")) return *folder;
  if (const auto base = environment_variable("XDG_CACHE_HOME")) return *base + "/isoform";
  if (const auto home = environment_variable("HOME")) return *home + "/.cache/isoform";
  fail("there is no folder for the cache");
}

fs::path entry_path(const std::string& key) {
  return cache_folder() / (key + std::string(kEntrySuffix));
}

uintmax_t cache_limit() {
  const auto megabytes = environment_variable("ISOFORM_CACHE_MB");
  return (megabytes ? std::strtoull(megabytes->c_str(), nullptr, 10) : kDefaultCacheMegabytes)
         << 20;
}

/// What a killed writer left behind counts, and ages out, like any entry.
void evict_oldest(const fs::path& folder, uintmax_t limit) {
  std::vector<std::tuple<fs::file_time_type, uintmax_t, fs::path>> entries;
  uintmax_t total = 0;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    constexpr size_t kKeyDigits = 32;
    if (file.path().filename().string().find(kEntrySuffix) != kKeyDigits) continue;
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

}  // namespace

std::string cache_key(const ir::Program& program, const Options& options,
                      const extract::Pricing& pricing) {
  const ir::Target& target = pricing.target;
  const Limits& limits = options.limits;
  Fingerprint key;
  key.add_all(version(), build_stamp(), program, pricing.rates);
  key.add_all(target.triple, target.cpu, target.features, target.threads, target.l1_bytes,
              target.l2_bytes, target.l3_bytes);
  key.add_all(options.numerics, options.optimize, options.rules, options.allow_unproved_rules,
              options.disabled_rules, options.extraction, options.greedy, options.assume_in_range);
  key.add_all(limits.nodes, limits.matches, limits.iterations, limits.seconds);
  return key.hex();
}

std::optional<KernelImage> find_cached(const std::string& key) {
  try {
    const fs::path path = entry_path(key);
    const auto size = static_cast<int64_t>(fs::file_size(path));
    const std::shared_ptr<std::byte> memory = runtime::allocate(size);
    if (!std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(memory.get()), size)) {
      return std::nullopt;
    }
    std::error_code read_only;
    fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
    return decode_image({{ElementType::U8, {size}}, memory.get(), memory});
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

void store_cached(const std::string& key, const KernelImage& image) {
  try {
    const std::string bytes = encode_image(image);
    if (bytes.size() > cache_limit()) return;
    // Entries are machine code, so only their owner may write them.
    if (fs::create_directories(cache_folder())) {
      fs::permissions(cache_folder(), fs::perms::owner_all);
    }
    write_file(entry_path(key), bytes);
    evict_oldest(cache_folder(), cache_limit());
  } catch (const std::runtime_error&) {
    return;
  }
}

}  // namespace isoform::driver
