#pragma once

// Ops that a rule file declares. Each becomes an OpDef like any other, whose type rule and element
// definition follow from its meaning.

#include <string_view>
#include <vector>

#include "rules/dsl/rule.h"

namespace isoform::rules {

/// The conditions of a declared op do not hold, so a rule that would introduce it does not apply.
class Unavailable : public Error {
 public:
  using Error::Error;
};

/// The first nodes of `meaning` are the operands and then the attributes. Programs and memoized
/// proofs point to ops, so each distinct declaration lives as long as the process.
const ir::OpDef& declare_op(std::string_view dialect, Rule meaning, size_t operands,
                            std::vector<ir::AttrSpec> attrs);

}  // namespace isoform::rules
