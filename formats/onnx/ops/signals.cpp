// Fourier transforms, windows and filter banks.

#include <cmath>
#include <numbers>

#include "formats/fourier.h"
#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// From a last axis of one number or two.
Complex complex_of(Term x) {
  if (x.size(-1) != 1 && x.size(-1) != 2)
    fail("the last axis of {} must have size 1 or 2", x.type().str());
  x = x.widened();
  return {x.at(-1, 0), x.size(-1) == 2 ? std::optional(x.at(-1, 1)) : std::nullopt};
}

Complex spectrum(const Complex& x, bool is_one_sided) {
  if (is_one_sided && x.imaginary) fail("the spectrum of a complex signal cannot be one-sided");
  return is_one_sided ? real_fourier(x.real) : fourier(x);
}

int64_t positive(const Call& call, size_t k) {
  const int64_t value = call.constant_scalar(k).to_int();
  if (value < 1) fail("input '{}' is {}, but must be positive", call.node.inputs[k], value);
  check_table_size(value);
  return value;
}

Term discrete_fourier(const Call& call) {
  const Term given = call.input(0);
  const int64_t axis =
      given.axis(call.has_input(2) ? call.constant_scalar(2).to_int()
                                   : call.integer("axis", call.opset() < 20 ? 1 : -2));
  if (axis == given.rank() - 1)
    fail("the last axis holds the parts of each number, and cannot be transformed");
  const Complex x = complex_of(given).map([&](Term part) { return part.move_axis(axis, -1); });
  const bool is_inverse = call.flag("inverse"), is_one_sided = call.flag("onesided");
  const int64_t length = call.has_input(1)            ? positive(call, 1)
                         : is_inverse && is_one_sided ? 2 * (x.real.size(-1) - 1)
                                                      : x.real.size(-1);
  if (length < 1) fail("the signal is empty");
  const Term y = !is_inverse    ? spectrum(with_length(x, length), is_one_sided).pairs()
                 : is_one_sided ? inverse_real_fourier(x, length).unsqueeze(-1)
                                : inverse_fourier(with_length(x, length)).pairs();
  return y.move_axis(-2, axis).to(given.element());
}

Term short_time_fourier(const Call& call) {
  const Term signal = call.input(0).rank() == 2 ? call.input(0).unsqueeze(-1) : call.input(0, 3);
  const int64_t step = positive(call, 1);
  const int64_t length = call.has_input(3)   ? positive(call, 3)
                         : call.has_input(2) ? call.input(2, 1).size(0)
                                             : signal.size(1);
  if (call.has_input(2) && call.input(2, 1).size(0) != length)
    fail("the window does not have the frame's length, {}", length);
  if (!ir::decide(at_least(signal.extent(1), length), ir::Undecided::Need::Truth))
    fail("the signal is shorter than a frame of {}", length);
  const Affines shape{signal.extent(0), floordiv(signal.extent(1) - length, step) + 1, length};
  const Complex frames = complex_of(signal).map([&](Term part) {
    part = part.sibling(call.builder.reindex(
        part.value(), shape, {Affine::dim(0), Affine::dim(1) * step + Affine::dim(2)}));
    return call.has_input(2) ? part * call.input(2).widened() : part;
  });
  return spectrum(frames, call.flag("onesided", true)).pairs().to(signal.element());
}

/// A sum of cosines, with these weights.
Term cosine_window(const Call& call, double constant, double first, double second) {
  const Term index = call.input(0).iota({call.amount(0)}, 0).to(ElementType::F64);
  const Term angle =
      index * (2 * std::numbers::pi) / index.number(index.extent(0) - !call.flag("periodic", true));
  const Term window = constant - first * angle.apply(ScalarOp::Cosine) +
                      second * (angle * 2).apply(ScalarOp::Cosine);
  return window.to(element_type(call.integer("output_datatype", 1)));
}

Term hamming_window(const Call& call) {
  if (call.opset() < 29 && !call.has("alpha") && !call.has("beta"))
    return cosine_window(call, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(call, call.real("alpha", 0.54f), call.real("beta", 0.46f), 0);
}

/// Triangles whose corners are whole bins, evenly spaced in mels.
Term mel_weights(const Call& call) {
  const int64_t bands = positive(call, 0), length = positive(call, 1), rate = positive(call, 2);
  const auto mel = [&](size_t k) {
    return 2595 * std::log10(1 + call.constant_scalar(k).to_float() / 700);
  };
  const double low = mel(3), step = (mel(4) - low) / static_cast<double>(bands + 2);
  Ints bins;
  for (int64_t k = 0; k < bands + 2; ++k) {
    const double hertz = 700 * (std::pow(10, (low + step * static_cast<double>(k)) / 2595) - 1);
    const double bin =
        std::floor(static_cast<double>(length + 1) * hertz / static_cast<double>(rate));
    if (!(bin >= 0 && bin <= static_cast<double>(length)))
      fail("the edges are out of range for the sample rate");
    bins.push_back(static_cast<int64_t>(bin));
  }
  const Term corners = call.input(0).indices(bins).to(ElementType::F64);
  const Term bin = corners.iota({length / 2 + 1, bands}, 0).to(ElementType::F64);
  const Term left = corners.slice(0, 0, bands), peak = corners.slice(0, 1, bands + 1),
             right = corners.slice(0, 2, bands + 2);
  const Term slope =
      select(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  return select(bin == peak, 1, maximum(slope, 0))
      .to(element_type(call.integer("output_datatype", 1)));
}

}  // namespace

OpTable signal_ops() {
  return {
      {"BlackmanWindow",
       {1, "output_datatype periodic"},
       [](const Call& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"DFT", {3, "axis inverse onesided"}, discrete_fourier},
      {"HammingWindow", {1, "alpha beta output_datatype periodic"}, hamming_window},
      {"HannWindow",
       {1, "output_datatype periodic"},
       [](const Call& c) { return cosine_window(c, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", {5, "output_datatype"}, mel_weights},
      {"STFT", {4, "onesided"}, short_time_fourier},
  };
}

}  // namespace isoform::formats::onnx
