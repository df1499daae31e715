// Convolutions and pools.

#include <algorithm>
#include <utility>

#include "formats/onnx/call.h"
#include "ir/compose.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// Small enough that no product of an amount and a size overflows.
constexpr int64_t kMaxWindowAmount = 1 << 24;

Ints window_amounts(const Call& call, std::string_view name, const Ints& fallback, int64_t lowest) {
  const Ints values = call.integers(name, fallback);
  if (values.size() != fallback.size()) fail("'{}' must have {} entries", name, fallback.size());
  if (std::ranges::any_of(values, [&](int64_t n) { return n < lowest || n > kMaxWindowAmount; })) {
    fail("{} {} is out of range", name, ir::str(values));
  }
  return values;
}

/// How a kernel moves over the axes after the batch and the channels.
struct Sliding {
  Sliding(const Call& call, const Ints& kernel_if_omitted)
      : input(call.input(0).extents(2, call.input(0).rank())),
        kernel(window_amounts(call, "kernel_shape", kernel_if_omitted, 1)),
        strides(window_amounts(call, "strides", Ints(input.size(), 1), 1)),
        dilations(window_amounts(call, "dilations", Ints(input.size(), 1), 1)),
        auto_pad(call.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"})) {
    Ints pads(2 * input.size());
    if (auto_pad == "NOTSET") pads = window_amounts(call, "pads", pads, 0);
    low.assign(pads.begin(), pads.begin() + rank());
    high.assign(pads.begin() + rank(), pads.end());
  }

  int rank() const { return static_cast<int>(input.size()); }
  int64_t span(int k) const { return (kernel[k] - 1) * dilations[k] + 1; }
  bool keeps_size() const { return auto_pad.starts_with("SAME"); }

  void share_padding(int k, const Affine& total) {
    const Affine half = floordiv(total, 2);
    low[k] = auto_pad == "SAME_UPPER" ? half : total - half;
    high[k] = total - low[k];
  }

  void pad_automatically() {
    for (int k = 0; k < rank() && keeps_size(); ++k) {
      const Affine steps = ceildiv(input[k], strides[k]) - 1;
      share_padding(k, std::max<int64_t>((steps * strides[k] + span(k) - input[k]).constant(), 0));
    }
  }

  Affines input;
  Ints kernel, strides, dilations;
  Affines low, high;
  std::string_view auto_pad;
};

/// Convolves channels-last, with `w` as [space..., in / groups, out]. Rules cancel the transposes
/// between one layer and the next.
Term convolve(const Call& call, Term w, const ir::Window& window) {
  call.check_same_element_type();
  const Term x = call.input(0).move_axis(1, -1);
  Term y = x.sibling(call.builder.convolution(
      x.value(), w.value(), window, call.integer("group", 1), ir::accumulator_type(x.element())));
  if (call.has_input(2)) y = y + call.input(2, 1).widened().broadcast_to(y.extents());
  return y.to(x.element()).move_axis(-1, 1);
}

Sliding sliding_of_weights(const Call& call) {
  const Term w = call.input(1, call.input(0).rank());
  const Sliding sliding(call, w.sizes(2, w.rank()));
  if (sliding.kernel != w.sizes(2, w.rank())) {
    fail("kernel_shape {} is not that of {}", ir::str(sliding.kernel), w.type().str());
  }
  return sliding;
}

Term convolution(const Call& call) {
  Sliding s = sliding_of_weights(call);
  s.pad_automatically();
  const Term w = call.input(1).transpose(ir::join(ir::range(2, s.rank() + 2), {1, 0}));
  return convolve(
      call, w, {.stride = s.strides, .low = s.low, .high = s.high, .window_dilation = s.dilations});
}

/// A convolution of the input, spread out by the strides, with the mirrored kernel.
Term transposed_convolution(const Call& call) {
  Sliding s = sliding_of_weights(call);
  const Ints extra = window_amounts(call, "output_padding", Ints(s.rank()), 0);
  Ints wanted = call.integers("output_shape", {});
  if (!wanted.empty()) {
    const int64_t leading = wanted.size() == s.rank() + 2 ? 2 : 0;  // The batch and the channels.
    wanted = window_amounts(call, "output_shape", Ints(s.rank() + leading), 0);
    wanted.erase(wanted.begin(), wanted.begin() + leading);
  }
  ir::Window window{.x_dilation = s.strides, .window_dilation = s.dilations};
  for (int k = 0; k < s.rank(); ++k) {
    const Affine full = s.strides[k] * (s.input[k] - 1) + extra[k] + s.span(k);
    if (!wanted.empty()) {
      // What output_shape asks for beyond the full result goes to the end, as output_padding does.
      s.share_padding(k, std::max<int64_t>(full.constant() - wanted[k], 0));
      s.high[k] = full - wanted[k] - s.low[k];
    } else if (s.keeps_size()) {
      s.share_padding(k, full - s.input[k] * s.strides[k]);
    }
    window.low.push_back(s.span(k) - 1 - s.low[k]);
    window.high.push_back(s.span(k) - 1 - s.high[k] + extra[k]);
  }

  const Term w = call.input(1);  // [in, out / groups, space...]
  const int64_t groups = call.integer("group", 1);
  if (groups < 1 || w.size(0) % groups != 0) {
    fail("{} groups do not divide {} channels", groups, w.size(0));
  }
  const int64_t inputs = w.size(0) / groups;
  return convolve(call,
                  w.reverse(ir::range(2, w.rank()))
                      .reshape(ir::join({groups, inputs}, w.sizes(1, w.rank())))
                      .transpose(ir::join(ir::range(3, w.rank() + 1), {1, 0, 2}))
                      .reshape(ir::join(s.kernel, {inputs, ir::product(Ints{groups, w.size(1)})})),
                  window);
}

