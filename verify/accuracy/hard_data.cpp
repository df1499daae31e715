#include "verify/accuracy/hard_data.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace isoform::verify {
namespace {

/// What is large for a type.
struct Extremes {
  double offset, scale, last_place;
};

Extremes extremes_of(ElementType type) {
  if (type == ElementType::F16) return {300, 3e3, 1e-3};
  if (type == ElementType::BF16) return {40, 1e25, 1e-2};
  return {101325, 1e25, 1e-7};
}

/// The lines of a tensor along one axis.
struct Lines {
  int64_t length = 1, stride = 1;

  int64_t place(int64_t k) const { return k / stride % length; }
  int64_t first(int64_t k) const { return k - place(k) * stride; }
  int64_t number(int64_t k) const { return k / (stride * length) * stride + k % stride; }
};

void centre(std::vector<double>& values, const Lines& lines) {
  std::vector<double> sums(values.size());
  for (size_t k = 0; k < values.size(); ++k) sums[lines.first(k)] += values[k];
  for (size_t k = 0; k < values.size() && lines.length > 1; ++k) {
    values[k] -= sums[lines.first(k)] / lines.length;
  }
}

}  // namespace

ir::Tensor random_tensor(const ir::Type& type, uint64_t seed) {
  ir::Tensor tensor(type);
  std::mt19937_64 bits(seed);
  // Small enough that a product with it keeps unit variance, as trained weights do. Unscaled
  // layers saturate a softmax, which then magnifies rounding.
  const double deviation =
      type.rank() < 2 ? 1 : std::pow(type.count() / std::max<int64_t>(type.shape.back(), 1), -0.5);
  std::normal_distribution<double> normal;
  const uint64_t integers = type.element == ElementType::I1 ? 2 : 8;
  for (int64_t k = 0, count = type.count(); k < count; ++k) {
    tensor.set(k, ir::is_float(type.element)
                      ? ir::Scalar::of_float(type.element, deviation * normal(bits))
                      : ir::Scalar{type.element, bits() % integers});
  }
  return tensor;
}

HardData::HardData(uint32_t recipe, uint32_t noise) : recipe_(recipe), noise_(noise) {
  using enum Kind;
  // Digits are lost where certain kinds meet, so most trials keep to a few.
  static const std::vector<Kind> kThemes[] = {
      {Whole, Multiples, Bytes, Differences},
      {Differences, Differences, Offset, Offset, Normal},
      {Differences, Offset, LowPart, Alternating, Normal},
      {Centred, Offset, Twin, Normal},
      {Huge, Tiny, Normal},
      {Normal, Normal, Positive, PowersOfTwo, Zeros, Infinite},
      {Normal, Positive, Offset, Alternating, Huge, Tiny, LowPart, Centred, Twin, Zeros, Infinite,
       PowersOfTwo, Whole, Bytes, Differences}};
  const size_t theme = recipe_() % std::size(kThemes);
  kinds_ = kThemes[theme];
  is_whole_ = theme == 0;
}

ir::Tensor HardData::draw(const ir::Type& type) {
  return draw(type, kinds_[recipe_() % kinds_.size()]);
}

ir::Tensor HardData::draw(const ir::Type& type, Kind kind) {
  if (!ir::is_float(type.element)) kind = Kind::Whole;
  const auto [offset, scale, last_place] = extremes_of(type.element);
  const int axis = static_cast<int>(recipe_() % std::max(type.rank(), 1));
  const Lines lines =
      type.rank() == 0 ? Lines{} : Lines{type.shape[axis], ir::strides(type.shape)[axis]};
  const double sign = recipe_() % 2 == 0 ? 1 : -1;
  const auto twin = std::ranges::find(drawn_.rbegin(), drawn_.rend(), type, &ir::Tensor::type);

  std::normal_distribution<double> normal;
  const auto element = [&](int64_t k) -> double {
    const double x = normal(noise_);
    switch (kind) {
      case Kind::Positive:
        return 0.5 + std::abs(x);
      case Kind::Offset:
        return sign * offset + x;
      case Kind::Alternating:
        return (lines.place(k) % 2 == 0 ? offset : -offset) + x;
      case Kind::Huge:
        return x * scale;
      case Kind::Tiny:
        return x / scale;
      case Kind::LowPart:
        return x * offset * last_place;
      case Kind::Twin:
        return twin == drawn_.rend() ? x
                                     : sign * twin->at(k).to_float() * (1 + 50 * last_place * x);
      case Kind::Zeros:
        return noise_() % 2 == 0 ? x : 0 * x;
      case Kind::Infinite:
        return k == type.count() / 2 ? sign * std::numeric_limits<double>::infinity() : x;
      case Kind::PowersOfTwo:
        return std::ldexp(sign, static_cast<int>(std::round(2 * x)));
      case Kind::Whole:
        return std::round(3 * x);
      case Kind::Bytes:
        return noise_() % 256;
      case Kind::Multiples:
        return unit_ * (1 + noise_() % 16);
      case Kind::Differences: {
        const int64_t from = lines.number(k) % std::max<int64_t>(lines.length - 1, 1);
        return (lines.place(k) == from + 1) - (lines.place(k) == from);
      }
      default:
        return x;
    }
  };
  std::vector<double> values(type.count());
  for (size_t k = 0; k < values.size(); ++k) values[k] = element(k);
  if (kind == Kind::Centred) centre(values, lines);

  ir::Tensor tensor(type);
  for (size_t k = 0; k < values.size(); ++k) {
    tensor.set(k, ir::Scalar::of_float(type.element, values[k]));
  }
  return drawn_.emplace_back(std::move(tensor));
}

ir::Scalar HardData::constant(ElementType type) {
  const auto [offset, scale, last_place] = extremes_of(type);
  const double constants[] = {0,  1,   -1,   2,   4,      0.25,    3,     9,         41,
                              47, 255, 0.05, 0.1, offset, -offset, scale, 1 / scale, 0x1p-100};
  const double chosen = constants[recipe_() % std::size(constants)];
  unit_ = chosen >= 1 && chosen <= 255 ? chosen : 1;
  return ir::Scalar::of_float(type, chosen);
}

}  // namespace isoform::verify
