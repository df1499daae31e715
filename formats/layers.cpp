#include "formats/layers.h"

#include <algorithm>
#include <numbers>
#include <utility>

#include "ir/compose.h"
#include "ir/limits.h"
#include "support/error.h"

namespace isoform::formats {
namespace {

/// Convolves channels-last, with `w` as [space..., in / groups, out]. Rules cancel the transposes
/// between one layer and the next.
Term convolve_last(Term x, Term w, std::optional<Term> bias, const ir::Window& window,
                   int64_t groups) {
  Term y = x.sibling(x.builder().convolution(x.move_axis(1, -1).value(), w.value(), window, groups,
                                             ir::accumulator_type(x.element())));
  if (bias) y = y + bias->widened().broadcast_to(y.extents());
  return y.to(x.element()).move_axis(-1, 1);
}

}  // namespace

Term gelu(Term x, bool by_tanh) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Term s = by_tanh ? tanh((x + square(x) * x * 0.044715) * (sqrt2 * inv_sqrtpi))
                         : (x * (1 / sqrt2)).apply(ScalarOp::Erf);
  return x * 0.5 * (s + 1);
}

Term mean(Term x, const Ints& axes) {
  const Affine count = ir::product(ir::pick(x.extents(), axes));
  if (ir::is_float(x.element()))
    return x.widened().reduce(axes, ScalarOp::Add) / x.widened().number(count);
  const Term wide = x.to(ir::integer_type(64, ir::is_signed(x.element())));
  return wide.reduce(axes, ScalarOp::Add) / wide.number(ir::simplify(max(count, 1)));
}

Term log_softmax(Term x, const Ints& axes) {
  const Term shifted = x - x.reduce(axes, ScalarOp::Maximum).spread(x, axes);
  return shifted - log(exp(shifted).reduce(axes, ScalarOp::Add)).spread(x, axes);
}

Term inverse_root_mean_square(Term x, const Ints& axes, double epsilon) {
  return 1 / sqrt(mean(square(x), axes) + epsilon);
}

// The variance takes a second pass: E[x^2] - E[x]^2 loses every digit when the mean is large.
Standardized standardize(Term x, const Ints& axes, double epsilon) {
  const Term center = mean(x, axes), centered = x - center.spread(x, axes);
  const Term inverse = inverse_root_mean_square(centered, axes, epsilon);
  return {centered * inverse.spread(x, axes), center, inverse};
}

Term convolve(Term x, Term w, std::optional<Term> bias, const Slide& s, int64_t groups) {
  return convolve_last(
      x, w.transpose(ir::join(ir::range(2, s.rank() + 2), {1, 0})), bias,
      {.stride = s.strides, .low = s.low, .high = s.high, .window_dilation = s.dilations}, groups);
}

// A convolution of the input, spread out by the strides, with the mirrored kernel.
Term convolve_transposed(Term x, Term w, std::optional<Term> bias, const Slide& s, int64_t groups) {
  ir::Window window{.x_dilation = s.strides, .window_dilation = s.dilations};
  for (int k = 0; k < s.rank(); ++k) {
    window.low.push_back(s.span(k) - 1 - s.low[k]);
    window.high.push_back(s.span(k) - 1 - s.high[k]);
  }
  if (groups < 1 || w.size(0) % groups != 0)
    fail("{} groups do not divide {} channels", groups, w.size(0));
  const int64_t inputs = w.size(0) / groups;
  return convolve_last(
      x,
      w.reverse(ir::range(2, w.rank()))
          .reshape(ir::join({groups, inputs}, w.sizes(1, w.rank())))
          .transpose(ir::join(ir::range(3, w.rank() + 1), {1, 0, 2}))
          .reshape(ir::join(s.kernel, {inputs, ir::product(Ints{groups, w.size(1)})})),
      bias, window, groups);
}

Pool::Pool(const Slide& s, bool rounds_up)
    : sizes_(ir::join({1, 1}, s.kernel)),
      window_{.stride = ir::join({1, 1}, s.strides),
              .low = ir::join({0, 0}, s.low),
              .high = ir::join({0, 0}, s.high),
              .window_dilation = ir::join({1, 1}, s.dilations)},
      overhang_(sizes_.size()) {
  for (int k = 0; k < s.rank() && rounds_up; ++k) {
    const Affine room = s.input[k] + s.low[k] + s.high[k] - s.span(k);
    if (ir::decide(at_least(-s.strides[k], room)))
      continue;  // Even rounded up, there is no window.
    Affine last_start = ceildiv(room, s.strides[k]) * s.strides[k];
    // No window may start in the padding at the end.
    if (ir::decide(at_least(last_start, s.input[k] + s.low[k])))
      last_start = last_start - s.strides[k];
    overhang_[k + 2] = (last_start - room).constant();
    window_.high[k + 2] = window_.high[k + 2] + overhang_[k + 2];
  }
}

Term Pool::reduce(Term x, ScalarOp combiner) const {
  ir::Builder& b = x.builder();
  const ir::Value initial =
      combiner == ScalarOp::Add ? x.scalar(0).value() : b.scalar(ir::Scalar::lowest(x.element()));
  return x.sibling(b.reduce_window(x.value(), initial, sizes_, window_, combiner));
}

// The divisor is the same pool over ones.
Term Pool::average(Term x, bool counts_padding) const {
  Pool counter = *this;
  ir::Window& window = counter.window_;
  Affines counted = ir::join({1, 1}, x.extents(2, x.rank()));
  if (counts_padding) {
    // ONNX's tests count what rounding up adds to a dilated pool. PyTorch, whose pools are never
    // dilated, does not count it, and its models must keep their meaning.
    const Ints overhang = std::ranges::max(window.window_dilation) > 1 ? Ints(x.rank()) : overhang_;
    for (int k = 0; k < x.rank(); ++k)
      counted[k] = counted[k] + std::exchange(window.low[k], 0) + window.high[k] - overhang[k];
    window.high = overhang;
  }
  const bool windows_are_full = std::ranges::all_of(
      ir::join(window.low, window.high), [](const Affine& n) { return n.constant() <= 0; });
  return reduce(x, ScalarOp::Add) /
         (windows_are_full ? x.scalar(ir::product(sizes_))
                           : counter.reduce(x.scalar(1).broadcast_to(counted), ScalarOp::Add));
}

Term Pool::windows(Term x, double fill) const {
  return x.sibling(ir::windows(x.builder(), x.value(), x.scalar(fill).value(), sizes_, window_));
}

Term Pool::where_greatest(Term x, Term positions) const {
  constexpr auto kNowhere = static_cast<double>(ir::kMaxElements);
  const Term candidates = windows(x, 0);
  const Ints within = ir::range(x.rank(), int64_t{2} * x.rank());
  const Term found =
      (candidates == reduce(x, ScalarOp::Maximum).spread(candidates, within)) | is_nan(candidates);
  return select(found, windows(positions, kNowhere), kNowhere).reduce(within, ScalarOp::Minimum);
}

}  // namespace isoform::formats
