#pragma once

// Telling an author where a rule came nearest to firing, and what stopped it.

#include <string>

#include "ir/alternatives.h"
#include "rules/dsl/evaluator.h"
#include "rules/graph/saturate.h"

namespace isoform::rules {

/// How far a match got. Each condition that held adds one to kCondition.
enum Progress : int {
  kPassedOver,
  kOtherConstant,
  kOtherDetail,
  kCondition = 4,
  kPremise = 1'000'000,
  kRightSide
};

/// The condition at which the evaluator stopped, with the values of the rule's variables.
std::string failed_guard_text(const Rule& rule, Evaluator& evaluator, std::string_view verdict);

/// Where the most ops of the left side fit, for a rule whose ops fit nowhere.
Trace::Miss nearest_miss(const Rule& rule, const ir::Alternatives& alternatives);

}  // namespace isoform::rules
