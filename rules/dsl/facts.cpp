#include "rules/dsl/facts.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/ops/ops.h"
#include "support/error.h"

namespace isoform::rules {
namespace {

constexpr double kFarthestScale = 0x1p16;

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
    constexpr int kDigits = std::numeric_limits<double>::digits;
    int exponent = 0;
    const auto digits =
        static_cast<uint64_t>(std::ldexp(std::frexp(std::abs(x), &exponent), kDigits));
    unit = std::min(unit, std::ldexp(1.0, exponent - kDigits + std::countr_zero(digits)));
    largest = std::max(largest, std::abs(x));
  }

  bool is_plain() const {
    constexpr double kMostSteps = 0x1p9, kLargestCount = 0x1p16;
    return largest / unit <= kMostSteps || (unit >= 1 && largest <= kLargestCount);
  }
};

/// Whether the weights are plain, or those of one feature. Features come first or last.
bool has_plain_part(const std::vector<double>& numbers, const ir::Ints& shape) {
  constexpr size_t kFewestToTell = 4;
  Grid all;
  std::vector<Grid> firsts(shape.front()), lasts(shape.back());
  for (size_t k = 0; k < numbers.size(); ++k) {
    all.add(numbers[k]);
    firsts[k / (numbers.size() / firsts.size())].add(numbers[k]);
    lasts[k % lasts.size()].add(numbers[k]);
  }
  const auto has_plain = [&](const std::vector<Grid>& features) {
    const auto is_plain = [](const Grid& grid) { return grid.largest > 0 && grid.is_plain(); };
    return numbers.size() >= kFewestToTell * features.size() &&
           std::ranges::any_of(features, is_plain);
  };
  return all.is_plain() || has_plain(firsts) || has_plain(lasts);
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
  const ir::Tensor* sample = match.sample(t);
  return sample != nullptr && sample->type() == match.type(t) ? sample : nullptr;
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

}  // namespace

std::string_view name(Fact fact) {
  constexpr std::string_view kNames[] = {"is_rounded",     "is_near_one",  "is_power_of_two",
                                         "is_softmax_sum", "has_all_taps", "are_comparable",
                                         "are_distinct"};
  if (fact < Fact::IsRounded) return {};
  return kNames[static_cast<size_t>(fact) - static_cast<size_t>(Fact::IsRounded)];
}

bool holds_in_graph(Fact fact, Match& match, Term term, Term other) {
  switch (fact) {
    case Fact::IsRounded:
    case Fact::HasAllTaps: {
      const ir::Tensor* sample = match.sample(term);
      return sample != nullptr &&
             (fact == Fact::IsRounded ? is_rounded(*sample) : has_all_taps(*sample));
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
    default:
      bug("the fact is not about rounding");
  }
}

bool is_rounded(const ir::Tensor& weights) {
  const ir::Type& type = weights.type();
  const std::vector<double> numbers = numbers_of(weights);
  const auto is_finite = [](double x) { return std::isfinite(x); };
  return ir::is_float(type.element) && numbers.size() > 1 &&
         std::ranges::all_of(numbers, is_finite) && !has_plain_part(numbers, type.shape) &&
         !has_close_neighbours(numbers, type.shape);
}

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
  const ir::Ints& shape = filter.type().shape;
  const std::vector<double> numbers = numbers_of(filter);
  if (shape.size() < 2 || numbers.empty()) return false;
  const int64_t channels = shape[shape.size() - 2] * shape.back();
  for (auto tap = numbers.begin(); tap != numbers.end(); tap += channels) {
    if (std::count(tap, tap + channels, 0.0) == channels) return false;
  }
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
