#pragma once

// Concrete programs made from the left sides of rules.

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "ir/program.h"
#include "rules/dsl/rule.h"

namespace isoform::rules {

struct Example {
  ir::Program left;
  std::optional<ir::Program> right;  ///< Missing if the right side could not be built.
  std::vector<ir::Tensor> arguments;
};

/// One try at a small random place where `rule` applies. Most tries give nothing.
std::optional<Example> random_example(const Rule& rule, std::mt19937& random);

/// The program of an expression without attribute variables, whose tensor variables have these
/// types in order of appearance. Those whose names start with `w` are weights.
ir::Program program_of(const std::string& expression, const std::vector<ir::Type>& types);

}  // namespace isoform::rules
