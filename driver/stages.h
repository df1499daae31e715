#pragma once

// From the results of one stage of a model to the call of the next: see ir::Sequel.

#include "ir/boundary.h"
#include "isoform/program.h"

namespace isoform::driver {

struct NextStage {
  std::vector<int64_t> numbers;
  std::string key;  ///< The sequel's, with the numbers that are compiled in.
  std::vector<Array> arguments;
};

NextStage next_stage(const ir::Sequel& sequel, const std::vector<Array>& arguments,
                     const std::vector<Array>& results);

/// `before` is the program of the stage that found the numbers.
Program next_program(const Program& before, const std::vector<int64_t>& numbers);

}  // namespace isoform::driver
