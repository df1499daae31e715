#pragma once

#include <algorithm>

#include "formats/layers.h"
#include "formats/onnx/call.h"

namespace isoform::formats::onnx {

/// An attribute with as many entries as `fallback`, each at least `lowest`.
Ints window_amounts(const Call& call, std::string_view name, const Ints& fallback, int64_t lowest);

/// As a node's attributes give it.
struct Sliding : Slide {
  Sliding(const Call& call, const Ints& kernel_if_omitted)
      : Sliding(call, kernel_if_omitted, call.input(0).extents(2, call.input(0).rank())) {}

  Sliding(const Call& call, const Ints& kernel_if_omitted, const Affines& image)
      : Slide{image, window_amounts(call, "kernel_shape", kernel_if_omitted, 1),
              window_amounts(call, "strides", Ints(image.size(), 1), 1),
              window_amounts(call, "dilations", Ints(image.size(), 1), 1)},
        auto_pad(call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})) {
    Ints pads(2 * input.size());
    if (auto_pad == "NOTSET") pads = window_amounts(call, "pads", pads, 0);
    low.assign(pads.begin(), pads.begin() + rank());
    high.assign(pads.begin() + rank(), pads.end());
  }

  bool keeps_size() const { return auto_pad.starts_with("SAME"); }

  void share_padding(int k, const Affine& total) {
    const Affine half = floordiv(total, 2);
    low[k] = auto_pad == "SAME_UPPER" ? half : total - half;
    high[k] = total - low[k];
  }

  void pad_automatically() {
    for (int k = 0; k < rank() && keeps_size(); ++k) {
      const Affine last = ceildiv(input[k], strides[k]) - 1;
      share_padding(k, std::max<int64_t>((last * strides[k] + span(k) - input[k]).constant(), 0));
    }
  }

  std::string_view auto_pad;
};

/// That of the filter in input 1.
Sliding sliding_of_weights(const Call& call);

}  // namespace isoform::formats::onnx
