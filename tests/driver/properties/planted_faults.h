#pragma once
// The ways in which a planner could go wrong, as edits to a finished plan.

#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include "codegen/plan/plan.h"

namespace isoform::properties {

struct Fault {
  std::string_view name;
  /// Plants it at one of the places where it fits. False if there is none.
  std::function<bool(codegen::Plan&, std::mt19937&)> plant;
};

const std::vector<Fault>& faults();

}  // namespace isoform::properties
