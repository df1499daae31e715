#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace isoform::formats {

/// A module whose @main is the program, for XLA or for MLIR 22. Ops that the dialect lacks are
/// spelled with several of its own. StableHLO has no way to fail, so there assertions are left out.
std::string print_mlir(const ir::Program& program, Dialect dialect);

/// A private function, and the one call that @main makes to it. The values of @main are numbered:
/// its arguments first, then the results of each call in turn.
struct CalledFunction {
  std::string name;
  ir::Program body;
  std::vector<std::pair<std::string, std::string>> attributes;
  ir::Values operands;
};

/// A StableHLO module whose @main makes the calls in order and returns `results`.
std::string print_stablehlo(std::span<const ir::Type> arguments,
                            std::span<const CalledFunction> calls, const ir::Values& results);

}  // namespace isoform::formats
