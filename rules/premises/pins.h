#pragma once
// s + s.T is exactly symmetric only while both terms are one computed value. To the e-graph they
// are two, which it would be free to round in two ways.

#include "ir/program.h"

namespace isoform::rules {

/// Pins each computed value that meets its own transpose in elementwise arithmetic.
ir::Program with_pins(const ir::Program& program);
ir::Program without_pins(const ir::Program& program);

}  // namespace isoform::rules
