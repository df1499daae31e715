// Pools, and other reductions over windows.

#include <algorithm>
#include <utility>

#include "formats/onnx/call.h"
#include "formats/onnx/ops/sliding.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

Pool pool_of(const Call& call) {
  call.require("kernel_shape");
  Sliding s(call, Ints(call.input(0).extents(2, call.input(0).rank()).size()));
  s.pad_automatically();
  return {s, call.flag("ceil_mode")};
}

Term average_pool(const Call& call) {
  return pool_of(call)
      .average(call.input(0).widened(), call.flag("count_include_pad"))
      .to(call.input(0).element());
}

Terms max_pool(const Call& call) {
  const Term x = call.input(0);
  const Pool pool = pool_of(call);
  const Term y = pool.reduce(x, ScalarOp::Maximum);
  if (!call.wants_output(1)) return {y};
  const Term positions = x.iota({x.count()}, 0),
             first = pool.where_greatest(x, positions.reshape(x.shape()));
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
  const Term sums = pool_of(call).reduce(p == 1   ? abs(x)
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
