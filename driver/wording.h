#pragma once

// Small things as every message of the driver words them.

#include <string>

#include "ir/step.h"

namespace isoform::driver {

/// "1.23 ms".
std::string duration_text(double seconds);
/// A duration, or a plain number if the price is the user's own.
std::string price_text(double price, bool is_own);
std::string_view why_left_out(const ir::Step& step);
/// The user's own line if the input gave it, or else the place in the input.
std::string source_line(const Location* location);

}  // namespace isoform::driver
