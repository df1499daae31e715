#pragma once

#include "egraph/runner.h"
#include "support/source.h"

namespace isoform::egraph {

/// Runs a file in the subset of egglog that docs/engine.md describes. Literals do not count among
/// the nodes and classes. The limit on iterations is the file's own; a failed check is CheckFailed.
Statistics run_egglog(const Source& source, Limits limits = {});

}  // namespace isoform::egraph
