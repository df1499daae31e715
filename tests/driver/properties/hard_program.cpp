#include "tests/driver/properties/hard_program.h"

#include <random>

#include "formats/term.h"
#include "verify/accuracy/hard_data.h"

namespace isoform::properties {
namespace {

using formats::Term;
using ir::ScalarOp;

/// Each method makes a matrix of the given sizes, in one of the ways that rules look for.
class HardProgramMaker {
 public:
  explicit HardProgramMaker(uint32_t seed) : random_(seed), data_(seed, ~seed) {
    element_ = among({ElementType::F32, ElementType::F32, ElementType::F32, ElementType::F32,
                      ElementType::F32, ElementType::F32, ElementType::BF16, ElementType::F16});
  }

  HardProgram make() {
    const int kind = among({0, 0, 0, 0, 0, 1, 2});
    const Term first = kind == 0   ? matrix(side(), side(), among({2, 2, 3}))
                       : kind == 1 ? image()
                                   : long_sum();
    results_.push_back(first.value());
    return {b_.finish(results_), std::move(arguments_)};
  }

 private:
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }
  bool sometimes() { return random_() % 3 == 0; }
  /// Sizes far apart, so that regrouping pays.
  int64_t side() { return among({1, 2, 5, 8, 48, 64, 96}); }

  Term leaf(ir::Ints shape, bool is_weight) {
    const ir::Tensor value = data_.draw({element_, std::move(shape)});
    if (is_weight) return {b_, b_.constant(value)};
    arguments_.push_back(value);
    return {b_, b_.argument(value.type())};
  }
  Term leaf(ir::Ints shape) { return leaf(std::move(shape), sometimes()); }
  /// A constant, or a weight for each of the last axis.
  Term row(const Term& x) {
    return sometimes() ? leaf({x.shape().back()}, true) : x.like(data_.constant(element_));
  }

  static Term times(const Term& a, const Term& b) { return dot(a, {0, -1}, b, {-1, 1}); }

  Term matrix(int64_t rows, int64_t columns, int depth) {
    if (depth == 0) return leaf({rows, columns});
    const auto part = [&](int64_t m, int64_t n) {
      return matrix(m, n, sometimes() ? 0 : depth - 1);
    };
    const int64_t inner = side();
    switch (random_() % 12) {
      case 0:
        return scaled(part(rows, columns));
      case 1:
        return factored(rows, inner, columns);
      case 2: {
        const Term x = part(rows, inner), whole = leaf({inner, columns});
        return times(x, whole + scaled(product(inner, among({1, 4}), columns)));
      }
      case 3: {
        const Term x = part(inner, columns);
        return x.reduce({0}, ScalarOp::Add).broadcast({rows, columns}, {1}) /
               static_cast<double>(inner);
      }
      case 4: {
        const Term x = part(inner, rows);
        return times(x.transpose({1, 0}), residual(x, columns));
      }
      case 5:
        return part(columns, rows).transpose({1, 0});
      default: {
        const Term left = part(rows, inner);
        return times(left, part(inner, columns));
      }
    }
  }

  Term product(int64_t rows, int64_t inner, int64_t columns) {
    const Term left = leaf({rows, inner});
    return times(left, leaf({inner, columns}));
  }

  Term residual(const Term& x, int64_t columns) {
    const Term fitted = times(x, leaf({x.size(1), columns}));
    return fitted + leaf(fitted.shape());
  }

  /// Under a few scales and biases.
  Term scaled(Term x) {
    for (int left = among({1, 1, 2, 3}); left > 0; --left) {
      const ScalarOp op =
          among({ScalarOp::Multiply, ScalarOp::Divide, ScalarOp::Add, ScalarOp::Subtract});
      x = x.apply(op, row(x));
    }
    return x;
  }

  /// d x + d y or d (x + y), at times with the other as a result too.
  Term factored(int64_t rows, int64_t inner, int64_t columns) {
    const Term d = leaf({rows, inner}), x = leaf({inner, columns}), y = leaf({inner, columns});
    const ScalarOp op = among({ScalarOp::Add, ScalarOp::Subtract});
    Term apart = times(d, x).apply(op, times(d, y)), together = times(d, x.apply(op, y));
    if (sometimes()) std::swap(apart, together);
    if (sometimes()) results_.push_back(together.value());
    return apart;
  }

  Term convolved(const Term& x, int64_t taps, int64_t features) {
    const Term filter = leaf({taps, taps, x.size(3), features}, /*is_weight=*/true);
    const ir::Ints edges(2, taps / 2);
    return x.sibling(
        b_.convolution(x.value(), filter.value(), {.low = edges, .high = edges}, 1, element_));
  }

  Term image() {
    const int64_t features = among({8, 32});
    const Term x = leaf({1, 10, 10, features}, /*is_weight=*/false);
    Term y = convolved(x, 3, features);
    if (sometimes()) y = scaled(y);
    if (sometimes()) y = y + convolved(x, among({1, 3}), features);
    if (sometimes()) y = convolved(y, 1, 4);
    if (sometimes()) y = scaled(y).reduce({1, 2}, ScalarOp::Add);
    return y;
  }

  Term long_sum() {
    const Term x = leaf({among({70'000, 150'001}), among({2, 3})}, /*is_weight=*/false);
    const Term y = sometimes() ? scaled(x) : x;
    if (sometimes()) return times(y.transpose({1, 0}), x);
    return sometimes() ? times(y, leaf({x.size(1), 4})).reduce({0}, ScalarOp::Add)
                       : y.reduce({0}, ScalarOp::Add);
  }

  std::mt19937 random_;
  verify::HardData data_;
  ElementType element_;
  ir::Builder b_;
  std::vector<ir::Tensor> arguments_;
  ir::Values results_;
};

}  // namespace

HardProgram hard_program(uint32_t seed) { return HardProgramMaker(seed).make(); }

}  // namespace isoform::properties
