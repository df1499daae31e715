#pragma once

// Extraction of tensor programs: from alternatives to a graph with additive costs, and back.

#include "extract/serialized.h"
#include "extract/tensor/pricing.h"
#include "ir/alternatives.h"

namespace isoform::extract {

/// A few distinct choices that seem cheapest. Prices of single ops only approximate what fusion
/// does, so rank the programs with predict().
std::vector<ir::Choice> promising_choices(const ir::Alternatives& alternatives,
                                          const Pricing& pricing, const Options& options = {});

/// Any choice may come out, whatever it costs.
ir::Choice random_choice(const ir::Alternatives& alternatives, uint64_t seed);

/// The alternatives as they are, each node costing the nanoseconds that it takes if stored.
NamedGraph describe(const ir::Alternatives& alternatives, const Pricing& pricing);

}  // namespace isoform::extract
