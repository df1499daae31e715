#pragma once

// The layers of networks, as every framework's reader spells them. Images have their channels
// first.

#include "formats/term.h"

namespace isoform::formats {

Term gelu(Term x, bool by_tanh);
Term log_softmax(Term x, const Ints& axes);
/// In the type that its sum is kept in.
Term mean(Term x, const Ints& axes);

Term inverse_root_mean_square(Term x, const Ints& axes, double epsilon);
struct Standardized {
  Term values, mean, inverse_deviation;
};
Standardized standardize(Term x, const Ints& axes, double epsilon);

/// How a kernel moves over the axes after the batch and the channels.
struct Slide {
  Affines input;
  Ints kernel, strides, dilations;
  Affines low, high;

  int rank() const { return static_cast<int>(input.size()); }
  int64_t span(int k) const { return (kernel[k] - 1) * dilations[k] + 1; }
  Affine steps(int k) const {
    return floordiv(input[k] + low[k] + high[k] - span(k), strides[k]) + 1;
  }
};

/// `w` is [out, in / groups, space...]. The sums are kept in at least f32.
Term convolve(Term x, Term w, std::optional<Term> bias, const Slide& slide, int64_t groups);
/// `w` is [in, out / groups, space...]. The slide's padding is taken off the full result.
Term convolve_transposed(Term x, Term w, std::optional<Term> bias, const Slide& slide,
                         int64_t groups);

/// A pool's window over all the axes of its input.
class Pool {
 public:
  /// With `rounds_up`, a last window may hang over the end.
  Pool(const Slide& slide, bool rounds_up);

  Term reduce(Term x, ScalarOp combiner) const;
  Term average(Term x, bool counts_padding) const;
  /// Of the `positions` of the elements, that of each window's first maximum or NaN.
  Term where_greatest(Term x, Term positions) const;

 private:
  /// Every window, as [result axes..., window axes...].
  Term windows(Term x, double fill) const;

  Ints sizes_;
  ir::Window window_;
  Ints overhang_;  ///< What rounding up adds to the padding at the end.
};

}  // namespace isoform::formats
