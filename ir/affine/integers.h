#pragma once

#include <cstdint>

namespace isoform::ir {

/// Division that rounds down, and its remainder. The divisor is positive.
constexpr int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0); }
constexpr int64_t floor_remainder(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }

}  // namespace isoform::ir
