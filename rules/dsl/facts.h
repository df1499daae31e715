#pragma once
// The facts by which guards keep a relaxed rule accurate. Each is false where it is not known.

#include <string_view>

#include "ir/step.h"
#include "rules/dsl/instance.h"
#include "rules/graph/match.h"

namespace isoform::rules {

/// As rules spell it. Empty for the facts that are not about rounding.
std::string_view name(Fact fact);

/// A fact about rounding, of terms in the e-graph. `other` is for those that take two.
bool holds_in_graph(Fact fact, Match& match, Term term, Term other);

/// Whether sums of products with these weights round anyway, so that rounding the weights once more
/// loses nothing. Two kinds may give exact sums. Plain ones are small whole numbers times one power
/// of two: masks, stencils, quantized values. Close readings have exact differences.
bool is_rounded(const ir::Tensor& weights);

/// Whether every magnitude lies between 2^-16 and 2^16, so that as a scale it guards no range.
bool is_near_one(const ir::Tensor& scales);

bool is_power_of_two(const ir::Tensor& scales);

/// Whether no zero in a filter is a mask, which a transform would let leak. It has next to no
/// zeros, and none if it is of one sign.
bool has_all_taps(const ir::Tensor& filter);

/// Whether neither of two biases is far larger than the other, or than their sum.
bool are_comparable(const ir::Tensor& a, const ir::Tensor& b);

}  // namespace isoform::rules
