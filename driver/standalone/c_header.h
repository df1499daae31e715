#pragma once

#include <string>
#include <string_view>

#include "driver/kernel.h"

namespace isoform::driver {

/// How every header starts.
inline constexpr std::string_view kHeaderBanner = "/* A kernel that isoform";

/// `text` with everything that cannot stand in a C identifier made an underscore.
std::string c_identifier(std::string_view text);

/// The C99 header of a standalone kernel whose symbols start with `name`.
std::string c_header(const std::string& name, const KernelImage& image);

}  // namespace isoform::driver
