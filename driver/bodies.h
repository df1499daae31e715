#pragma once

// The search, carried into the bodies of loops, branches, folds, sorts and scatters.

#include "extract/tensor/pricing.h"
#include "ir/control/passes.h"
#include "ir/surroundings.h"

namespace isoform::driver {

using OptimizeBody = std::function<ir::Body(const ir::Body&, const ir::Surroundings&)>;

bool has_searched_bodies(const ir::Node& node);

/// Shows each body its weights and ranges, optimizes it, and moves out what need not be in it.
ir::Program with_optimized_bodies(const ir::Program& program, const ir::Surroundings& around,
                                  const extract::Pricing& pricing, const OptimizeBody& optimize,
                                  ir::Moves& moves);

/// The price of a program. In a loop, what can leave it is spread over the turns.
double price_in(const ir::Surroundings& around, const ir::Program& program,
                const extract::Pricing& pricing);

}  // namespace isoform::driver
