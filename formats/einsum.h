#pragma once

#include <string_view>

#include "formats/term.h"

namespace isoform::formats {

/// NumPy's functions of these names, for operands of one element type.
Term matmul(Term a, Term b);
Term einsum(std::string_view equation, const Terms& inputs);

}  // namespace isoform::formats
