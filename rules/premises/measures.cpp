#include "rules/premises/measures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "ir/affine/open.h"
#include "ir/ops/ops.h"
#include "ir/ops/winograd.h"

namespace isoform::rules {
namespace {

using ir::Node;
using ir::ScalarOp;
using ir::Value;

/// How far a result may lie below the size of its terms, squared. Independent terms give 1.
constexpr double kMostCancellation = 64;
/// A result of fewer elements is small by chance too often, and is allowed more.
constexpr double kFewElements = 8;
/// Large elements, which the program may go on to mask, hide those that cancel from a mean square.
/// So few may lie this far below their terms. By chance, one in 600 does.
constexpr double kFarBelow = 1.0 / 512, kMostFarBelow = 1.0 / 64, kFarBelowByChance = 2;

/// The value whose elements `x` holds, each equally often.
Value unspread(const ir::Builder& b, Value x) {
  const auto spreads = [](const Node& node) {
    return node.is(ir::kTranspose) || node.is(ir::kReshape) || node.is(ir::kReverse) ||
           node.is(ir::kBroadcastInDim);
  };
  while (spreads(b[x])) x = b[x].operands[0];
  return x;
}

Value over_all(ir::Builder& b, Value x, ScalarOp combiner) {
  return b.rank(x) == 0 ? x : b.reduce(x, ir::range(0, b.rank(x)), combiner);
}

/// A number that follows from sizes. The divisor counts as 1 where it is 0.
struct Ratio {
  ir::Affine above, below = 1;
};

ir::Affine count_of(const ir::Type& type) { return ir::product(type.extents()); }

/// The ratio times `factor`, as a scalar like `like`.
Value number(ir::Builder& b, Value like, const Ratio& ratio, double factor = 1) {
  const ir::Affine below = max(ratio.below, 1);
  if (ratio.above.is_constant() && below.is_constant()) {
    return b.splat_like(like, factor * static_cast<double>(ratio.above.constant()) /
                                  static_cast<double>(below.constant()));
  }
  const auto size = [&](const ir::Affine& e) {
    return b.convert(b.size(e, ElementType::I64), b.element(like));
  };
  const Value quotient = b.apply(ScalarOp::Divide, {size(ratio.above), size(below)});
  return b.apply(ScalarOp::Multiply, {quotient, b.splat_like(like, factor)});
}

Value scaled(ir::Builder& b, Value x, const Ratio& ratio, double factor = 1) {
  if (factor == 1 && ratio.above == max(ratio.below, 1)) return x;
  return b.apply(ScalarOp::Multiply, {x, number(b, x, ratio, factor)});
}

Value sum_of_squares(ir::Builder& b, Value x) {
  const ir::Ints labels = ir::range(-b.rank(x), 0);
  return b.dot(x, x, labels, labels, ir::accumulator_type(b.element(x)));
}

/// At least the sum of squares. That of a product follows from its factors, which spares computing
/// a large one that only the check would read.
Value bound_on_squares(ir::Builder& b, Value x) {
  // Slices of one array then share a check.
  constexpr int64_t kMostReadForEach = 8;
  x = unspread(b, x);
  for (const int64_t most = kMostReadForEach * b.type(x).count();
       b[x].is(ir::kSlice) && b.type(b[x].operands[0]).count() <= most;) {
    x = b[x].operands[0];
  }
  const Node& node = b[x];
  const auto is_no_larger = [&](Value factor) {
    return b.element(factor) == node.type.element && b.type(factor).count() <= node.type.count();
  };
  if (!node.is(ir::kDot) || !std::ranges::all_of(node.operands, is_no_larger)) {
    return sum_of_squares(b, x);
  }
  const auto of_factor = [&](Value factor) {
    const Value source = unspread(b, factor), squares = bound_on_squares(b, source);
    return source == factor
               ? squares
               : scaled(b, squares, {count_of(b.type(factor)), count_of(b.type(source))});
  };
  const Value first = of_factor(node.operands[0]);
  return b.apply(ScalarOp::Multiply, {first, of_factor(node.operands[1])});
}

/// Below this mean square, a value may have underflowed, or its square has.
double least_size(ElementType type) {
  constexpr double kLeastNormalHalf = 0x1p-14;
  if (type == ElementType::F16) return kLeastNormalHalf * kLeastNormalHalf;
  return type == ElementType::F64 ? std::numeric_limits<double>::min()
                                  : std::numeric_limits<float>::min();
}

/// Follows rounding errors through a part of a program. Each value has a *size*, its mean square,
/// and a *scale*: the size of the terms at which it was rounded, as its users have magnified them.
/// Its errors are a few units in the last place of a number of that size.
class Stability {
 public:
  Stability(ir::Builder& b, Magnified magnified) : b_(b), magnified_(magnified) {}

