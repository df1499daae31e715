#pragma once

// A scatter is opaque to rules. The commonest, which adds into zeros as the gradient of a gather
// does, stands as a segment_sum while a program is searched.

#include "ir/program.h"

namespace isoform::ir {

Program with_segment_sums(const Program& program);
Program without_segment_sums(const Program& program);

}  // namespace isoform::ir
