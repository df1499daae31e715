#pragma once
// Where the weights of an ONNX model are found, if they are in other files. A model must not be
// able to read the user's own files into its results.

#include <filesystem>
#include <functional>
#include <string>

#include "support/bytes.h"

namespace isoform::formats {

/// Gives the bytes of the file at a tensor's `location`.
using ExternalData = std::function<Bytes(const std::string& location)>;

/// Refuses a location that leaves the folder, by its spelling or by a link.
ExternalData data_below(const std::filesystem::path& folder);

/// Likewise for the model's folder. A location may also be a link into the one folder that the
/// model itself is a link into, as in a Hugging Face cache.
ExternalData data_beside(const std::filesystem::path& model);

}  // namespace isoform::formats
