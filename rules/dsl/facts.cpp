#include "rules/dsl/facts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/ops/ops.h"
#include "rules/dsl/structure.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

constexpr double kFarthestScale = 0x1p16;
/// The most steps of a plain weight. To round a finer grid costs digits only where its sums cancel,
/// which the user may have ruled out.
constexpr double kPlainSteps = 0x1p12, kPlainStepsIfNothingCancels = 0x1p9;

std::vector<double> numbers_of(const ir::Tensor& tensor) {
  std::vector<double> numbers(tensor.type().count());
  for (size_t k = 0; k < numbers.size(); ++k) numbers[k] = tensor.at(k).to_float();
  return numbers;
}

bool is_magnitude_near_one(double x) {
  return std::abs(x) >= 1 / kFarthestScale && std::abs(x) <= kFarthestScale;
}

/// Some finite numbers, as whole multiples of one power of two.
struct Grid {
  double unit = std::numeric_limits<double>::infinity();
  double largest = 0;

  void add(double x) {
    if (x == 0) return;
    // What is lost with the lowest digit. A power of two has no other.
    const auto bits = std::bit_cast<uint64_t>(std::abs(x));
    const bool has_one_digit = std::countr_zero(bits) >= std::numeric_limits<double>::digits - 1;
    unit = std::min(unit,
                    std::abs(x) - (has_one_digit ? 0 : std::bit_cast<double>(bits & (bits - 1))));
    largest = std::max(largest, std::abs(x));
  }

  bool is_plain(double most_steps) const {
    constexpr double kLargestCount = 0x1p16;
    return largest / unit <= most_steps || (unit >= 1 && largest <= kLargestCount);
  }
};

/// Whether `count` elements, `stride` apart, are plain and not all zero. A few tell if they are
/// not.
bool are_plain(const ir::Tensor& weights, int64_t first, int64_t count, int64_t stride,
               double most_steps) {
  Grid grid;
  for (int64_t k = 0; k < count && grid.is_plain(most_steps); ++k) {
    const double x = weights.at(first + k * stride).to_float();
    if (!std::isfinite(x)) return true;
    grid.add(x);
  }
  return grid.largest > 0 && grid.is_plain(most_steps);
}

/// Features come first or last.
bool has_plain_feature(const ir::Tensor& weights, double most_steps) {
  constexpr int64_t kFewestToTell = 8;
  const ir::Type& type = weights.type();
  if (type.rank() < 2 || type.count() == 0) return false;
  const int64_t each_first = type.count() / type.shape.front(), lasts = type.shape.back();
  for (int64_t k = 0; k < type.shape.front() && each_first >= kFewestToTell; ++k) {
    if (are_plain(weights, k * each_first, each_first, 1, most_steps)) return true;
  }
  for (int64_t k = 0; k < lasts && type.count() / lasts >= kFewestToTell; ++k) {
    if (are_plain(weights, k, type.count() / lasts, lasts, most_steps)) return true;
  }
  return false;
}

/// Whether magnitudes change little along some axis, as those of readings with an offset do.
bool has_close_neighbours(const std::vector<double>& numbers, const ir::Ints& shape) {
  constexpr double kClose = 1.0 / 8;
  const ir::Ints strides = ir::strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    double sizes = 0, changes = 0;
    for (int64_t k = 0; k < std::ssize(numbers); ++k) {
      if (k / strides[axis] % shape[axis] == 0) continue;
      sizes += std::abs(numbers[k]);
      changes += std::abs(std::abs(numbers[k]) - std::abs(numbers[k - strides[axis]]));
    }
    if (changes < kClose * sizes) return true;
  }
  return false;
}

bool is_rounded_as_a_whole(const ir::Tensor& weights, double most_steps) {
  constexpr double kFarthest = 0x1p100;  // A scale near one leaves these in range.
  const ir::Type& type = weights.type();
  if (!ir::is_float(type.element) || type.count() < 2) return false;
  const std::vector<double> numbers = numbers_of(weights);
  const auto is_below = [](double bound) { return [=](double x) { return std::abs(x) < bound; }; };
  return std::ranges::all_of(numbers, is_below(kFarthest)) &&
         !std::ranges::all_of(numbers, is_below(1 / kFarthest)) &&
         !are_plain(weights, 0, type.count(), 1, most_steps) &&
         !has_close_neighbours(numbers, type.shape);
}

