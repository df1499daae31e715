#pragma once
// Where +0 and -0 can be told apart by more than their own sign: 1 / -0 is minus infinity, and
// atan2 turns by a whole circle. Relaxed numerics may confuse them everywhere else.

#include <functional>
#include <optional>
#include <vector>

#include "ir/program.h"

namespace isoform::ir {

/// The value of all elements of an operand, given its position, if that is known.
using UniformOperand = std::function<std::optional<Scalar>(int)>;

/// Whether the signs of an operand's zeros show through `node`, given whether those of its result
/// do.
bool zero_signs_show(const Node& node, int operand, bool show_in_result,
                     const UniformOperand& uniform);

/// The same for each node of a program.
std::vector<bool> zero_signs_show(const Program& program, bool show_in_results);

/// Whether the sign of a zero that a maximum or minimum picks can show.
bool picked_zeros_show(const Program& program, bool show_in_results);

/// Whether every zero of `v` is +0, whatever the arguments.
bool has_only_positive_zeros(const Program& program, Value v);

/// Whether a body of the node can tell the zeros of its arguments apart, other than in its results.
bool zero_signs_show_inside(const Node& node);

}  // namespace isoform::ir
