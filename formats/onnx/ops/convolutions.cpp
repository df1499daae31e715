// Convolutions.

#include <algorithm>

#include "formats/indexing.h"
#include "formats/onnx/call.h"
#include "formats/onnx/ops/selection.h"
#include "formats/onnx/ops/sliding.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

std::optional<Term> bias_of(const Call& call) {
  call.check_same_element_type();
  return call.has_input(2) ? std::optional(call.input(2, 1)) : std::nullopt;
}

Term convolution(const Call& call) {
  Sliding s = sliding_of_weights(call);
  s.pad_automatically();
  return convolve(call.input(0), call.input(1), bias_of(call), s, call.integer("group", 1));
}

Term transposed_convolution(const Call& call) {
  Sliding s = sliding_of_weights(call);
  const Ints extra = window_amounts(call, "output_padding", Ints(s.rank()), 0);
  Ints wanted = call.integers("output_shape", {});
  if (!wanted.empty()) {
    const int64_t leading = wanted.size() == s.rank() + 2 ? 2 : 0;  // The batch and the channels.
    wanted = window_amounts(call, "output_shape", Ints(s.rank() + leading), 0);
    wanted.erase(wanted.begin(), wanted.begin() + leading);
  }
  for (int k = 0; k < s.rank(); ++k) {
    const Affine full = s.strides[k] * (s.input[k] - 1) + extra[k] + s.span(k);
    if (!wanted.empty()) {
      // What output_shape asks for beyond the full result goes to the end, as output_padding does.
      s.share_padding(k, std::max<int64_t>(full.constant() - wanted[k], 0));
      s.high[k] = full - wanted[k] - s.low[k];
    } else if (s.keeps_size()) {
      s.share_padding(k, full - s.input[k] * s.strides[k]);
    }
    s.high[k] = s.high[k] - extra[k];
  }
  return convolve_transposed(call.input(0), call.input(1), bias_of(call), s,
                             call.integer("group", 1));
}

/// Along each axis, where a tap falls at a step: [taps, steps], each counted through all axes.
Terms tap_positions(Term any, const Sliding& s) {
  Affines steps;
  for (int k = 0; k < s.rank(); ++k) steps.push_back(s.steps(k));
  const Affines shape{ir::product(s.kernel), ir::product(steps)};
  const Terms taps = coordinates_of(any.iota(shape, 0), ir::to_affines(s.kernel));
  Terms positions = coordinates_of(any.iota(shape, 1), steps);
  for (int k = 0; k < s.rank(); ++k)
    positions[k] =
        positions[k] * s.strides[k] + taps[k] * s.dilations[k] - taps[k].number(s.low[k]);
  return positions;
}

/// The row-major number of a pixel, or -1 outside the image.
Term pixel_number(const Terms& coordinates, const Affines& image) {
  Term number = coordinates[0].like(0.0), is_inside = number == 0;
  for (size_t k = 0; k < image.size(); ++k) {
    const Term size = number.number(image[k]);
    number = number * size + coordinates[k];
    is_inside = is_inside & (coordinates[k] >= 0) & (coordinates[k] < size);
  }
  return select(is_inside, number, -1);
}

Term columns_to_image(const Call& call) {
  const Term x = call.input(0, 3);
  const Sliding s(call, call.constant(2).to_ints(), call.amounts(1));
  if (s.rank() == 0 || s.kernel.size() != s.rank())
    fail("image_shape and block_shape differ in length");
  const Term pixels = pixel_number(tap_positions(x, s), s.input);
  if (!ir::agree(x.extent(2), pixels.extent(1)))
    fail("{} does not have {} blocks", x.type().str(), pixels.extent(1).str());
  const Term columns =
      x.widened().split(1, x.size(1) / pixels.size(0), pixels.size(0)).merge(2).move_axis(2, 0);
  const Term zeros =
      columns.scalar(0).broadcast_to(ir::join({ir::product(s.input)}, columns.extents(1, 3)));
  return scattered(zeros, pixels.flatten(), columns, ScalarOp::Add)
      .move_axis(0, 2)
      .reshape(ir::join(columns.extents(1, 3), s.input))
      .to(x.element());
}

/// What each tap of a deformed filter reads: [batch, offset group, tap, step, channel].
Term deformed_samples(const Call& call, const Sliding& s) {
  const Term x = call.input(0).widened();
  const int64_t groups = window_amounts(call, "offset_group", {1}, 1)[0];
  Terms places = tap_positions(x, s);
  const Affines shape{x.extent(0), groups, places[0].extent(0), places[0].extent(1)};
  const Term offsets =
      call.input(2, x.rank()).widened().reshape({shape[0], groups, shape[2], s.rank(), shape[3]});
  for (int k = 0; k < s.rank(); ++k) places[k] = places[k].to(x.element()) + offsets.at(3, k);
  const Term pixels = x.reshape({shape[0] * groups, x.size(1) / groups, ir::product(s.input)})
                          .move_axis(1, 2)
                          .merge(0);
  const Term image = x.iota(shape, 0) * groups + x.iota(shape, 1);
  Term sum = x.scalar(0);
  for (int corner = 0; corner < 1 << s.rank(); ++corner) {
    Term weight = call.has_input(4) ? call.input(4).widened().reshape(shape) : x.scalar(1);
    Terms coordinates;
    for (int k = 0; k < s.rank(); ++k) {
      const Term below = floor(places[k]);
      const bool is_above = (corner >> k & 1) != 0;
      weight = weight * (is_above ? places[k] - below : 1 - (places[k] - below));
      coordinates.push_back((below + is_above).to(ElementType::I64));
    }
    const Term pixel = pixel_number(coordinates, s.input);
    const Term value = pixels.gather(image * image.number(ir::product(s.input)) + pixel, 0);
    sum = sum + select((pixel >= 0).unsqueeze(-1), value * weight.unsqueeze(-1), 0);
  }
  return sum;
}

Term deformed_convolution(const Call& call) {
  constexpr int kMostAxes = 3;
  call.check_same_element_type();
  const Sliding s = sliding_of_weights(call);
  if (s.rank() < 1 || s.rank() > kMostAxes) fail("the image must have 1 to {} axes", kMostAxes);
  const Term w = call.input(1).widened();
  const int64_t groups = window_amounts(call, "group", {1}, 1)[0];
  const Term samples =
      deformed_samples(call, s).move_axis(1, 3).merge(3).split(3, groups, w.size(1));
  const Term filter = w.reshape({groups, w.size(0) / groups, w.size(1), ir::product(s.kernel)});
  Term y = dot(samples, {0, -1, 3, 1, -2}, filter, {1, 2, -2, -1}).merge(1);
  if (call.has_input(3)) y = y + call.input(3, 1).widened().spread(y, {0, 2});
  return y.reshape(ir::join(y.extents(0, 2), call.input(2).extents(2, w.rank())))
      .to(call.input(0).element());
}

}  // namespace

OpTable convolution_ops() {
  return {
      {"Col2Im", {3, "dilations pads strides"}, columns_to_image},
      {"Conv", {3, "auto_pad dilations group kernel_shape pads strides"}, convolution},
      {"ConvTranspose",
       {3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
       transposed_convolution},
      {"DeformConv",
       {5, "dilations group kernel_shape offset_group pads strides"},
       deformed_convolution},
  };
}

}  // namespace isoform::formats::onnx
