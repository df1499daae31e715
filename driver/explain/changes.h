#pragma once

// From hundreds of steps to the few changes that a person would name. The input and the output
// share many values; each stretch between those that differs is one change.

#include <string>
#include <vector>

#include "driver/pipeline.h"

namespace isoform::driver {

struct Change {
  std::string before, after;  ///< As formulas.
  std::string legend;         ///< The types of their names.
  std::string source;         ///< The line of its costliest op.
  std::vector<std::string> rules;
  /// Predicted for a call, with the change priced alone and without the checks of its premises.
  double saving = 0;
  int places = 1;  ///< That have the same formulas, and share the saving.
};

/// The largest saving first.
std::vector<Change> changes_of(const Outcome& outcome);

/// The line of the op among these that is likely to take the longest.
std::string source_of_costliest(const ir::Program& program, const ir::Values& ops);

}  // namespace isoform::driver
