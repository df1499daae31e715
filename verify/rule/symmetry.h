#pragma once

// What a rule's text shows that it cannot tell apart. A few instances then stand for all.

#include "rules/dsl/rule.h"

namespace isoform::verify {

/// Whether the rule only moves elements and asks of element types only if they are equal.
bool is_blind_to_types(const rules::Rule& rule);

/// Whether a `...` stands for a list that can be of any length.
bool has_unbounded_list(const rules::Rule& rule);

}  // namespace isoform::verify
