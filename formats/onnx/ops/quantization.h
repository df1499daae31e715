#pragma once

// Scales and zero points. Integers become reals as convert(q - zero) * scale, with the difference
// in i32, which is the form that the rules know.

#include "formats/onnx/call.h"

namespace isoform::formats::onnx {

/// Which elements share a scale and a zero point, if there are several.
struct Sharing {
  std::optional<int64_t> axis;  ///< Along which a vector of them lies.
  int64_t block = 0;  ///< If not zero, they have the tensor's rank, and cover so many each.
  bool may_have_batch = false;  ///< Each of a batch of matrices may have its own vector.
};

/// Refuses a constant scale that is not finite, or is zero where it `divides`.
void check_scales(const Call& call, size_t k, bool divides);

/// Input k, made to broadcast to `x`.
Term parameter(const Call& call, size_t k, Term x, const Sharing& sharing = {});
/// Likewise for a scale, in at least f32.
Term scale_of(const Call& call, size_t k, Term x, const Sharing& sharing = {});
/// Input `values` less input `zero`, which may be omitted, in i32.
Term centered(const Call& call, size_t values, size_t zero, const Sharing& sharing = {});
/// From three inputs in a row: the values, their scale and their zero point.
Term dequantized(const Call& call, size_t values, const Sharing& sharing = {});

/// By two inputs in a row: one scale, and one zero point. Without that, the result has `type`.
Term quantized(const Call& call, Term x, size_t scale, ElementType type);

/// Each of `blocks` repeated along an axis, up to its size in `x`.
Term repeated(Term blocks, Term x, int64_t axis, int64_t block);

}  // namespace isoform::formats::onnx
