#pragma once

#include <vector>

#include "ir/expr.h"
#include "verify/index/condition.h"

namespace isoform::verify {

/// A real number for sums of floats, and a number modulo 2^64 for sums of integers.
struct Coefficient {
  long double real = 1;
  uint64_t wrapped = 1;

  static Coefficient of(int64_t n) {
    return {static_cast<long double>(n), static_cast<uint64_t>(n)};
  }
  Coefficient operator+(const Coefficient& c) const { return {real + c.real, wrapped + c.wrapped}; }
  Coefficient operator*(const Coefficient& c) const { return {real * c.real, wrapped * c.wrapped}; }
};

/// The coefficient times the product of the factors, at each point of a box at which `where` holds.
/// The box's dimensions follow the `depth` that are in scope.
struct Summand {
  int depth = 0;
  ir::Affines sizes;
  Condition where;
  Coefficient coefficient;
  std::vector<ir::Expr> factors;

  int inner_depth() const { return depth + static_cast<int>(sizes.size()); }
  ir::Affines own_dims() const { return ir::dims(static_cast<int>(sizes.size()), depth); }
  /// The dimensions in scope, with `point` for the box's.
  ir::Affines at(const ir::Affines& point) const { return ir::join(ir::dims(depth), point); }
  Condition contains(const ir::Affines& point) const {
    return within(point, sizes) && substitute(where, at(point));
  }
};

using Summands = std::vector<Summand>;

/// For each point of `from`, a point of `to` at which factor k of each is likely to read the same
/// elements. Only a guess: nothing rests on it until the solver has checked it.
ir::Affines guess_map(const Summand& from, const Summand& to);

}  // namespace isoform::verify
