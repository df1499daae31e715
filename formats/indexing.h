#pragma once

// Running totals, scatters and sorts, for readers.

#include <functional>

#include "formats/term.h"

namespace isoform::formats {

/// Each element combined with all before it along an axis, by Add or Multiply.
Term running_total(Term x, int64_t axis, ScalarOp combiner = ScalarOp::Add);
/// Each element moved one on, with the combiner's identity in front.
Term shifted_by_one(Term x, int64_t axis, ScalarOp combiner);

/// `rows` with each row of `updates` combined into the one at its position, or else put in its
/// place. A position out of range is skipped.
Term scattered(Term rows, Term positions, Term updates, std::optional<ScalarOp> combiner = {});
/// `x` with `row` at a position of its first axis.
Term with_row(Term x, Term position, Term row);

/// The sorted values, and where each came from. NaN counts as the largest value, and equal values
/// keep their order.
std::pair<Term, Term> sorted(Term x, int64_t axis, bool is_descending = false);

/// The first position along an axis at which `found` is true, or else the axis's size.
Term first_position(Term found, int64_t axis);

/// Where the first maximum or minimum is along an axis that is not empty. A NaN wins, as in NumPy.
Term first_extreme(Term x, int64_t axis, ScalarOp combiner);

/// NumPy's take_along_axis, with the positions clamped into range.
Term taken_along(Term x, Term positions, int64_t axis);
/// For each row along the last axis, `count` elements from its own start on.
Term windows_from(Term rows, Term starts, int64_t count);

/// The row-major number of each element of a shape.
Term positions_in(Term any, const Affines& shape);

}  // namespace isoform::formats
