#pragma once

// Concrete programs made from the left sides of rules.

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "ir/program.h"
#include "rules/dsl/random_chooser.h"
#include "rules/dsl/rule.h"

namespace isoform::rules {

struct Example {
  ir::Program left;
  std::optional<ir::Program> right;  ///< Missing if the right side could not be built.
  std::vector<ir::Tensor> arguments;
};

/// Small random places where a rule applies. The first may take many tries; later ones mostly
/// change a few of the random numbers that made the last.
class Examples {
 public:
  explicit Examples(const Rule& rule) : rule_(rule) {}

  std::optional<Example> next(int tries);

 private:
  const Rule& rule_;
  std::mt19937 random_{1};
  Dice dice_;
};

/// The program of an expression without attribute variables, whose tensor variables have these
/// types in order of appearance. Those whose names start with `w` are plain weights, and
/// those with `rounded` are weights that are not.
ir::Program program_of(const std::string& expression, const std::vector<ir::Type>& types);

}  // namespace isoform::rules
