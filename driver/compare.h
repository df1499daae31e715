#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ir/tensor.h"

namespace isoform::driver {

/// How far a float may lie from the reference, as a share of the reference's largest finite
/// magnitude. Sums round differently in another order, so this cannot be zero.
double tolerance(ElementType type);

struct Agreement {
  double error = 0;  ///< The largest, on the scale of tolerance().
  std::optional<std::string> mismatch;
};

/// Integers, NaN and infinities must match exactly.
Agreement compare(const ir::Tensor& got, const ir::Tensor& reference);

}  // namespace isoform::driver
