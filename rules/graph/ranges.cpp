#include "rules/graph/ranges.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/affine/open.h"
#include "ir/narrowing.h"
#include "ir/ops/ops.h"
#include "ir/scalar/evaluate.h"
#include "support/bytes.h"

namespace isoform::rules {
namespace {

using ir::Scalar;
using ir::ScalarOp;
using ir::ValueRange;
using Wide = __int128;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

uint64_t sign_bit(ElementType type) { return uint64_t{1} << (ir::bit_width(type) - 1); }

/// An integer's value; for a float, a number that orders it, with -0 below +0.
Wide ordinal(Scalar x) {
  if (ir::is_signed(x.type)) return x.to_int();
  if (!ir::is_float(x.type)) return x.bits;
  const uint64_t sign = sign_bit(x.type);
  return x.bits & sign ? -Wide{x.bits ^ sign} - 1 : Wide{x.bits};
}

bool is_nan_scalar(Scalar x) { return ir::is_float(x.type) && std::isnan(x.to_float()); }

ValueRange hull(const ValueRange& a, const ValueRange& b) {
  return {std::ranges::min(a.low, b.low, {}, ordinal),
          std::ranges::max(a.high, b.high, {}, ordinal), a.may_be_nan || b.may_be_nan};
}

ValueRange float_range(ElementType type, double low, double high, bool may_be_nan) {
  return {Scalar::of_float(type, low), Scalar::of_float(type, high), may_be_nan};
}

/// Any value, if the ends do not fit the type: the result may then wrap.
ValueRange integer_range(ElementType type, Wide low, Wide high) {
  const ValueRange any = ValueRange::any(type);
  if (low < ordinal(any.low) || high > ordinal(any.high)) return any;
  const uint64_t mask = ~uint64_t{0} >> (64 - ir::bit_width(type));
  return {{type, static_cast<uint64_t>(low) & mask}, {type, static_cast<uint64_t>(high) & mask}};
}

double magnitude(const ValueRange& x) {
  return std::max(std::abs(x.low.to_float()), std::abs(x.high.to_float()));
}

bool holds_zero(const ValueRange& x) { return x.low.to_float() <= 0 && x.high.to_float() >= 0; }

/// Moves both ends out by a few units in the last place. Neither changes its sign or leaves zero.
///
/// Relaxed numerics, and other compilers, round products and quotients in their own ways: not at
/// all inside an FMA, twice through a reciprocal, once for several constant factors. An exact range
/// would remove the minimum from sqrt(1 - minimum(pixel / 255, 1)), and the result would be NaN.
ValueRange with_rounding_slack(const ValueRange& x) {
  constexpr int64_t kSlack = 16;
  const ElementType type = x.low.type;
  const auto moved = [&](Scalar end, int64_t units) -> Scalar {
    const uint64_t sign = end.bits & sign_bit(type);
    const Wide size = end.bits ^ sign;
    if (size == 0) return end;
    const Wide infinity = Scalar::highest(type).bits;
    const Wide new_size = std::clamp<Wide>(sign ? size - units : size + units, 0, infinity);
    return {type, sign | static_cast<uint64_t>(new_size)};
  };
  return {moved(x.low, -kSlack), moved(x.high, kSlack), x.may_be_nan};
}

/// Weights run to millions of elements, so this compares them as unsigned keys: the bits with the
/// sign inverted, and the rest too in a negative float. NaNs then lie beyond the infinities.
template <class Bits>
ValueRange scan_elements(const ir::Tensor& tensor) {
  const ElementType type = tensor.type().element;
  constexpr int kTop = 8 * sizeof(Bits) - 1;
  const Bits sign = ir::is_float(type) || ir::is_signed(type) ? Bits{1} << kTop : 0;
  const Bits flipped = ir::is_float(type) ? static_cast<Bits>(~sign) : 0;
  using Keys [[gnu::vector_size(16)]] = Bits;
  constexpr size_t kLanes = sizeof(Keys) / sizeof(Bits);
  const std::span<const std::byte> bytes = tensor.bytes();
  const auto key_of = [&](auto bits) { return bits ^ sign ^ (flipped & -(bits >> kTop)); };
  Keys lows = ~Keys{}, highs{};
  size_t at = 0;
  for (Keys bits; at + sizeof bits <= bytes.size(); at += sizeof bits) {
    std::memcpy(&bits, &bytes[at], sizeof bits);
    const Keys keys = key_of(bits);
    lows = keys < lows ? keys : lows;
    highs = keys > highs ? keys : highs;
  }
  Bits low = std::numeric_limits<Bits>::max(), high = 0;
  for (size_t k = 0; k < kLanes; ++k) {
    low = std::min<Bits>(low, lows[k]);
    high = std::max<Bits>(high, highs[k]);
  }
  for (Bits bits = 0; at < bytes.size(); at += sizeof bits) {
    std::memcpy(&bits, &bytes[at], sizeof bits);
    low = std::min<Bits>(low, key_of(bits));
    high = std::max<Bits>(high, key_of(bits));
  }
  const auto of_key = [&](Bits key) {
    return Scalar{type, static_cast<Bits>(key ^ sign ^ (key & sign ? 0 : flipped))};
  };
  const ValueRange range{of_key(low), of_key(high)};
  const bool is_known = low <= high && !is_nan_scalar(range.low) && !is_nan_scalar(range.high);
  return is_known ? range : ValueRange::any(type);
}

/// For a function that is monotonic in each argument when the other is held still.
ValueRange over_corners(ScalarOp op, ElementType type, std::span<const ValueRange> x) {
  ValueRange result;
  for (unsigned corner = 0; corner < 1u << x.size(); ++corner) {
    Scalar at[2];
    for (size_t k = 0; k < x.size(); ++k) at[k] = corner >> k & 1 ? x[k].high : x[k].low;
    const Scalar value = ir::evaluate(op, type, std::span<const Scalar>(at, x.size()));
    if (is_nan_scalar(value)) return ValueRange::any(type);
    result = corner == 0 ? ValueRange{value, value} : hull(result, {value, value});
  }
  result.may_be_nan = ir::is_float(type) && (x.front().may_be_nan || x.back().may_be_nan);
  return result;
}

ValueRange float_op_range(ScalarOp op, ElementType type, std::span<const ValueRange> x) {
  const bool may_be_nan = x[0].may_be_nan;
  switch (op) {
    case ScalarOp::Add:
    case ScalarOp::Subtract:
    case ScalarOp::Negate:
    case ScalarOp::Sqrt:
    case ScalarOp::Floor:
    case ScalarOp::Ceil:
    case ScalarOp::RoundNearestEven:
    case ScalarOp::RoundNearestAfz:
      return over_corners(op, type, x);
    case ScalarOp::Multiply: {
      ValueRange result = over_corners(op, type, x);
      result.may_be_nan |= (holds_zero(x[0]) && magnitude(x[1]) == kInfinity) ||
                           (holds_zero(x[1]) && magnitude(x[0]) == kInfinity);
      return with_rounding_slack(result);
    }
    case ScalarOp::Divide:
      if (holds_zero(x[1])) return ValueRange::any(type);
      return with_rounding_slack(over_corners(op, type, x));
    case ScalarOp::Abs: {
      const ValueRange ends = over_corners(op, type, x);
      return holds_zero(x[0]) ? hull(ends, float_range(type, 0, 0, false)) : ends;
    }
    // The rest are approximations, which need not be monotonic.
    case ScalarOp::Exponential:
      return float_range(type, 0, kInfinity, may_be_nan);
    case ScalarOp::Logistic:
      return float_range(type, 0, 1, may_be_nan);
    case ScalarOp::Tanh:
      return float_range(type, -1, 1, may_be_nan);
    case ScalarOp::Rsqrt: {
      const double low = x[0].low.to_float();
      return low > 0 ? float_range(type, 0, 2 / std::sqrt(low), may_be_nan) : ValueRange::any(type);
    }
    default:
      return ValueRange::any(type);
  }
}

ValueRange integer_op_range(ScalarOp op, ElementType type, std::span<const ValueRange> x) {
  struct Ends {
    Wide low, high;
  };
  const Ends a{ordinal(x.front().low), ordinal(x.front().high)};
  const Ends b{ordinal(x.back().low), ordinal(x.back().high)};
  const ValueRange any = ValueRange::any(type);
  switch (op) {
    case ScalarOp::Add:
      return integer_range(type, a.low + b.low, a.high + b.high);
    case ScalarOp::Subtract:
      return integer_range(type, a.low - b.high, a.high - b.low);
    case ScalarOp::Negate:
      return integer_range(type, -a.high, -a.low);
    case ScalarOp::Abs:
      return integer_range(type, std::max({a.low, -a.high, Wide{0}}), std::max(-a.low, a.high));
    case ScalarOp::Multiply: {
      const bool fits_wide = std::max(a.high, b.high) <= std::numeric_limits<int64_t>::max();
      if (!fits_wide) return any;
      const auto [low, high] =
          std::minmax({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
      return integer_range(type, low, high);
    }
    case ScalarOp::Divide:
      return b.low > 0 ? over_corners(op, type, x) : any;
    case ScalarOp::Remainder:
      if (b.low <= 0) return any;
      return integer_range(type, std::clamp<Wide>(a.low, 1 - b.high, 0),
                           std::clamp<Wide>(a.high, 0, b.high - 1));
    case ScalarOp::And:  // At most any operand that is not negative.
      if (a.low >= 0 && b.low >= 0) return integer_range(type, 0, std::min(a.high, b.high));
      if (a.low >= 0) return integer_range(type, 0, a.high);
      return b.low >= 0 ? integer_range(type, 0, b.high) : any;
    default:
      return any;
  }
}

ValueRange converted_range(ElementType to, const ValueRange& x) {
  if (to == ElementType::I1) return ValueRange::any(to);
  if (!ir::is_float(to) && !ir::is_float(x.low.type)) {
    return integer_range(to, ordinal(x.low), ordinal(x.high));
  }
  const ValueRange ends = over_corners(ScalarOp::Convert, to, {&x, 1});
  return x.may_be_nan && !ir::is_float(to) ? hull(ends, integer_range(to, 0, 0)) : ends;
}

ValueRange scalar_op_range(ScalarOp op, ElementType type, std::span<const ValueRange> x) {
  if (op == ScalarOp::Maximum || op == ScalarOp::Minimum) return over_corners(op, type, x);
  if (type == ElementType::I1) return ValueRange::any(type);
  return ir::is_float(type) ? float_op_range(op, type, x) : integer_op_range(op, type, x);
}

/// Only to tell that a contraction of finite weights is finite. With so few terms, rounding in any
/// order cannot double the sum of their magnitudes.
ValueRange contraction_range(ElementType type, const RangedOperand& a, const RangedOperand& b) {
  constexpr int64_t kMaxTerms = 1 << 22;
  constexpr double kSurelyFinite = 1e38;
  const int64_t terms = b.type->count();
  const bool applies = (type == ElementType::F32 || type == ElementType::F64) &&
                       terms <= kMaxTerms && !a.range.may_be_nan && !b.range.may_be_nan;
  if (!applies) return ValueRange::any(type);
  const double bound = 2.0 * terms * (magnitude(a.range) + 1) * (magnitude(b.range) + 1) + 1;
  return bound < kSurelyFinite ? float_range(type, -bound, bound, false) : ValueRange::any(type);
}

ValueRange hull_of(std::span<const RangedOperand> operands) {
  ValueRange result = operands[0].range;
  for (const RangedOperand& operand : operands) result = hull(result, operand.range);
  return result;
}

ValueRange scan(const ir::Tensor& tensor) {
  switch (ir::byte_size(tensor.type().element)) {
    case 1:
      return scan_elements<uint8_t>(tensor);
    case 2:
      return scan_elements<uint16_t>(tensor);
    case 4:
      return scan_elements<uint32_t>(tensor);
    default:
      return scan_elements<uint64_t>(tensor);
  }
}

}  // namespace

ValueRange range_of(const ir::Tensor& constant) {
  const ValueRange range = scan(constant);
  constant.shared_bytes().page_out();
  return range;
}

ValueRange result_range(const ir::OpDef& op, const ir::Attributes& attrs, const ir::Type& type,
                        std::span<const RangedOperand> x) {
  const ElementType element = type.element;
  const auto number = [&](std::string_view name) {
    return std::get<int64_t>(attrs[op.attr_index(name)]);
  };
  const auto apply = [&](ScalarOp scalar, const ValueRange& a, const ValueRange& b) {
    const ValueRange both[] = {a, b};
    return scalar_op_range(scalar, element, std::span(both).first(ir::info(scalar).arity));
  };

  if (&op == &ir::kConstant) return range_of(std::get<ir::Tensor>(attrs[0]));
  if (&op == &ir::kIota) {
    const int64_t last = std::max<int64_t>(type.shape[number("axis")] - 1, 0);
    return converted_range(element, integer_range(ElementType::I64, 0, last));
  }
  if (&op == &ir::kSize) {
    const auto [low, high] = ir::open_range(ir::Node{&op, {}, attrs}.amounts("value")[0]);
    return converted_range(element, integer_range(ElementType::I64, low, high));
  }
  if (&op == &ir::kGather || &op == &ir::kDynamicSlice || &op == &ir::kStored) return x[0].range;
  if (&op == &ir::kDynamicUpdateSlice) return hull_of(x.first(2));
  if (op.has(ir::kMovesData)) return hull_of(x);
  if (&op == &ir::kConvert) return converted_range(element, x[0].range);
  if (&op == &ir::kClamp) {
    return apply(ScalarOp::Minimum, apply(ScalarOp::Maximum, x[1].range, x[0].range), x[2].range);
  }
  if (&op == &ir::kDot || &op == &ir::kConvolution) return contraction_range(element, x[0], x[1]);
  if (&op == &ir::kReduce || &op == &ir::kReduceWindow) {
    const auto combiner = static_cast<ScalarOp>(number("combiner"));
    if (combiner == ScalarOp::Maximum || combiner == ScalarOp::Minimum) return hull_of(x);
  }
  if (op.scalar == ScalarOp::Select) return hull_of(x.subspan(1));
  if (op.scalar && x.size() <= 2) return apply(*op.scalar, x.front().range, x.back().range);
  return ValueRange::any(element);
}

ProgramRanges::ProgramRanges(const ir::Program& program, const ir::Surroundings& surroundings,
                             Reader range_of_constant)
    : program_(program), range_of_constant_(std::move(range_of_constant)), ranges_(program.size()) {
  for (ir::Value k = 0; k < program.argument_count(); ++k)
    ranges_[k] = surroundings.range(program[k]);
}

ValueRange ProgramRanges::of(ir::Value wanted) {
  for (ir::Values stack{wanted}; !stack.empty();) {
    const ir::Value v = stack.back();
    const ir::Node& node = program_[v];
    std::vector<RangedOperand> operands;
    for (const ir::Value operand : node.operands) {
      if (ranges_[operand]) {
        operands.push_back({&program_[operand].type, *ranges_[operand]});
      } else {
        stack.push_back(operand);
      }
    }
    if (operands.size() < node.operands.size()) continue;
    if (!ranges_[v] && node.is(ir::kConstant)) ranges_[v] = range_of_constant_(node.value());
    if (!ranges_[v]) ranges_[v] = result_range(*node.op, node.attrs, node.type, operands);
    stack.pop_back();
  }
  return *ranges_[wanted];
}

ir::Surroundings ProgramRanges::inside(const ir::Node& control) {
  ir::Surroundings inner{.is_body = true};
  if (control.is(ir::kCase)) {
    for (const ir::Value x : std::span(control.operands).subspan(1)) inner.ranges.push_back(of(x));
    return inner;
  }
  inner.is_invariant = ir::invariant_carries(*control.bodies()[1]);
  inner.turns = ir::expected_trips(program_, control);
  const std::optional<ir::Trips> trips = ir::trips_of(program_, control);
  for (ir::Value k = 0; k < control.operands.size(); ++k) {
    const ir::Value x = control.operands[k];
    ValueRange& range = inner.ranges.emplace_back(
        inner.is_invariant[k] ? of(x) : ValueRange::any(program_[x].type.element));
    const std::optional<ir::Counter> counter = ir::counter_of(program_, control, k);
    if (!counter || !trips || trips->count == 0) continue;
    const Wide first = counter->first, last = first + Wide{trips->count - 1} * counter->step;
    range = integer_range(range.low.type, std::min(first, last), std::max(first, last));
  }
  return inner;
}

std::optional<int64_t> least_nibble(const ValueRange& range) {
  const auto value = [](Scalar x) {
    return ir::is_float(x.type) ? x.to_float() : static_cast<double>(ordinal(x));
  };
  const double low = value(range.low), high = value(range.high);
  const bool fits = !range.may_be_nan && high - low < 16 && low >= -128 && high < 256;
  return fits ? std::optional(static_cast<int64_t>(low)) : std::nullopt;
}

ValueRange seven_bits(ElementType type) {
  return integer_range(type, -ir::kSevenBits, ir::kSevenBits);
}

bool range_contains(const ValueRange& outer, const ValueRange& inner) {
  return ordinal(outer.low) <= ordinal(inner.low) && ordinal(inner.high) <= ordinal(outer.high) &&
         (outer.may_be_nan || !inner.may_be_nan);
}

std::optional<ValueRange> range_between(Scalar low, Scalar high, bool may_be_nan) {
  const ElementType type = low.type;
  if (high.type != type || is_nan_scalar(low) || is_nan_scalar(high)) return std::nullopt;
  if (ir::is_float(type) && low.to_float() == 0) low = Scalar::of_float(type, -0.0);
  if (ir::is_float(type) && high.to_float() == 0) high = Scalar::of_float(type, 0.0);
  return intersection(ValueRange::any(type), {low, high, may_be_nan});
}

std::optional<ValueRange> intersection(const ValueRange& known, const ValueRange& required) {
  const ValueRange both{std::ranges::max(known.low, required.low, {}, ordinal),
                        std::ranges::min(known.high, required.high, {}, ordinal),
                        known.may_be_nan && required.may_be_nan};
  return ordinal(both.low) <= ordinal(both.high) ? std::optional(both) : std::nullopt;
}

}  // namespace isoform::rules
