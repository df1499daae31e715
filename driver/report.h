#pragma once

#include <string>

#include "driver/outcome.h"
#include "driver/wording.h"

namespace isoform::driver {

/// The JSON that docs/commands.md describes.
std::string report_json(const Outcome& outcome);

/// The report of a kernel that came from the cache.
std::string marked_cached(const std::string& report);

/// A few lines for a terminal: the rules used, the steps proved, the costs and the time taken.
std::string summarize(const std::string& report);

/// The lines on the user's rules: those that were not used, and those that lose accuracy.
std::string summarize_own_rules(const std::string& report);

std::string plan_fault_sentence(std::string_view fault);

std::string_view verdict_name(ir::Verdict verdict);
std::string_view numerics_name(Numerics numerics);

/// The facts and premises that a step relies on, in the names of claim_side(). Empty if none.
std::string assumed_text(const ir::Step& step, const Outcome& outcome);
std::vector<std::string> range_premises(const ir::Step& step);
/// How the step's rule did in the test of accuracy.
std::string_view accuracy_of(const ir::Step& step, const Outcome& outcome);
/// One side of a step's claim as a nested expression over a, b, c, ...
std::string claim_side(const ir::Program& claim, int side);

}  // namespace isoform::driver
