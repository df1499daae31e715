#pragma once

#include <vector>

#include "ir/program.h"

namespace isoform::driver {

struct Specimen {
  ir::Program program;
  std::vector<ir::Tensor> arguments;
};

}  // namespace isoform::driver