  Value check(Value root, const std::function<bool(Value)>& is_given) {
    follow(root, is_given);
    require_accurate(root);
    // A result that nothing was summed for must still not overflow or vanish alone.
    if (!holds_ && ir::is_float(b_.element(root))) require_within(root, size(root));
    return holds_ ? *holds_ : b_.scalar({ElementType::I1, 1});
  }

 private:
  void follow(Value root, const std::function<bool(Value)>& is_given) {
    std::set<Value> inside;
    for (ir::Values pending{root}; !pending.empty();) {
      const Value v = pending.back();
      pending.pop_back();
      if ((v != root && is_given(v)) || !inside.insert(v).second) continue;
      pending = ir::join(std::move(pending), inputs(b_[v]));
    }
    for (const Value v : inside) {
      if (const std::optional<Value> scale = propagated(v)) scales_[v] = *scale;
    }
  }

  /// Winograd's transforms count as part of the product between them.
  ir::Values inputs(const Node& node) const {
    if (node.is(ir::kFallback)) return {node.operands[1]};
    if (node.is(ir::kSegmentSum)) return {node.operands[0]};
    if (!node.is(ir::kWinogradOutput)) return node.operands;
    ir::Values factors = b_[node.operands[0]].operands;
    for (Value& factor : factors) {
      const Node& transform = b_[factor];
      if (transform.is(ir::kWinogradInput) || transform.is(ir::kWinogradFilter)) {
        factor = transform.operands[0];
      }
    }
    return b_[node.operands[0]].is(ir::kDot) ? factors : node.operands;
  }

  /// How many elements `x` has for each of the node's.
  Ratio share_of(Value x, const Node& node) const {
    return {count_of(b_.type(x)), count_of(node.type)};
  }

  /// How many terms each element adds up, if the node is a sum.
  std::optional<Ratio> summed_terms(const Node& node, const ir::Values& from) const {
    if (node.is(ir::kDot)) {
      ir::Affine terms = 1;
      const ir::Ints& labels = node.ints("a_labels");
      for (int k = 0; k < std::ssize(labels); ++k)
        terms = terms * (labels[k] < 0 ? b_.type(from[0]).extent(k) : 1);
      return Ratio{terms};
    }
    if (node.is(ir::kConvolution) || (node.is(ir::kWinogradOutput) && from.size() == 2)) {
      const ir::Affines filter = b_.extents(from[1]);
      return Ratio{ir::product(ir::Affines(filter.begin(), filter.end() - 1))};
    }
    if (node.is(ir::kSegmentSum)) return share_of(from[0], node);
    const bool combines = node.is(ir::kReduce) || node.is(ir::kReduceWindow);
    if (!combines || node.scalar_op("combiner") != ScalarOp::Add) return std::nullopt;
    return Ratio{ir::product(node.is(ir::kReduce) ? ir::pick(b_.extents(from[0]), node.ints("axes"))
                                                  : node.amounts("window"))};
  }

  /// The scale of `v`. Nothing if it is its own size, as for a value that is given.
  std::optional<Value> propagated(Value v) {
    const Node& node = b_[v];
    if (node.is(ir::kResult) && b_[node.operands[0]].is(ir::kFallback)) {
      const ir::Values& checked = b_[node.operands[0]].operands;
      require(checked[0]);
      return ir::is_float(node.type.element) ? std::optional(scale(checked[1])) : std::nullopt;
    }
    if (node.op->declared) return through_meaning(v);
    const ir::Values from = inputs(node);
    if (std::optional<Value> linear = through_linear(v, from)) return linear;
    // What any other op makes of an error is not known, so it needs accurate operands.
    for (const Value x : from) require_accurate(x);
    return std::nullopt;
  }

