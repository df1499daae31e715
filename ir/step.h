#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/program.h"

namespace isoform::ir {

enum class Verdict : uint8_t { Proved, Refuted, Unknown };

/// What is known of every element of a value.
struct ValueRange {
  /// Of the elements that are not NaN, in the order where -0 is below +0.
  Scalar low, high;
  bool may_be_nan = false;

  static ValueRange any(ElementType type) {
    return {Scalar::lowest(type), Scalar::highest(type), is_float(type)};
  }
  friend bool operator==(const ValueRange&, const ValueRange&) = default;
};

/// One rewrite on the way from the input to the output, at its real shapes.
struct Step {
  enum class Reason : uint8_t {
    Rule,
    EqualIndexMaps,  ///< Two chains of data movement pick the same elements.
    Fold,            ///< The right side is the left side's constant value.
  };

  Reason reason = Reason::Rule;
  std::string rule;
  Numerics numerics = Numerics::Strict;  ///< The sense in which the sides are equal.
  /// A program of two results that are claimed equal, the left side and the right, for all
  /// arguments within `assumed`. Its arguments are the subterms that the rewrite did not look into.
  Program claim;
  std::vector<ValueRange> assumed;           ///< One for each argument.
  std::shared_ptr<const Location> location;  ///< Of the input op nearest to the rewrite.
  Verdict verdict = Verdict::Unknown;
};

}  // namespace isoform::ir
