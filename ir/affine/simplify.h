#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "ir/affine/affine.h"

namespace isoform::ir {

/// Both ends are included. The ends of int64_t mean "unbounded".
struct Interval {
  int64_t low = std::numeric_limits<int64_t>::min();
  int64_t high = std::numeric_limits<int64_t>::max();

  friend bool operator==(const Interval&, const Interval&) = default;
};

/// The range of each dimension. Dimensions past the list, and symbols, are unbounded.
using Bounds = std::vector<Interval>;

/// 0 <= dk < shape[k].
Bounds bounds_of(const std::vector<int64_t>& shape);

/// Holds every value that `e` takes within the bounds.
Interval range_of(const Affine& e, const Bounds& bounds);

/// Equal to `e` within the bounds, with as few divisions as it can find.
Affine simplify(const Affine& e, const Bounds& bounds = {});
Affines simplify(const Affines& list, const Bounds& bounds = {});

/// Drops the constraints that always hold. Nothing, if the guard is seen never to hold.
std::optional<Guard> simplify(const Guard& guard, const Bounds& bounds);

/// The bounds narrowed by those constraints of `guard` that speak of a single dimension.
Bounds assume(const Guard& guard, Bounds bounds);

}  // namespace isoform::ir
