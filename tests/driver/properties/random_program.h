#pragma once

#include <cstdint>
#include <vector>

#include "ir/program.h"

namespace isoform::properties {

struct Sample {
  ir::Program program;
  std::vector<ir::Tensor> arguments;
};

/// A well-typed program that starts from an argument chosen by `start`, and grows by one random
/// step for each of `moves`. Leaving out a move gives a smaller program, which is how a failure
/// shrinks.
///
/// Its results do not depend on what the numerics leave free. Floats are summed only where they
/// are small whole numbers, which every order adds exactly; in relaxed mode that goes for all
/// float arithmetic, and infinities are kept out of it.
Sample make_sample(uint32_t start, const std::vector<uint32_t>& moves, Numerics numerics);

}  // namespace isoform::properties
