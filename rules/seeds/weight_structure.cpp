// Structure that only the values of a weight show, whether it is stored or is computed from masks.

#include <algorithm>

#include "ir/ops/ops.h"
#include "rules/dsl/structure.h"
#include "rules/graph/graph.h"
#include "rules/seeds/seeds.h"

namespace isoform::rules {
namespace {

using ir::ScalarOp;

/// A step about a larger weight could not be checked by running it.
constexpr int64_t kLargestWeight = 1 << 24;
constexpr size_t kMostOneHots = 8, kMostBlocks = 48;
/// With fewer zeros, a dense product is as quick.
constexpr double kMostFilled = 0.6;

Term add_op(Match& match, const ir::OpDef& op, const Terms& operands,
            std::vector<ir::Attribute> attrs = {}) {
  return match.add(op, operands, std::move(attrs)).value();
}

Term add_op(Match& match, ScalarOp op, const Terms& operands) {
  return ir::is_comparison(op) ? add_op(match, ir::kCompare, operands, {ir::attribute(op)})
                               : add_op(match, ir::elementwise(op), operands);
}

/// A matrix, as the lines that a dot sums along.
class Lines {
 public:
  Lines(Match& match, ir::Tensor matrix, int64_t along)
      : match_(match), matrix_(std::move(matrix)), along_(along), across_(1 - along) {
    spans_.resize(shape()[across_]);
    for (int64_t at = 0, count = matrix_.type().count(); at < count; ++at) {
      const ir::Scalar value = matrix_.at(at);
      if (value.to_float() == 0) continue;
      const int64_t index[] = {at / shape()[1], at % shape()[1]};
      Span& span = spans_[index[across_]];
      if (span.count++ < kMostOneHots) span.first_few.push_back(index[along_]);
      span.end = index[along_] + 1;
      is_uniform_ &= value == last_value_.value_or(value);
      last_value_ = value;
    }
  }

  std::optional<Term> spelled() {
    if (!last_value_) return {};
    const size_t most = std::ranges::max(spans_, {}, &Span::count).count;
    if (most <= kMostOneHots) return as_one_hots(most);
    const std::optional<Term> band = as_band();
    return band ? band : as_blocks();
  }

 private:
  /// Of the elements of a line that are not zero.
  struct Span {
    size_t count = 0;
    ir::Ints first_few;
    int64_t end = 0;
  };
  /// Lines up to `end_line`, from `begin` to `end`.
  struct Block {
    int64_t end_line, begin, end;
  };

  const ir::Ints& shape() const { return matrix_.type().shape; }
  ir::Ints ordered(int64_t across, int64_t along) const {
    return along_ == 1 ? ir::Ints{across, along} : ir::Ints{along, across};
  }
  ir::Scalar element(int64_t line, int64_t k) const {
    const ir::Ints at = ordered(line, k);
    return matrix_.at(at[0] * shape()[1] + at[1]);
  }
  ir::Scalar zero() const { return {matrix_.type().element, 0}; }
  Term positions(int64_t axis) {
    return add_op(match_, ir::kIota, {}, {axis, shape(), ir::attribute(ElementType::I32)});
  }
  Term masked(Term mask, Term value) {
    return add_op(match_, ScalarOp::Select, {mask, value, match_.splat(zero(), shape())});
  }

  Term as_one_hots(size_t count) {
    const auto for_each_line = [&](const ir::Tensor& values) {
      return add_op(match_, ir::kBroadcastInDim, {match_.constant(values)},
                    {shape(), ir::Ints{across_}});
    };
    std::optional<Term> sum;
    for (size_t k = 0; k < count; ++k) {
      ir::Ints indices;
      ir::Tensor values(ir::Type{zero().type, {std::ssize(spans_)}});
      for (int64_t line = 0; line < std::ssize(spans_); ++line) {
        // A line that has run out gets an index of its own, outside the axis.
        const bool has_it = k < spans_[line].count;
        indices.push_back(has_it ? spans_[line].first_few[k] : -1 - static_cast<int64_t>(k));
        if (has_it) values.set(line, element(line, indices.back()));
      }
      const Term hot = for_each_line(ir::Tensor::of_ints(ElementType::I32, indices));
      const Term term =
          masked(add_op(match_, ScalarOp::Eq, {hot, positions(along_)}), for_each_line(values));
      sum = sum ? add_op(match_, ScalarOp::Add, {*sum, term}) : term;
    }
    return *sum;
  }

