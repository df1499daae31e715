#pragma once

#include "formats/term.h"

namespace isoform::formats::onnx {

/// [batch, sequence, heads * size] as [batch, sequence, heads, size].
Term split_heads(Term x, int64_t heads);

/// The product of each head of `a` with one of `b`, both [batch, heads, rows, columns].
/// Neighbouring heads of `a` may share a head of `b`, which is not copied for them.
Term multiply_heads(Term a, Term b, bool sums_last_axis);

}  // namespace isoform::formats::onnx
