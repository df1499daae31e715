#pragma once
// Random programs of linear algebra, with data on which rewriting them could lose digits.

#include <vector>

#include "ir/program.h"

namespace isoform::properties {

struct HardProgram {
  ir::Program program;
  std::vector<ir::Tensor> arguments;
};

HardProgram hard_program(uint32_t seed);

}  // namespace isoform::properties
