#pragma once

#include <memory>
#include <string>
#include <vector>

#include <algorithm>
#include "ir/program.h"

namespace isoform::ir {

using isoform::Verdict;

/// What is known of every element of a value.
struct ValueRange {
  /// Of the elements that are not NaN, in the order where -0 is below +0.
  Scalar low, high;
  bool may_be_nan = false;

  static ValueRange any(ElementType type) {
    return {Scalar::lowest(type), Scalar::highest(type), is_float(type)};
  }
  /// Whether it says anything.
  bool narrows() const { return *this != any(low.type); }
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
  /// arguments within `assumed` and `premises`. Its arguments are the subterms that the rewrite did
  /// not look into.
  Program claim;
  std::vector<ValueRange> assumed;   ///< For each argument, what range analysis has shown.
  std::vector<ValueRange> premises;  ///< For each argument, what only a call can show.
  /// The arguments whose elements all fit a narrower type, which the claim assumes too.
  std::vector<std::pair<Value, ElementType>> narrow;
  /// It is accurate only if its new intermediates stay in range, and nothing cancels after them.
  bool needs_stability = false;
  /// What else its guard relied on, such as is_rounded(a). The proof needs none of them.
  std::vector<std::string> facts;
  bool is_one_way = false;  ///< It may lose accuracy when it is used backwards.
  /// How the derivation uses it.
  bool runs_forwards = false, runs_backwards = false, shows_zero_signs = false;
  std::shared_ptr<const Location> location;  ///< Of the input op nearest to the rewrite.
  Verdict verdict = Verdict::Unknown;

  bool has_range_premise() const { return std::ranges::any_of(premises, &ValueRange::narrows); }
  bool has_premise() const { return needs_stability || has_range_premise(); }
};

/// What reports call a claim's arguments: a, b, c, ...
std::string variable_name(Value argument);
/// A value of a claim, as a nested expression over those names.
std::string term_text(const Program& claim, Value v);

}  // namespace isoform::ir