  /// One value between two diagonals, as in a triangle of ones or a moving average.
  std::optional<Term> as_band() {
    int64_t low = shape()[along_], high = -shape()[across_];
    for (int64_t line = 0; line < std::ssize(spans_); ++line) {
      if (spans_[line].count == 0) continue;
      low = std::min(low, spans_[line].first_few[0] - line);
      high = std::max(high, spans_[line].end - 1 - line);
    }
    for (int64_t line = 0; line < std::ssize(spans_); ++line) {
      const int64_t width =
          std::min(line + high + 1, shape()[along_]) - std::max<int64_t>(line + low, 0);
      if (!is_uniform_ || spans_[line].count != std::max<int64_t>(width, 0)) return {};
    }
    const auto bound = [&](int64_t value) {
      return match_.splat(ir::Scalar::of_int(ElementType::I32, value), shape());
    };
    const Term gap = add_op(match_, ScalarOp::Subtract, {positions(along_), positions(across_)});
    const Term nearest = add_op(match_, ir::kClamp, {bound(low), gap, bound(high)});
    return masked(add_op(match_, ScalarOp::Eq, {nearest, gap}),
                  match_.splat(*last_value_, shape()));
  }

  /// A line starts a new block once its ends are far from those of the block's first line.
  std::vector<Block> blocks() const {
    const int64_t near = shape()[along_] / 16;
    std::vector<Block> found;
    const Span* first = nullptr;
    for (int64_t line = 0; line < std::ssize(spans_); ++line) {
      const Span& span = spans_[line];
      if (span.count == 0) continue;
      const int64_t begin = span.first_few[0];
      if (first == nullptr || begin >= first->end || std::abs(begin - first->first_few[0]) > near ||
          std::abs(span.end - first->end) > near) {
        first = &span;
        found.push_back({line, begin, span.end});
      }
      found.back() = {line + 1, std::min(found.back().begin, begin),
                      std::max(found.back().end, span.end)};
    }
    found.back().end_line = std::ssize(spans_);
    return found;
  }

  std::optional<Term> as_blocks() {
    const std::vector<Block> all = blocks();
    int64_t area = 0, first_line = 0;
    for (const auto& [end_line, begin, end] : all) {
      area += (end_line - std::exchange(first_line, end_line)) * (end - begin);
    }
    if (all.size() > kMostBlocks || area > kMostFilled * matrix_.type().count()) return {};

    Terms pieces;
    first_line = 0;
    for (const auto& [end_line, begin, end] : all) {
      ir::Tensor block({zero().type, ordered(end_line - first_line, end - begin)});
      for (int64_t at = 0, width = block.type().shape[1]; at < block.type().count(); ++at) {
        const int64_t index[] = {at / width, at % width};
        block.set(at, element(first_line + index[across_], begin + index[along_]));
      }
      pieces.push_back(
          add_op(match_, ir::kPad, {match_.constant(block), match_.splat(zero(), {})},
                 {ordered(0, begin), ordered(0, shape()[along_] - end), ir::Ints{0, 0}}));
      first_line = end_line;
    }
    return pieces.size() == 1 ? pieces[0] : add_op(match_, ir::kConcatenate, pieces, {across_});
  }