  /// Follows the ops that a declared one stands for. Its own result is measured in place of theirs.
  std::optional<Value> through_meaning(Value v) {
    const Node& node = b_[v];
    std::vector<ir::Type> types;
    for (const Value x : node.operands) types.push_back(b_.type(x));
    const Value root = b_.call(*node.op->declared->meaning(types, node.attrs), node.operands)[0];
    measured_as_[root] = v;
    const auto is_operand = [&](Value x) { return std::ranges::count(node.operands, x) > 0; };
    if (!is_operand(root)) follow(root, is_operand);
    return scales_.contains(root) ? std::optional(scales_.at(root)) : std::nullopt;
  }

  std::optional<Value> through_linear(Value v, const ir::Values& from) {
    const Node& node = b_[v];
    const auto is_float = [&](Value x) { return ir::is_float(b_.element(x)); };
    if (!is_float(v) || from.empty() || !std::ranges::all_of(from, is_float)) return std::nullopt;

    if (const std::optional<Ratio> terms = summed_terms(node, from)) {
      const Value each = scaled(b_, scale(from[0]), *terms);
      const bool has_factor = node.is_contraction() || node.is(ir::kWinogradOutput);
      return largest(size(v), has_factor ? times(each, scale(from[1])) : each);
    }
    const std::optional<ScalarOp> op = node.op->scalar;
    const auto is_one_number = [&](Value x) { return b_.type(unspread(b_, x)).count() == 1; };
    if (op == ScalarOp::Multiply && std::ranges::any_of(from, is_one_number)) {
      return floored(times(scale(from[0]), scale(from[1])), node.type.element);
    }
    if (op == ScalarOp::Divide && is_one_number(from[1]) && scales_.contains(from[0])) {
      require_accurate(from[1]);
      const Value ratio =
          b_.apply(ScalarOp::Divide,
                   {scale(from[0]), b_.convert(size(from[1]), b_.element(scale(from[0])))});
      require(b_.apply(ScalarOp::IsFinite, {size(from[1])}));
      return floored(ratio, node.type.element);
    }
    const auto has_scale = [&](Value x) { return scales_.contains(x); };
    const bool moves = node.op->has(ir::kMovesData) || op == ScalarOp::Negate;
    if (op != ScalarOp::Add && op != ScalarOp::Subtract &&
        !(moves && std::ranges::any_of(from, has_scale))) {
      return std::nullopt;
    }
    // The errors of a padded value are spread as thinly as its elements.
    const auto [kept, all] = node.is(ir::kPad) ? share_of(from[0], node) : Ratio{1};
    Value result = scaled(b_, scale(from[0]), {min(kept, all), all});
    for (const Value x : std::span(from).subspan(1)) result = largest(result, scale(x));
    return result;
  }

  void require_accurate(Value x) {
    if (scales_.contains(x)) require_within(x, scales_.at(x));
  }

  void require_within(Value x, Value scale) {
    if (b_.type(x).count() == 0) return;
    const ir::Affine count = count_of(b_.type(unspread(b_, x)));
    const Ratio leniency{ir::simplify(max(count, static_cast<int64_t>(kFewElements))), count};
    const Value measured = mean_square(x);
    require(b_.apply(ScalarOp::IsFinite, {b_.apply(ScalarOp::Add, {scale, measured})}));
    require(b_.apply(ScalarOp::Le, {scale, scaled(b_, measured, leniency, kMostCancellation)}));
    if (magnified_ != Magnified::Nothing) require_each_part(unspread(b_, x), scale);
    if (ir::bound_of(count) <= kFarBelowByChance) return;
    const Value few = b_.apply(ScalarOp::Add, {number(b_, measured, {count}, kMostFarBelow),
                                               b_.splat_like(measured, kFarBelowByChance)});
    const Value limit = times(b_.apply(ScalarOp::Sqrt, {scale}), kFarBelow);
    require(b_.apply(ScalarOp::Le, {count_below(unspread(b_, x), limit), few}));
  }