bool is_rounded(const ir::Tensor& weights, double most_steps) {
  return is_rounded_as_a_whole(weights, most_steps) && !has_plain_feature(weights, most_steps);
}

/// `t` and what it is a reshape or broadcast of, or a maximum with.
Terms sources_of_copies(Match& match, Term t) {
  constexpr size_t kMostSources = 16;
  Terms found{t};
  for (size_t next = 0; next < found.size() && next < kMostSources; ++next) {
    for (const Term form : match.forms(found[next], nullptr)) {
      const ir::OpDef* op = match.op(form);
      if (op != &ir::kReshape && op != &ir::kBroadcastInDim &&
          op->scalar != ir::ScalarOp::Maximum) {
        continue;
      }
      for (const Term operand : match.operands(form)) {
        if (std::ranges::count(found, operand) == 0) found.push_back(operand);
      }
    }
  }
  return found;
}

/// The reductions by `combiner` that `t` is made of copies of.
Terms reductions_in(Match& match, Term t, ir::ScalarOp combiner) {
  Terms found;
  for (const Term source : sources_of_copies(match, t)) {
    for (const Term form : match.forms(source, &ir::kReduce)) {
      if (match.attrs(form)[1] == ir::Attribute(ir::attribute(combiner))) found.push_back(form);
    }
  }
  return found;
}

/// sum(exp(x - max(x))), which lies between 1 and the number of its terms.
bool is_softmax_sum(Match& match, Term t) {
  using enum ir::ScalarOp;
  for (const Term sum : reductions_in(match, t, Add)) {
    for (const Term power : match.forms(match.operands(sum)[0], &ir::elementwise(Exponential))) {
      for (const Term shifted : match.forms(match.operands(power)[0], &ir::elementwise(Subtract))) {
        const Terms x_and_top = match.operands(shifted);
        const auto is_of_same_rows = [&](Term top) {
          return match.same_class(match.operands(top)[0], x_and_top[0]) &&
                 match.attrs(top)[0] == match.attrs(sum)[0];
        };
        if (std::ranges::any_of(reductions_in(match, x_and_top[1], Maximum), is_of_same_rows)) {
          return true;
        }
      }
    }
  }
  return false;
}

/// All the elements of a weight that is small enough to be read.
const ir::Tensor* whole_value(Match& match, Term t) {
  const WeightSample* sample = match.sample(t);
  const bool is_whole = sample != nullptr && sample->elements.type() == match.type(t);
  return is_whole ? &sample->elements : nullptr;
}

bool is_rounded(Match& match, Term t) {
  enum Question { kAsAWhole, kPlainFeature };
  const double steps = match.trusts_premises() ? kPlainStepsIfNothingCancels : kPlainSteps;
  const auto has_plain = [&](const ir::Tensor& weights) {
    return match.recall(weights, kPlainFeature, [&] { return has_plain_feature(weights, steps); });
  };
  const WeightSample* sample = match.sample(t);
  if (sample == nullptr) return false;
  const ir::Tensor& some = sample->elements;
  return match.recall(some, kAsAWhole, [&] { return is_rounded_as_a_whole(some, steps); }) &&
         (whole_value(match, t) != nullptr ? !has_plain(some)
                                           : std::ranges::none_of(sample->sources, has_plain));
}

/// Each different element of a weight, if there are few.
std::optional<ir::Tensor> all_values(Match& match, Term t) {
  if (const std::optional<ir::Scalar> splat = match.splat_value(t)) return ir::Tensor(*splat);
  const ir::Tensor* whole = whole_value(match, t);
  return whole != nullptr ? std::optional(*whole) : std::nullopt;
}

bool lies_near_one(Match& match, Term t) {
  if (const std::optional<ir::Tensor> values = all_values(match, t)) return is_near_one(*values);
  const ir::ValueRange range = match.range(t);
  const double low = range.low.to_float(), high = range.high.to_float();
  return low * high > 0 && is_magnitude_near_one(low) && is_magnitude_near_one(high);
}

