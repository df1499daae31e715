#include "verify/programs/test_data.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "ir/ops/ops.h"
#include "ir/rebuild.h"
#include "ir/scalar/evaluate.h"
#include "verify/accuracy/hard_data.h"
#include "verify/scalar/lemma.h"

namespace isoform::verify {

using ir::Scalar;

namespace {

template <class Element>
ir::Tensor filled(const ir::Type& type, Element element) {
  ir::Tensor tensor(type);
  for (int64_t k = 0, count = type.count(); k < count; ++k) tensor.set(k, element(k));
  return tensor;
}

class PlainDraws {
 public:
  /// The first three are TestData's trials.
  enum class Style : uint8_t { Whole, Normal, Positive, Landmarks, Wide, Uniform };
  static constexpr uint32_t kStyles = 6;

  PlainDraws(uint32_t seed, int64_t longest_axis) : random_(seed), longest_axis_(longest_axis) {}

  Style any_style() { return static_cast<Style>(random_() % kStyles); }

  ir::Tensor draw(const ir::Type& type, Style style, const std::vector<Scalar>& landmarks) {
    if (style == Style::Normal) return random_tensor(type, random_());
    const Scalar one_for_all = element(type.element, Style::Landmarks, landmarks);
    const bool is_mask = type.element == ElementType::I1;
    return filled(type, [&](int64_t) {
      if (is_mask && style == Style::Positive) return Scalar{type.element, 1};
      return style == Style::Uniform ? one_for_all : element(type.element, style, landmarks);
    });
  }

 private:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  Scalar element(ElementType type, Style style, const std::vector<Scalar>& landmarks) {
    if (type == ElementType::I1) return {type, random_() % 2};
    if (style == Style::Landmarks && !landmarks.empty() && between(0, 2) > 0) {
      return landmarks[random_() % landmarks.size()];
    }
    if (style == Style::Whole || style == Style::Landmarks)
      return Scalar::of_int(type, between(-3, 5));
    if (!ir::is_float(type)) {
      return Scalar::of_int(type,
                            style == Style::Wide ? between(-300, 300) : between(0, longest_axis_));
    }
    const double x = normal_(random_);
    return Scalar::of_float(type, style == Style::Wide ? 8 * x : 0.25 + std::abs(x));
  }

  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  int64_t longest_axis_;
};

}  // namespace

Scalar confined(Scalar value, const ir::ValueRange& range) {
  if (std::isnan(value.to_float())) return range.may_be_nan ? value : range.low;
  value = ir::evaluate(ir::ScalarOp::Maximum, value.type, std::array{value, range.low});
  return ir::evaluate(ir::ScalarOp::Minimum, value.type, std::array{value, range.high});
}

TestData::TestData(std::initializer_list<const ir::Program*> programs,
                   std::vector<ir::ValueRange> assumed)
    : types_((*programs.begin())->argument_types()), assumed_(std::move(assumed)) {
  constexpr int64_t kLargestTable = 16, kMostConstants = 256;
  const auto note = [&](const ir::Node& node) {
    for (const int64_t size : node.type.shape) longest_axis_ = std::max(longest_axis_, size);
    const int64_t count = node.is(ir::kConstant) ? node.type.count() : 0;
    for (int64_t k = 0; count <= kLargestTable && k < count; ++k) {
      const Scalar value = node.value().at(k);
      if (std::ssize(constants_) < kMostConstants && std::ranges::count(constants_, value) == 0) {
        constants_.push_back(value);
      }
    }
    return false;
  };
  for (const ir::Program* program : programs) ir::any_node(*program, note);
}

std::vector<Scalar> TestData::landmarks(ElementType type, bool only_moderate) const {
  std::vector<Scalar> values;
  const uint64_t mask = ~uint64_t{0} >> (64 - ir::bit_width(type));
  for (const Scalar constant : constants_) {
    const Scalar value = ir::evaluate(ir::ScalarOp::Convert, type, {&constant, 1});
    for (const uint64_t step : {0, 0, 1, -1}) values.push_back({type, (value.bits + step) & mask});
  }
  std::erase_if(values, [&](Scalar value) {
    const double size = std::abs(value.to_float());
    return only_moderate && ir::is_float(type) && size != 0 && !(size > 1e-4 && size < 1e4);
  });
  return values;
}

Tensors TestData::within_ranges(Tensors arguments) const {
  for (size_t k = 0; k < assumed_.size(); ++k) {
    if (!assumed_[k].narrows()) continue;
    const ir::Tensor drawn = arguments[k];
    arguments[k] = filled(types_[k], [&](int64_t i) { return confined(drawn.at(i), assumed_[k]); });
  }
  return arguments;
}

Tensors TestData::plain(uint32_t trial) const {
  PlainDraws draws(trial, longest_axis_);
  Tensors arguments;
  for (const ir::Type& type : types_) {
    const auto style =
        trial < PlainDraws::kStyles ? static_cast<PlainDraws::Style>(trial) : draws.any_style();
    arguments.push_back(draws.draw(type, style, landmarks(type.element, true)));
  }
  return within_ranges(std::move(arguments));
}

Tensors TestData::special(uint32_t trial) const {
  Tensors arguments = plain(trial);
  std::mt19937_64 random(trial);
  for (ir::Tensor& argument : arguments) {
    const ir::Type type = argument.type();
    const std::vector<Scalar> pools[] = {edge_values(type.element, true),
                                         edge_values(type.element, false),
                                         landmarks(type.element, false)};
    const auto any = [&]() -> Scalar {
      const size_t k = random() % (std::size(pools) + 1);
      if (k < std::size(pools) && !pools[k].empty()) return pools[k][random() % pools[k].size()];
      return {type.element, random() >> (64 - ir::bit_width(type.element))};
    };
    // One NaN spoils a whole sum, so they are sometimes rare.
    const int64_t rarities[] = {1, 1, 2, 8, std::max<int64_t>(type.count(), 1)};
    const int64_t rarity = rarities[random() % std::size(rarities)];
    const std::optional<Scalar> only = random() % 4 == 0 ? std::optional(any()) : std::nullopt;
    for (int64_t k = 0, count = type.count(); k < count; ++k) {
      if (random() % rarity == 0) argument.set(k, only ? *only : any());
    }
  }
  return within_ranges(std::move(arguments));
}

Tensors TestData::hard(uint32_t recipe, uint32_t noise) const {
  HardData data(recipe, noise);
  Tensors arguments;
  for (const ir::Type& type : types_) arguments.push_back(data.draw(type));
  return within_ranges(std::move(arguments));
}

Tensors TestData::hinted(const Hint& hint) const {
  Tensors arguments = plain(kWhole);
  for (int k = 0; k < std::ssize(types_); ++k) {
    std::vector<Scalar> values;
    for (const auto& [argument, value] : hint) {
      if (argument == k) values.push_back(value);
    }
    if (values.empty()) continue;
    arguments[k] = filled(types_[k], [&](int64_t i) { return values[i % values.size()]; });
  }
  return within_ranges(std::move(arguments));
}

}  // namespace isoform::verify
