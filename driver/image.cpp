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
constexpr uint32_t kImageVersion = 2;

/// Followed by the constants, the code, the report, and the rest as MessagePack.
struct alignas(runtime::kAlignment) ImageHeader {
  char magic[8];
  uint64_t checksum;  ///< Of all that follows it.
  uint32_t version, abi_version;
  uint64_t constant_bytes, code_bytes, report_bytes;
  uint64_t unused[2];
};

uint64_t checksum_of(std::string_view image) {
  image.remove_prefix(offsetof(ImageHeader, version));
  return XXH3_64bits(image.data(), image.size());
}

std::string_view characters(const ir::Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.data() ? tensor.bytes().size() : 0};
}

}  // namespace

nlohmann::json parameters_to_json(const std::vector<Parameter>& parameters) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [name, type] : parameters) {
    list.push_back({{"name", name}, {"type", ir::name(type.element)}, {"shape", type.shape}});
  }
  return list;
}

std::vector<Parameter> parameters_from_json(const nlohmann::json& list) {
  std::vector<Parameter> parameters;
  for (const nlohmann::json& entry : list) {
    const auto element = ir::parse_element_type(entry.at("type").get<std::string>());
    if (!element) fail("the kernel uses an unknown element type");
    parameters.push_back({entry.at("name"), {*element, entry.at("shape")}});
  }
  return parameters;
}

std::string encode_image(const KernelImage& image) {
  const codegen::Compiled& compiled = image.compiled;
  const std::string_view constants = characters(compiled.constants);
  ImageHeader header{.version = kImageVersion,
                     .abi_version = runtime::kAbiVersion,
                     .constant_bytes = constants.size(),
                     .code_bytes = compiled.code.size(),
                     .report_bytes = image.report.size()};
  kImageMagic.copy(header.magic, sizeof header.magic);
  nlohmann::json assertions = nlohmann::json::array();
  for (const auto& [message, place] : image.assertions) {
    assertions.push_back({{"message", message}, {"place", place}});
  }
  std::string description;
  nlohmann::json::to_msgpack({{"arguments", parameters_to_json(image.arguments)},
                              {"results", parameters_to_json(image.results)},
                              {"assertions", assertions},
                              {"entry", compiled.entry},
                              {"workspace_bytes", compiled.workspace_bytes},
                              {"triple", compiled.target.triple},
                              {"cpu", compiled.target.cpu},
                              {"features", compiled.target.features},
                              {"threads", compiled.target.threads}},
                             description);

  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes.reserve(sizeof header + constants.size() + header.code_bytes + header.report_bytes +
                description.size());
  bytes.append(constants).append(compiled.code).append(image.report).append(description);
  header.checksum = checksum_of(bytes);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

KernelImage decode_image(const ir::Tensor& bytes) {
  std::string_view rest = characters(bytes);
  ImageHeader header;
  if (rest.size() < sizeof header || !rest.starts_with(kImageMagic)) fail("not an isoform kernel");
  std::memcpy(&header, rest.data(), sizeof header);
  if (header.checksum != checksum_of(rest)) fail("the kernel's bytes are damaged");
  if (header.version > kImageVersion || header.abi_version != runtime::kAbiVersion) {
    fail("the kernel was stored by a later release of isoform");
  }
  const auto take = [&](uint64_t count) {
    if (count > rest.size()) fail("the kernel's bytes are damaged");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  };
  take(sizeof header);

  KernelImage image;
  codegen::Compiled& compiled = image.compiled;
  const std::string_view constants = take(header.constant_bytes);
  compiled.constants = {{ElementType::U8, {std::ssize(constants)}},
                        constants.data(),
                        std::make_shared<ir::Tensor>(bytes)};
  compiled.code = take(header.code_bytes);
  image.report = take(header.report_bytes);
  const auto description = nlohmann::json::from_msgpack(rest);
  image.arguments = parameters_from_json(description.at("arguments"));
  image.results = parameters_from_json(description.at("results"));
  for (const nlohmann::json& entry : description.value("assertions", nlohmann::json::array())) {
    image.assertions.push_back({entry.at("message"), entry.at("place")});
  }
  compiled.entry = description.at("entry");
  compiled.workspace_bytes = description.at("workspace_bytes");
  compiled.target = {description.at("triple"), description.at("cpu"), description.at("features")};
  compiled.target.threads = description.at("threads");
  return image;
}

}  // namespace isoform::driver
