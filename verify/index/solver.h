#pragma once

#include <optional>

#include "verify/index/condition.h"
#include "verify/index/problem.h"

namespace isoform::verify {

/// Values of dimensions, symbols and open sizes. Those past the lists may be anything.
struct Point {
  ir::Ints dims, symbols, sizes;
};

/// True only if no integers satisfy both. Looks only at what `extra` bears on, so it may miss a
/// contradiction within `given`.
bool excludes(const Condition& given, const Condition& extra);

inline bool implies(const Condition& given, const Condition& goal) {
  return excludes(given, !goal);
}

/// Sets `point` to a solution if there is one, with small values where it can.
Answer find_point(const Condition& condition, Point& point, Patience patience = Patience::Long);

}  // namespace isoform::verify