  /// Here none may lie far below its terms, zeros included. A row may run along any axis.
  void require_each_part(Value x, Value scale) {
    const Value wide = b_.convert(x, b_.element(scale));
    const Value squares = b_.apply(ScalarOp::Multiply, {wide, wide});
    const auto require_least = [&](Value sums, const ir::Affine& terms) {
      require(b_.apply(ScalarOp::Ge, {over_all(b_, sums, ScalarOp::Minimum),
                                      scaled(b_, scale, {terms}, kFarBelow * kFarBelow)}));
    };
    if (magnified_ == Magnified::Elements) return require_least(squares, 1);
    for (int64_t axis = 0; axis < b_.rank(x); ++axis) {
      const int64_t length = b_.type(x).shape[axis];
      if (length > 1 && length < b_.type(x).count())
        require_least(b_.reduce(squares, {axis}, ScalarOp::Add), b_.type(x).extent(axis));
    }
  }

  /// Zeros do not count: padding makes more of them than cancellation does.
  Value count_below(Value x, Value limit) {
    const ElementType type = ir::accumulator_type(b_.element(x));
    const Value magnitude = b_.apply(ScalarOp::Abs, {b_.convert(x, type)});
    const Value zero = b_.splat_like(magnitude, 0);
    const Value limits = b_.broadcast(b_.convert(limit, type), b_.extents(x), {});
    const Value is_below = b_.apply(ScalarOp::And, {b_.apply(ScalarOp::Lt, {magnitude, limits}),
                                                    b_.apply(ScalarOp::Gt, {magnitude, zero})});
    const Value ones = b_.apply(ScalarOp::Select, {is_below, b_.splat_like(zero, 1), zero});
    return over_all(b_, ones, ScalarOp::Add);
  }

  void require(Value truth) { holds_ = holds_ ? b_.apply(ScalarOp::And, {*holds_, truth}) : truth; }

  Value scale(Value x) { return scales_.contains(x) ? scales_.at(x) : size(x); }
  Value size(Value x) { return floored(mean_square(x), b_.element(x)); }

  Value mean_square(Value x) {
    const Value source = unspread(b_, measured_as_.contains(x) ? measured_as_.at(x) : x);
    return scaled(b_, sum_of_squares(b_, source), {1, count_of(b_.type(source))});
  }

  Value floored(Value size, ElementType of) {
    return b_.apply(ScalarOp::Add, {size, b_.splat_like(size, least_size(of))});
  }
  Value times(Value x, double factor) {
    return factor == 1 ? x : times(x, b_.splat_like(x, factor));
  }
  Value times(Value x, Value y) {
    return b_.apply(ScalarOp::Multiply, {x, b_.convert(y, b_.element(x))});
  }
  Value largest(Value x, Value y) {
    return b_.apply(ScalarOp::Maximum, {x, b_.convert(y, b_.element(x))});
  }

  ir::Builder& b_;
  Magnified magnified_;
  std::map<Value, Value> scales_, measured_as_;
  std::optional<Value> holds_;
};

}  // namespace

Value check_range(ir::Builder& b, Value x, const ir::ValueRange& range) {
  // So wide a range is only there to keep out overflow, and one multiply-add an element tells that.
  constexpr double kWide = 0x1p50;
  x = unspread(b, x);
  const double reach = std::min(-range.low.to_float(), range.high.to_float());
  if (ir::is_float(b.element(x)) && reach >= kWide) {
    const Value squares = bound_on_squares(b, x);
    return b.apply(ScalarOp::Lt, {squares, b.splat_like(squares, reach * reach)});
  }
  const Value lowest = over_all(b, x, ScalarOp::Minimum);
  const Value highest = over_all(b, x, ScalarOp::Maximum);
  return b.apply(ScalarOp::And, {b.apply(ScalarOp::Ge, {lowest, b.scalar(range.low)}),
                                 b.apply(ScalarOp::Le, {highest, b.scalar(range.high)})});
}

Value check_stability(ir::Builder& b, Value root, Magnified magnified,
                      const std::function<bool(Value)>& is_given) {
  return Stability(b, magnified).check(root, is_given);
}

}  // namespace isoform::rules
