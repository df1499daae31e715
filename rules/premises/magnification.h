#pragma once

#include "ir/program.h"

namespace isoform::rules {

/// What a program goes on to blow up if it is small, as a divisor or a logarithm does. An error
/// there cannot hide among large elements.
enum class Magnified : uint8_t { Nothing, Rows, Elements };

Magnified magnified_of(const ir::Program& program, ir::Value x);

}  // namespace isoform::rules
