#pragma once

#include <string>

#include "verify/validate.h"

namespace isoform::rules {
struct Rule;
}

namespace isoform::verify {

struct RuleProof : Proof {
  /// What a proof covers: "ranks up to 4; all sizes and amounts; every element type".
  std::string scope;
};

/// Shows that wherever the rule's left side is valid and its guard holds, the right side is valid,
/// has the same type and has the same elements. A rule that can never apply is Unknown.
RuleProof prove(const rules::Rule& rule);

}  // namespace isoform::verify