  Match& match_;
  ir::Tensor matrix_;
  int64_t along_, across_;
  std::vector<Span> spans_;
  std::optional<ir::Scalar> last_value_;
  bool is_uniform_ = true;
};

/// Whether the rules can take it apart as it is written, or will meet it in another layout.
bool is_left_to_rules(Match& match, Term weight, int64_t along) {
  const auto shows_structure = [&](Term form) {
    const ir::OpDef* op = match.op(form);
    const bool is_mask = op->scalar == ScalarOp::Select || op == &ir::kConvert;
    return op == &ir::kTranspose || op == &ir::kBroadcastInDim ||
           (!is_mask && !op->has(ir::kElementwise) && op != &ir::kConstant &&
            is_structured(match, weight));
  };
  return std::ranges::any_of(match.forms(weight, nullptr), shows_structure) ||
         is_sum_of_one_hots(match, weight, along);
}

bool has_many_zeros(const WeightSample* sample) {
  if (sample == nullptr) return false;
  const int64_t count = sample->elements.type().count();
  const auto is_filled = [&](int64_t k) { return sample->elements.at(k).to_float() != 0; };
  return std::ranges::count_if(ir::range(0, count), is_filled) <= kMostFilled * count;
}

void spell_weights_of_dot(Match& match) {
  for (const int k : {0, 1}) {
    const Term weight = match[k];
    const ir::Type& type = match.type(weight);
    const auto& labels = std::get<ir::Ints>(match.attrs(match[2])[k]);
    if (type.rank() != 2 || (labels[0] < 0) == (labels[1] < 0) ||
        type.count() <= kMaxFoldedElements || type.count() > kLargestWeight ||
        !match.depends_only_on_weights(weight) || match.depends_only_on_weights(match[2])) {
      continue;
    }
    const int64_t along = labels[0] < 0 ? 0 : 1;
    if (!match.is_first_visit(weight, along) || is_quantized(match, weight) ||
        !has_many_zeros(match.sample(weight)) || is_left_to_rules(match, weight, along)) {
      continue;
    }
    const std::optional<ir::Tensor> matrix = match.whole_value(weight);
    if (const auto spelled = matrix ? Lines(match, *matrix, along).spelled() : std::nullopt) {
      match.equate(match.definition(weight), *spelled);
    }
  }
}

void spell_indices(Match& match) {
  const Term indices = match[1];
  const ir::Type& type = match.type(indices);
  // The analyses see through a gather by the few that are folded.
  const int64_t fewest = match.op(match[2]) == &ir::kGather ? 256 : 1;
  if (type.rank() != 1 || type.count() <= fewest || !match.depends_only_on_weights(indices) ||
      !match.is_first_visit(indices, 0)) {
    return;
  }
  const std::optional<ir::Tensor> value = match.whole_value(indices);
  const ir::Ints at = value ? value->to_ints() : ir::Ints();
  const auto is_far = [](int64_t position) { return position < 0 || position > INT32_MAX; };
  if (at.empty() || std::ranges::any_of(at, is_far)) return;
  const int64_t step = at[1] - at[0];
  const auto is_uneven = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step < 1 || std::ranges::adjacent_find(at, is_uneven) != at.end()) return;

  const auto number = [&](int64_t n) {
    return match.splat(ir::Scalar::of_int(type.element, n), type.shape);
  };
  const Term count =
      add_op(match, ir::kIota, {}, {int64_t{0}, type.shape, ir::attribute(type.element)});
  const Term multiple = add_op(match, ScalarOp::Multiply, {count, number(step)});
  match.equate(match.definition(indices), add_op(match, ScalarOp::Add, {multiple, number(at[0])}));
}

}  // namespace

// It is relaxed because the weight's zeros may be negative.
Rewrite weight_structure() {
  return {"weight_structure", Numerics::Relaxed, /*grows=*/true, on_variables(ir::kDot),
          spell_weights_of_dot};
}

Rewrite even_indices(const ir::OpDef& op) {
  return {"even_indices", Numerics::Strict, /*grows=*/false, on_variables(op), spell_indices};
}

}  // namespace isoform::rules
