#pragma once

#include <string>

#include "verify/validate.h"

namespace isoform::rules {
struct Rule;
}

namespace isoform::verify {

struct RuleProof : Proof {
  /// What a proof covers: "all sizes; ranks up to 4; every element type".
  std::string scope;
};

/// How many choices of ranks, axes and element types are gone through, and so how wide the scope
/// is.
enum class Effort : uint8_t { Quick, Thorough, Exhaustive };

/// Shows that wherever the rule's left side is valid and its guard holds, the right side is valid,
/// has the same type and has the same elements. A rule that can never apply is Unknown.
RuleProof prove(const rules::Rule& rule, Effort effort = Effort::Thorough);

}  // namespace isoform::verify
