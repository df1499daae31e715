#pragma once

#include "isoform/isoform.h"
#include "rules/dsl/rule.h"
#include "verify/prove.h"

namespace isoform::driver {

/// Proves the rule and, if the effort is thorough, tests its accuracy.
RuleProof examine(const rules::Rule& rule, verify::Effort effort);

/// The same with thorough effort, unless this process or the cache on disk has the answer.
RuleProof examine_once(const rules::Rule& rule, const Options& options);

}  // namespace isoform::driver
