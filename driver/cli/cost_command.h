#pragma once

#include <functional>
#include <string>

#include "isoform/operation.h"

namespace isoform::cli {

/// Starts a shell command that reads one op a line, as JSON, and answers each with a number.
std::function<double(const PricedOperation&)> cost_from_command(const std::string& command);

}  // namespace isoform::cli
