#pragma once

// What a rule's text shows that it cannot tell apart. A few instances then stand for all.

#include "rules/dsl/rule.h"

namespace isoform::verify {

/// Whether the rule only moves elements and asks of element types only if they are equal.
bool is_blind_to_types(const rules::Rule& rule);

/// Whether a `...` stands for a list that can be of any length.
bool has_unbounded_list(const rules::Rule& rule);

/// Whether each element of the op's result comes of those at its own index. Null stands for a
/// function variable.
bool keeps_places(const ir::OpDef* op);

/// Whether the rule only moves elementwise ops across reshapes, or across one unpack. It then holds
/// at every rank if it does up to kTellingRank.
bool is_blind_to_ranks(const rules::Rule& rule);
inline constexpr int kTellingRank = 2;

}  // namespace isoform::verify
