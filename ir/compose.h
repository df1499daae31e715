#pragma once

// Maps, reductions and windows with any body over scalars, spelled with isoform's ops.

#include "ir/builder.h"

namespace isoform::ir {

/// A body over scalars, applied to each element of tensors of the given shape.
Values map_body(Builder& b, const Program& body, const Values& operands, const Amounts& shape);

/// `xs` in the types of a combining body, which may be wider than theirs.
Values promoted(Builder& b, Values xs, const Program& body);

/// A reduction with any body: reduces where the body is made of combiners, otherwise a fold.
Values reduce_with(Builder& b, const Values& xs, const Values& initials, const Ints& axes,
                   const Body& body);

/// Every window of `x`, as [result axes..., window axes...].
Value windows(Builder& b, Value x, Value fill, const Ints& sizes, const Window& window);

Values reduce_window_with(Builder& b, const Values& xs, const Values& initials,
                          const Amounts& sizes, const Window& window, const Body& body);

}  // namespace isoform::ir
