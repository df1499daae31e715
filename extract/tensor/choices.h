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

/// Without costs. Node k of a class is the graph's k-th member of it.
Graph unpriced(const ir::Alternatives& alternatives);

/// A choice as a selection of the graph that unpriced() made.
Selection as_selection(const Graph& plain, ir::Choice choice);

/// The input, with its equal values shared.
ir::Choice input_choice(const ir::Alternatives& alternatives);

/// `base` with these (class, position) chosen, and the cheapest for what they newly need. Nothing
/// if the results then do not need the last of them.
std::optional<ir::Choice> choice_with(const ir::Alternatives& alternatives, const Pricing& pricing,
                                      const ir::Choice& base,
                                      std::span<const std::pair<ir::Value, int32_t>> forced);

/// Any choice may come out, whatever it costs.
ir::Choice random_choice(const ir::Alternatives& alternatives, uint64_t seed);

/// The alternatives as they are, each node costing the nanoseconds that it takes if stored.
NamedGraph describe(const ir::Alternatives& alternatives, const Pricing& pricing);

/// Up to `most` choices without a cycle, the older nodes first. For a graph of a few ops.
std::vector<ir::Choice> every_choice(const ir::Alternatives& alternatives, size_t most);

}  // namespace isoform::extract
