#pragma once

#include <string>

#include "ir/program.h"

namespace isoform::driver {

/// The results of a program as a person would write them, in NumPy's manner and with the names of
/// its arguments. Broadcasts and most attributes are left out, and a long formula is cut short.
std::string formula_of(const ir::Program& program);

}  // namespace isoform::driver
