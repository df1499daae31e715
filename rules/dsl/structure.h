#pragma once
// What the forms of a class show of the zeros and factors in it.

#include "rules/graph/match.h"

namespace isoform::rules {

/// Whether a product with `t` may have a short cut: it is a product itself, a pad or a constant
/// mask, or is made of such by sums, scales and rearranging.
bool is_structured(Match& match, Term t);

/// Whether `t` is made of converted integers by sums, scales and rearranging.
bool is_quantized(Match& match, Term t);

/// Whether `t` is made from a `stored` value.
bool is_laid_out(Match& match, Term t);

/// Whether `t` is a sum of terms that are zero but where `axis` has the index that a weight gives.
bool is_sum_of_one_hots(Match& match, Term t, int64_t axis);

/// Whether both are such sums, and no two of their terms meet, as the diagonals of a band do not.
bool are_disjoint(Match& match, Term a, Term b);

}  // namespace isoform::rules
