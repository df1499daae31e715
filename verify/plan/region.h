#pragma once

// The points of some loops at which an expression is evaluated, and questions about indices there.
// Intervals settle nearly all of them. The rest go to the solver.

#include <optional>
#include <string_view>

#include "verify/index/solver.h"

namespace isoform::verify {

class Region {
 public:
  explicit Region(ir::Bounds bounds = {}) : bounds_(std::move(bounds)) {}

  const ir::Bounds& bounds() const { return bounds_; }
  int depth() const { return static_cast<int>(bounds_.size()); }

  /// With further dimensions of these sizes.
  Region extended(const ir::Amounts& sizes) const;
  /// The part in which a guard holds, or does not.
  Region where(const ir::Guard& guard, bool holds) const;
  /// With only its bounds.
  Region hull() const { return Region(bounds_); }

  ir::Affine simplify(const ir::Affine& e) const { return ir::simplify(e, bounds_); }
  /// Holds every value that `e` takes.
  ir::Interval range(const ir::Affine& e) const;

  /// A point where `goal` fails. Gives up if the solver cannot tell.
  std::optional<Point> find_exception(const Condition& goal) const;
  bool proves(const Condition& goal) const { return !find_exception(goal); }
  /// The guard's value, if it has the same at every point.
  std::optional<bool> decide(const ir::Guard& guard) const;
  /// Objects, with `what` as its subject, unless 0 <= e < count.
  void demand_within(const ir::Affine& e, const ir::Affine& count, std::string_view what) const;

  friend bool operator==(const Region&, const Region&) = default;

 private:
  int64_t least(const ir::Affine& e, int effort) const;
  int64_t least_by_terms(const ir::Affine& e, int effort) const;
  bool plainly_holds(const ir::Constraint& c) const;

  ir::Bounds bounds_;
  Condition given_;  ///< What the bounds cannot say.
};

/// Loops that make the same points as others, and each old dimension in terms of the new.
struct Loops {
  ir::Ints shape;
  ir::Affines dims;
};

/// Splits loops, whose dimensions start at `first`, where that takes a division out of an index.
/// Intervals know nothing of how a number and its quotient go together.
Loops split_at_divisions(int first, ir::Ints shape, ir::Affines indices);

/// The digits of a position in these strides, of which some may be zero, and what is left over.
std::pair<ir::Affines, ir::Affine> index_at(ir::Affine position, const ir::Ints& strides,
                                            const Region& region);

/// Whether `e` uses a dimension from `first` up to `end`.
bool uses_dims(const ir::Affine& e, int first, int end = 64);

}  // namespace isoform::verify
