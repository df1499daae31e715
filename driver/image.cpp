#include "driver/image.h"

#include <xxhash.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "runtime/abi.h"
#include "support/error.h"

namespace isoform::driver {
namespace {

constexpr std::string_view kImageMagic = "isoform\x1a";
/// Version 2 adds assertions, whose status an earlier reader would not make room for.
/// Version 3 adds open sizes, donations, noise and sequels.
constexpr uint32_t kImageVersion = 3;

/// Followed by the constants, the code, the report, and the rest as MessagePack.
struct alignas(runtime::kAlignment) ImageHeader {
  char magic[8];
  uint64_t checksum;  ///< Of all that follows it.
  uint32_t version, abi_version;
  uint64_t constant_bytes, code_bytes, report_bytes;
  uint64_t unused[2];
};

/// `produce` hands over all that follows the header.
uint64_t checksum_of(const ImageHeader& header, const std::function<void(const Sink&)>& produce) {
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                       XXH3_freeState);
  if (!state) throw std::bad_alloc();
  XXH3_64bits_reset(state.get());
  XXH3_64bits_update(state.get(), &header.version, sizeof header - offsetof(ImageHeader, version));
  produce(
      [&](std::string_view piece) { XXH3_64bits_update(state.get(), piece.data(), piece.size()); });
  return XXH3_64bits_digest(state.get());
}

}  // namespace

void write_image(const KernelImage& image, const Sink& sink) {
  const codegen::Compiled& compiled = image.compiled;
  ImageHeader header{.version = kImageVersion,
                     .abi_version = runtime::kAbiVersion,
                     .constant_bytes = static_cast<uint64_t>(compiled.constants.size()),
                     .code_bytes = compiled.code.size(),
                     .report_bytes = image.report.size()};
  kImageMagic.copy(header.magic, sizeof header.magic);
  nlohmann::json assertions = nlohmann::json::array();
  for (const auto& [message, place] : image.assertions) {
    assertions.push_back({{"message", message}, {"place", place}});
  }
  nlohmann::json large = nlohmann::json::array();
  for (const auto& [offset, bytes] : compiled.constants.large()) large.push_back({offset, bytes});
  nlohmann::json fields{{"assertions", assertions},
                        {"large_constants", large},
                        {"entry", compiled.entry},
                        {"workspace_bytes", compiled.workspace_bytes},
                        {"triple", compiled.target.triple},
                        {"cpu", compiled.target.cpu},
                        {"features", compiled.target.features},
                        {"threads", compiled.target.threads}};
  image.signature.write(fields);
  std::string description;
  nlohmann::json::to_msgpack(fields, description);

  const auto write_rest = [&](const Sink& to) {
    compiled.constants.write(to);
    to(compiled.code);
    to(image.report);
    to(description);
  };
  header.checksum = checksum_of(header, write_rest);
  sink({reinterpret_cast<const char*>(&header), sizeof header});
  write_rest(sink);
}

std::string encode_image(const KernelImage& image) {
  constexpr size_t kRoomForDescription = 1 << 16;
  std::string bytes;
  bytes.reserve(image.compiled.constants.size() + image.compiled.code.size() + image.report.size() +
                kRoomForDescription);
  write_image(image, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

KernelImage decode_image(const Bytes& bytes) {
  std::string_view rest = bytes.view();
  ImageHeader header;
  if (rest.size() < sizeof header || !rest.starts_with(kImageMagic)) fail("not an isoform kernel");
  std::memcpy(&header, rest.data(), sizeof header);
  rest.remove_prefix(sizeof header);
  if (header.checksum !=
      checksum_of(header, [&](const Sink& to) { bytes.part(rest).stream(to); })) {
    fail("the kernel's bytes are damaged");
  }
  if (header.version > kImageVersion || header.abi_version != runtime::kAbiVersion) {
    fail("the kernel was stored by a later release of isoform");
  }
  const auto take = [&](uint64_t count) {
    if (count > rest.size()) fail("the kernel's bytes are damaged");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  };

  KernelImage image;
  codegen::Compiled& compiled = image.compiled;
  const Bytes constants = bytes.part(take(header.constant_bytes));
  compiled.code = take(header.code_bytes);
  image.report = take(header.report_bytes);
  const auto description = nlohmann::json::from_msgpack(rest);
  image.signature = Signature::read(description);
  compiled.is_open = !image.signature.dimensions.empty();
  for (const nlohmann::json& entry : description.value("assertions", nlohmann::json::array())) {
    image.assertions.push_back({entry.at("message"), entry.at("place")});
  }
  std::vector<codegen::Constants::Range> large;
  for (const nlohmann::json& range :
       description.value("large_constants", nlohmann::json::array())) {
    large.push_back({range.at(0), range.at(1)});
  }
  compiled.constants = {constants, std::move(large)};
  compiled.entry = description.at("entry");
  compiled.workspace_bytes = description.at("workspace_bytes");
  compiled.target = {description.at("triple"), description.at("cpu"), description.at("features")};
  compiled.target.threads = description.at("threads");
  return image;
}

}  // namespace isoform::driver
