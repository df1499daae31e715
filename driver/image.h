#pragma once

// The stored form of a kernel, for the cache and for pickling.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "driver/kernel.h"

namespace isoform::driver {

std::string encode_image(const KernelImage& image);

/// `bytes` is u8[n], aligned to a cache line; the image's constants point into it. Bytes that are
/// damaged, or from a later release, are an Error.
KernelImage decode_image(const ir::Tensor& bytes);

nlohmann::json parameters_to_json(const std::vector<Parameter>& parameters);
std::vector<Parameter> parameters_from_json(const nlohmann::json& list);

}  // namespace isoform::driver
