#pragma once

// Builds a program as its formula reads, with NumPy's names and broadcasting: docs/cpp.md.

#include <concepts>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "isoform/program.h"

namespace isoform {

/// A value of a program that is being built. An op that is not well typed is an Error.
class Tensor {
 public:
  /// A value that was made by name.
  Tensor(const Builder& builder, Builder::Value value);

  /// For the calls of its Builder.
  Builder::Value value() const { return value_; }
  TensorType type() const;
  Shape shape() const { return type().shape; }

 private:
  friend struct TensorTerms;
  Tensor(std::shared_ptr<ir::Builder> builder, Builder::Value value)
      : builder_(std::move(builder)), value_(value) {}

  std::shared_ptr<ir::Builder> builder_;
  Builder::Value value_;
};

/// A tensor, or a number that takes the element type of the tensor beside it.
struct TensorOrNumber {
  TensorOrNumber(Tensor tensor) : held(std::move(tensor)) {}
  TensorOrNumber(std::signed_integral auto number) : held(int64_t{number}) {}
  TensorOrNumber(std::unsigned_integral auto number) : held(uint64_t{number}) {}
  TensorOrNumber(std::floating_point auto number) : held(static_cast<double>(number)) {}

  std::variant<Tensor, int64_t, uint64_t, double> held;
};

inline namespace ops {

/// A negative axis counts from the end.
using Axes = std::vector<int64_t>;

Tensor argument(Builder& builder, TensorType type, std::string name = {});
Tensor constant(Builder& builder, const Array& value);
Tensor iota(Builder& builder, const TensorType& type, int64_t axis);
/// The program with these results, and every argument of their builder.
Program finish(const std::vector<Tensor>& results);

Tensor operator+(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator-(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator*(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator/(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator%(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator&(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator|(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator^(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator==(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator!=(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator<(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator<=(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator>(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator>=(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor operator-(const Tensor& x);
Tensor operator~(const Tensor& x);

Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor logistic(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor pow(const Tensor& x, const TensorOrNumber& y);
Tensor maximum(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor minimum(const TensorOrNumber& a, const TensorOrNumber& b);
Tensor clamp(const TensorOrNumber& low, const Tensor& x, const TensorOrNumber& high);
Tensor select(const Tensor& predicate, const TensorOrNumber& a, const TensorOrNumber& b);
Tensor convert(const Tensor& x, ElementType type);

Tensor reshape(const Tensor& x, const Shape& shape);
Tensor transpose(const Tensor& x, const Axes& order);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
Tensor slice(const Tensor& x, const Shape& start, const Shape& limit, const Shape& stride = {});
Tensor pad(const Tensor& x, const TensorOrNumber& fill, const Shape& low, const Shape& high,
           const Shape& interior = {});
Tensor reverse(const Tensor& x, const Axes& axes);
Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis);
/// NumPy's take, with the indices clamped into range.
Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis);
/// As in MLIR, with the tile counts in their own order. Partial tiles are filled with zeros.
Tensor pack(const Tensor& x, const Axes& axes, Shape tiles);
/// `axes` are those of `shape`, the result's.
Tensor unpack(const Tensor& x, const Axes& axes, Shape shape);

/// With `keeps_axes`, each reduced axis stays, with size 1.
Tensor sum(const Tensor& x, const Axes& axes, bool keeps_axes = false);
Tensor mean(const Tensor& x, const Axes& axes, bool keeps_axes = false);
Tensor amax(const Tensor& x, const Axes& axes, bool keeps_axes = false);
Tensor amin(const Tensor& x, const Axes& axes, bool keeps_axes = false);
Tensor softmax(const Tensor& x, int64_t axis = -1);

/// NumPy's: vectors, matrices, or batches of matrices that broadcast.
Tensor matmul(const Tensor& a, const Tensor& b);
/// Such as "bij,bjk->bik".
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands);

/// One entry for each spatial axis. An empty list is the default.
struct Sliding {
  Shape stride, low, high, dilation;
  int64_t groups = 1;
};
/// x is [batch, space..., feature], and w is [space..., in / groups, out].
Tensor convolution(const Tensor& x, const Tensor& w, const Sliding& sliding = {});

}  // namespace ops
}  // namespace isoform
