#pragma once

#include <string>

#include "driver/pipeline.h"

namespace isoform::driver {

/// The JSON that docs/commands.md describes.
std::string report_json(const Outcome& outcome);

/// The report of a kernel that came from the cache.
std::string marked_cached(const std::string& report);

/// A few lines for a terminal: the rules used, the steps proved, the costs and the time taken.
std::string summarize(const std::string& report);

/// Of those, the lines on rules that were not used.
std::string summarize_unused_rules(const std::string& report);

/// "1.23 ms".
std::string plan_fault_sentence(std::string_view fault);

std::string duration_text(double seconds);
/// A duration, or a plain number if the price is the user's own.
std::string price_text(double price, bool is_own);

std::string_view verdict_name(ir::Verdict verdict);
std::string_view numerics_name(Numerics numerics);

/// The facts and premises that a step relies on, in the names of claim_side(). Empty if none.
std::string assumed_text(const ir::Step& step, const Outcome& outcome);
std::vector<std::string> range_premises(const ir::Step& step);
/// How the step's rule did in the test of accuracy.
std::string_view accuracy_of(const ir::Step& step, const Outcome& outcome);
std::string_view why_left_out(const ir::Step& step);
/// One side of a step's claim as a nested expression over a, b, c, ...
std::string claim_side(const ir::Program& claim, int side);

}  // namespace isoform::driver