/// More zeros than come about by chance. A sample would miss a mask of one tap.
bool has_mask(const ir::Tensor& weights) {
  const int64_t count = weights.type().count(), by_chance = 2 + count / 200'000;
  const int bytes = ir::byte_size(weights.type().element);
  int64_t zeros = 0;
  for (int64_t k = 0; k < count && zeros <= by_chance; ++k) {
    zeros += weights.data()[k * bytes] == std::byte{0} && weights.at(k).to_float() == 0;
  }
  return zeros > by_chance;
}

}  // namespace

std::string_view name(Fact fact) {
  constexpr std::string_view kNames[] = {"is_rounded",     "is_near_one",  "is_power_of_two",
                                         "is_softmax_sum", "has_all_taps", "are_comparable",
                                         "are_distinct",   "are_disjoint"};
  if (fact < Fact::IsRounded) return {};
  return kNames[static_cast<size_t>(fact) - static_cast<size_t>(Fact::IsRounded)];
}

bool holds_in_graph(Fact fact, Match& match, Term term, Term other) {
  switch (fact) {
    case Fact::IsRounded:
      return is_rounded(match, term);
    case Fact::HasAllTaps: {
      const WeightSample* sample = match.sample(term);
      return sample != nullptr && has_all_taps(sample->elements) &&
             std::ranges::none_of(sample->sources, [&](const ir::Tensor& source) {
               return source.type().count() > sample->elements.type().count() && has_mask(source);
             });
    }
    case Fact::IsNearOne:
      return lies_near_one(match, term);
    case Fact::IsPowerOfTwo: {
      const std::optional<ir::Tensor> values = all_values(match, term);
      return values && is_power_of_two(*values);
    }
    case Fact::IsSoftmaxSum:
      return is_softmax_sum(match, term);
    case Fact::AreComparable: {
      const ir::Tensor *a = whole_value(match, term), *b = whole_value(match, other);
      return a != nullptr && b != nullptr && are_comparable(*a, *b);
    }
    case Fact::AreDistinct:
      return !match.have_same_elements(term, other);
    case Fact::AreDisjoint:
      return are_disjoint(match, term, other);
    default:
      bug("the fact is not about rounding");
  }
}

bool is_rounded(const ir::Tensor& weights) { return is_rounded(weights, kPlainSteps); }

bool is_near_one(const ir::Tensor& scales) {
  return std::ranges::all_of(numbers_of(scales), is_magnitude_near_one);
}

bool is_power_of_two(const ir::Tensor& scales) {
  for (int64_t k = 0; k < scales.type().count(); ++k) {
    if (!ir::is_power_of_two(scales.at(k))) return false;
  }
  return true;
}

bool has_all_taps(const ir::Tensor& filter) {
  const std::vector<double> numbers = numbers_of(filter);
  if (numbers.empty()) return false;
  constexpr int64_t kWeightsForEachZero = 64;
  if (std::ranges::count(numbers, 0.0) * kWeightsForEachZero > std::ssize(numbers)) return false;
  const auto [lowest, highest] = std::ranges::minmax(numbers);
  return lowest != 0 && highest != 0;
}

bool are_comparable(const ir::Tensor& a, const ir::Tensor& b) {
  constexpr double kFarLarger = 16;
  if (a.type() != b.type()) return false;
  double sizes[3] = {};
  for (int64_t k = 0; k < a.type().count(); ++k) {
    const double x = a.at(k).to_float(), y = b.at(k).to_float();
    if (!std::isfinite(x + y)) return false;
    const double here[] = {x, y, x + y};
    for (int j = 0; j < 3; ++j) sizes[j] = std::max(sizes[j], std::abs(here[j]));
  }
  // A bias of zeros has nothing to lose.
  if (sizes[0] == 0 || sizes[1] == 0) return true;
  return std::ranges::max(sizes) <= kFarLarger * std::ranges::min(sizes);
}

}  // namespace isoform::rules
