#pragma once

// Finds the sizes that one reading of a source can serve. A reader starts from wide ranges. Each
// question that they leave undecided narrows them, or ties one size to others, and it starts again.

#include <functional>
#include <optional>

#include "ir/program.h"

namespace isoform::ir {

/// The sizes that share a kernel with this one. The classes part all sizes among them, so that a
/// call's kernel, and with it the last bits of its results, never depends on earlier calls.
Interval class_of(int64_t size, bool is_batch = false, bool sets_one_apart = true);

/// Makes the program, given each dimension in terms of open sizes.
using SizedReader = std::function<Program(const Affines& sizes)>;

/// The program for all sizes in the dimensions' ranges that answer each question as those of `call`
/// do. Without a call it is for the whole ranges, and a question that would cut one is an Error.
Program read_with_open_sizes(std::vector<Dimension> dimensions,
                             std::vector<SizeCondition> conditions, const std::optional<Ints>& call,
                             const SizedReader& read);

/// A constraint or an expression over the dimensions, with their names: "total = new + past".
std::string spelled(const Constraint& constraint, const std::vector<Dimension>& dimensions);
std::string spelled(const Affine& e, const std::vector<Dimension>& dimensions);

struct SizeCheck {
  Constraint constraint;  ///< Over the dimensions.
  std::string message;    ///< For a call that fails it.
};

/// All that the sizes of a call must meet. The ranges come first, so that the rest cannot overflow.
std::vector<SizeCheck> size_checks(const Boundary& boundary);

/// Each open size of a program, over the dimensions.
Affines open_sizes_of(const std::vector<Dimension>& dimensions);

}  // namespace isoform::ir