/// A pool's window over all the axes of its input.
struct Pool {
  explicit Pool(const Call& call) {
    call.require("kernel_shape");
    Sliding s(call, Ints(call.input(0).extents(2, call.input(0).rank()).size()));
    s.pad_automatically();
    sizes = ir::join({1, 1}, s.kernel);
    window = {.stride = ir::join({1, 1}, s.strides),
              .low = ir::join({0, 0}, s.low),
              .high = ir::join({0, 0}, s.high),
              .window_dilation = ir::join({1, 1}, s.dilations)};
    overhang.resize(sizes.size());
    for (int k = 0; k < s.rank() && call.flag("ceil_mode"); ++k) {
      const Affine room = s.input[k] + s.low[k] + s.high[k] - s.span(k);
      if (ir::decide(at_least(-s.strides[k], room)))
        continue;  // Even rounded up, there is no window.
      Affine last_start = ceildiv(room, s.strides[k]) * s.strides[k];
      // No window may start in the padding at the end.
      if (ir::decide(at_least(last_start, s.input[k] + s.low[k])))
        last_start = last_start - s.strides[k];
      overhang[k + 2] = (last_start - room).constant();
      window.high[k + 2] = window.high[k + 2] + overhang[k + 2];
    }
  }

  Term reduce(Term x, ScalarOp combiner) const {
    ir::Builder& b = x.builder();
    const ir::Value initial =
        combiner == ScalarOp::Add ? x.scalar(0).value() : b.scalar(ir::Scalar::lowest(x.element()));
    return x.sibling(b.reduce_window(x.value(), initial, sizes, window, combiner));
  }

  Ints sizes;
  ir::Window window;
  Ints overhang;  ///< What ceil_mode adds to the padding at the end.
};

Term average_pool(const Call& call) {
  const Term x = call.input(0).widened();
  Pool pool(call);
  const Term sums = pool.reduce(x, ScalarOp::Add);

  // The divisor is the same pool over ones.
  Affines counted = ir::join({1, 1}, x.extents(2, x.rank()));
  if (call.flag("count_include_pad")) {
    // ONNX's tests count what ceil_mode adds to a dilated pool. PyTorch, whose pools are never
    // dilated, does not count it, and its models must keep their meaning.
    if (std::ranges::max(pool.window.window_dilation) > 1) pool.overhang.assign(x.rank(), 0);
    for (int k = 0; k < x.rank(); ++k) {
      counted[k] = counted[k] + std::exchange(pool.window.low[k], 0) + pool.window.high[k] -
                   pool.overhang[k];
    }
    pool.window.high = pool.overhang;
  }
  const bool windows_are_full =
      std::ranges::all_of(ir::join(pool.window.low, pool.window.high),
                          [](const Affine& n) { return n.constant() <= 0; });
  const Term counts = windows_are_full
                          ? x.scalar(ir::product(pool.sizes))
                          : pool.reduce(x.scalar(1).broadcast_to(counted), ScalarOp::Add);
  return (sums / counts).to(call.input(0).element());
}

Terms max_pool(const Call& call) {
  const Term x = call.input(0);
  const Pool pool(call);
  const Term y = pool.reduce(x, ScalarOp::Maximum);
  if (!call.wants_output(1)) return {y};

  const auto windows = [&](Term t, double fill) {
    return t.sibling(
        ir::windows(call.builder, t.value(), t.scalar(fill).value(), pool.sizes, pool.window));
  };
  const Term positions = x.iota({x.count()}, 0), candidates = windows(x, 0);
  const Ints within = ir::range(x.rank(), 2 * x.rank());
  const Term found = (candidates == y.spread(candidates, within)) | is_nan(candidates);
  const Term first = select(found, windows(positions.reshape(x.shape()), x.count()), x.count())
                         .reduce(within, ScalarOp::Minimum);
  if (!call.flag("storage_order")) return {y, first};
  Ints mirror = ir::range(0, x.rank());
  std::reverse(mirror.begin() + 2, mirror.end());
  const Term column_major = positions.reshape(ir::pick(x.shape(), mirror)).transpose(mirror);
  return {y, column_major.flatten().gather(first, 0)};
}

Term local_response_normalization(const Call& call) {
  const Term x = call.input(0).widened();
  call.require("size");
  const int64_t size = window_amounts(call, "size", {1}, 1)[0], channels = x.axis(1);
  Ints sizes(x.rank(), 1), low(x.rank()), high(x.rank());
  sizes[channels] = size;
  low[channels] = (size - 1) / 2;
  high[channels] = size / 2;
  const Term energy = x.sibling(call.builder.reduce_window(
      square(x).value(), x.scalar(0).value(), sizes, {.low = low, .high = high}, ScalarOp::Add));
  const Term base = energy * (call.real("alpha", 1e-4f) / size) + call.real("bias", 1);
  return (x / base.apply(ScalarOp::Power, call.real("beta", 0.75f))).to(call.input(0).element());
}

}  // namespace

OpTable window_ops() {
  return {
      {"AveragePool",
       {1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
       average_pool},
      {"Conv", {3, "auto_pad dilations group kernel_shape pads strides"}, convolution},
      {"ConvTranspose",
       {3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
       transposed_convolution},
      {"LRN", {1, "alpha beta bias size"}, local_response_normalization},
      {"MaxPool",
       {1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
       max_pool},
  };
}

}  // namespace isoform::formats::onnx
