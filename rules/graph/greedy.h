#pragma once

#include <functional>
#include <span>

#include "rules/graph/saturate.h"

namespace isoform::rules {

struct GreedyResult {
  Derivation derivation;
  egraph::Statistics statistics;  ///< An iteration is a pass over the program; its nodes are ops.
};

struct GreedyOptions {
  SaturationLimits limits;
  Bans bans;
  bool zero_signs_show = false;  ///< In the results.
  bool checks_premises = true;   ///< Whether a program is priced with those checks.
};

/// The baseline that saturation is measured against: a conventional rewriter with the same rules,
/// folds and index maps. It applies one match at a time, and keeps it only if the cost of the whole
/// program falls, or stays the same with fewer ops.
GreedyResult rewrite_greedily(const ir::Program& program, std::span<const Rewrite> rewrites,
                              const std::function<double(const ir::Program&)>& cost,
                              const GreedyOptions& options = {});

}  // namespace isoform::rules
