// Pools, and other reductions over windows.

#include <algorithm>
#include <utility>

#include "formats/onnx/call.h"
#include "formats/onnx/ops/sliding.h"
#include "ir/compose.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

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

Term lp_pool(const Call& call) {
  const Term x = call.input(0).widened();
  const int64_t p = call.integer("p", 2);
  if (p < 1) fail("p is {}, but must be positive", p);
  const Term sums = Pool(call).reduce(p == 1   ? abs(x)
                                      : p == 2 ? square(x)
                                               : abs(x).apply(ScalarOp::Power, p),
                                      ScalarOp::Add);
  return (p == 1   ? sums
          : p == 2 ? sqrt(sums)
                   : sums.apply(ScalarOp::Power, 1.0 / p))
      .to(call.input(0).element());
}

Term max_unpool(const Call& call) {
  call.require("kernel_shape");
  const Term x = call.input(0);
  const Sliding s(call, Ints(x.extents(2, x.rank()).size()));
  Affines shape = x.extents(0, 2);
  for (int k = 0; k < s.rank(); ++k)
    shape.push_back((s.input[k] - 1) * s.strides[k] + s.kernel[k] - s.low[k] - s.high[k]);
  if (call.has_input(2)) shape = call.amounts(2);
  const Term zeros = x.scalar(0).broadcast_to(shape).flatten();
  return call.as("ScatterElements", {zeros, call.input(1).flatten(), x.flatten()})[0].reshape(
      shape);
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

OpTable pool_ops() {
  return {
      {"AveragePool",
       {1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"},
       average_pool},
      {"LRN", {1, "alpha beta bias size"}, local_response_normalization},
      {"LpPool", {1, "auto_pad ceil_mode dilations kernel_shape p pads strides"}, lp_pool},
      {"MaxUnpool", {3, "kernel_shape pads strides"}, max_unpool},
      {"MaxPool",
       {1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
       max_pool},
  };
}

}  // namespace isoform::formats::onnx
