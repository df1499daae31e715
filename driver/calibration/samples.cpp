#include "driver/calibration/samples.h"

#include <algorithm>
#include <cmath>

#include "support/hash.h"
#include "verify/accuracy/hard_data.h"

namespace isoform::driver {
namespace {

using ir::Ints;
using ir::Value;
using enum ir::ScalarOp;

/// From a few cache lines to more than most caches hold.
Ints sample_matrix(SampleBuilder& b) {
  const int64_t columns = b.extent(8, 2048);
  return {std::max<int64_t>(2, b.extent(512, 3 << 20) / columns), columns};
}

Ints sample_image(SampleBuilder& b, int64_t most_channels) {
  const int64_t side = b.extent(7, 64);
  return {1, side, side, b.extent(8, most_channels)};
}

Value row_reduction(SampleBuilder& b, Value x, ir::ScalarOp combiner) {
  return b.broadcast(b.reduce(x, {1}, combiner), b.shape(x), {0});
}

Value sample_arithmetic(SampleBuilder& b) {
  constexpr ElementType kTypes[] = {ElementType::F32, ElementType::F32, ElementType::F64,
                                    ElementType::I32, ElementType::BF16};
  constexpr ir::ScalarOp kOps[] = {Add, Multiply, Subtract, Maximum};
  const Ints shape = sample_matrix(b);
  const ElementType element = kTypes[b.below(std::size(kTypes))];
  const Value first = b.input(shape, element);
  const Value operands[] = {first, b.input(shape, element), b.input({shape[1]}, element)};
  Value x = first;
  for (int64_t steps = 1 + b.below(8); steps > 0; --steps) {
    const ir::ScalarOp op = kOps[b.below(std::size(kOps))];
    x = b.combine(op, x, operands[b.below(std::size(operands))]);
  }
  return x;
}

Value sample_math(SampleBuilder& b) {
  constexpr ir::ScalarOp kOps[] = {Exponential, Tanh, Logistic, Erf, Log, Sqrt, Rsqrt, Sine};
  const Value x = b.input(sample_matrix(b));
  const Value y = b.apply(kOps[b.below(std::size(kOps))], {b.apply(Abs, {x})});
  return b.apply(b.below(3) == 0 ? Divide : Multiply, {x, y});
}

Value sample_transpose(SampleBuilder& b) {
  if (b.below(2) == 0) return b.transpose(b.input(sample_matrix(b)), {1, 0});
  const Ints orders[] = {{0, 3, 1, 2}, {0, 2, 3, 1}, {0, 2, 1, 3}};
  const Value x = b.input(sample_image(b, 256));
  return b.transpose(x, orders[b.below(std::size(orders))]);
}

Value sample_copy(SampleBuilder& b) {
  const Ints shape = sample_matrix(b);
  const Value x = b.input(shape);
  switch (b.below(5)) {
    case 0:
      return b.pad(x, b.scalar({}), {1, b.below(4)}, {2, 3});
    case 1:
      return b.slice(x, {1, 2}, shape, {1, 1 + b.below(2)});
    case 2:
      return b.concatenate({x, b.input(shape)}, b.below(2));
    case 3:
      return b.reverse(x, {b.below(2)});
    default:
      return b.gather(x, b.input({shape[0]}, ElementType::I32), 0);
  }
}

Value sample_reduction(SampleBuilder& b) {
  const Ints axes[] = {{0}, {1}, {1}, {0, 1}};
  const Value x = b.input(sample_matrix(b));
  const ir::ScalarOp combiner = b.below(3) == 0 ? Maximum : Add;
  return b.reduce(x, axes[b.below(std::size(axes))], combiner);
}

Value sample_normalization(SampleBuilder& b) {
  const Value x = b.input(sample_matrix(b));
  if (b.below(2) == 0) {
    const Value e = b.apply(Exponential, {b.apply(Subtract, {x, row_reduction(b, x, Maximum)})});
    return b.apply(Divide, {e, row_reduction(b, e, Add)});
  }
  const Value scale = b.apply(Rsqrt, {b.reduce(b.apply(Multiply, {x, x}), {1}, Add)});
  return b.apply(Multiply, {x, b.broadcast(scale, b.shape(x), {0})});
}

Value sample_window(SampleBuilder& b) {
  if (b.below(2) == 0) {
    const Value x = b.input(sample_image(b, 256));
    const int64_t side = 2 + b.below(2);
    const int64_t stride = 1 + b.below(2);
    return b.reduce_window(x, b.scalar({}), {1, side, side, 1}, {{1, stride, stride, 1}},
                           b.below(2) == 0 ? Maximum : Add);
  }
  const Ints shape = sample_matrix(b);
  const Value padded = b.pad(b.input(shape), b.scalar({}), {1, 1}, {1, 1});
  const auto shifted = [&](int64_t i, int64_t j) {
    return b.slice(padded, {i, j}, {shape[0] + i, shape[1] + j});
  };
  Value sum = shifted(1, 1);
  for (const int64_t k : {0, 2}) {
    sum = b.apply(Add, {sum, shifted(k, 1)});
    sum = b.apply(Add, {sum, shifted(1, k)});
  }
  return sum;
}

Value sample_matmul(SampleBuilder& b) {
  const Ints sizes = {b.extent(4, 384), b.extent(8, 768), b.extent(8, 768)};
  const Value x = b.input({sizes[0], sizes[1]});
  if (b.below(3) == 0) return b.matmul(x, b.input({sizes[1], sizes[2]}));
  if (b.below(3) == 0) return b.matmul(x, b.transpose(b.input({sizes[2], sizes[1]}), {1, 0}));
  const Value product = b.matmul(x, b.weight({sizes[1], sizes[2]}));
  return b.below(2) == 0 ? product : b.apply(Tanh, {b.combine(Add, product, b.weight({sizes[2]}))});
}

Value sample_batched_matmul(SampleBuilder& b) {
  const Ints sizes = {b.extent(2, 16), b.extent(4, 128), b.extent(8, 128), b.extent(8, 128)};
  const Value x = b.input({sizes[0], sizes[1], sizes[2]});
  return b.dot(x, b.input({sizes[0], sizes[2], sizes[3]}), {0, 1, -1}, {0, -1, 2}, b.element(x));
}

Value sample_matrix_vector(SampleBuilder& b) {
  const Ints shape = {b.extent(32, 4096), b.extent(32, 2048)};
  const Value matrix = b.below(2) == 0 ? b.weight(shape) : b.input(shape);
  return b.below(2) == 0 ? b.matmul(b.input({1, shape[0]}), matrix)
                         : b.matmul(matrix, b.input({shape[1], 1}));
}

Value sample_convolution(SampleBuilder& b) {
  const Ints shape = sample_image(b, 96);
  const bool is_depthwise = b.below(4) == 0;
  const int64_t side = is_depthwise || b.below(3) > 0 ? 3 : 1;
  const int64_t stride = b.below(4) == 0 ? 2 : 1;
  const Value x = b.input(shape);
  const Value w = b.weight(is_depthwise ? Ints{side, side, 1, shape[3]}
                                        : Ints{side, side, shape[3], b.extent(8, 96)});
  const Ints border(2, side / 2);
  return b.convolution(x, w, {{stride, stride}, border, border}, is_depthwise ? shape[3] : 1,
                       b.element(x));
}

constexpr std::pair<const char*, Value (*)(SampleBuilder&)> kSampleKinds[] = {
    {"arithmetic", sample_arithmetic},
    {"math", sample_math},
    {"transpose", sample_transpose},
    {"copy", sample_copy},
    {"reduction", sample_reduction},
    {"normalization", sample_normalization},
    {"window", sample_window},
    {"matmul", sample_matmul},
    {"batched_matmul", sample_batched_matmul},
    {"matrix_vector", sample_matrix_vector},
    {"convolution", sample_convolution},
};

}  // namespace

int64_t SampleBuilder::below(int64_t count) {
  state_ = hash_mix(hash_mix(state_, 1), 2);
  return static_cast<int64_t>((state_ >> 16) % count);
}

int64_t SampleBuilder::extent(int64_t least, int64_t most) {
  const double share = static_cast<double>(below(1024)) / 1024;
  const int64_t size = std::llround(least * std::pow(1.0 * most / least, share));
  return below(2) == 0 ? size : std::max(least, size / 8 * 8);
}

Value SampleBuilder::input(Ints shape, ElementType element) {
  return argument({element, std::move(shape)});
}

Value SampleBuilder::weight(Ints shape) {
  return constant(verify::random_tensor({ElementType::F32, std::move(shape)}, size()));
}

Value SampleBuilder::matmul(Value a, Value b) { return dot(a, b, {0, -1}, {-1, 1}, element(a)); }

Value SampleBuilder::combine(ir::ScalarOp op, Value x, Value other) {
  return apply(op, {x, broadcast_to(other, shape(x))});
}

std::vector<Sample> sample_programs(uint64_t seed, int count) {
  std::vector<Sample> samples;
  for (int k = 0; k < count; ++k) {
    const auto& [kind, make] = kSampleKinds[k % std::size(kSampleKinds)];
    SampleBuilder b(hash_mix(hash_mix(0, seed), k));
    samples.push_back({kind, b.finish({make(b)})});
  }
  return samples;
}

}  // namespace isoform::driver
