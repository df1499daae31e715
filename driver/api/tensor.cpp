#include "isoform/tensor.h"

#include <algorithm>
#include <cmath>

#include "driver/arrays.h"
#include "formats/einsum.h"
#include "formats/term.h"
#include "support/error.h"

namespace isoform {

/// The tensors of one call, as the readers' terms.
struct TensorTerms {
  using Term = formats::Term;

  explicit TensorTerms(const Tensor& first) : builder(first.builder_) {}

  Term operator[](const Tensor& x) const {
    if (x.builder_ != builder) fail("the tensors come from different builders");
    return {*builder, static_cast<ir::Value>(x.value_)};
  }

  /// An integer type takes only a number that it holds.
  Term beside(const Tensor& sibling, const TensorOrNumber& given) const {
    const ElementType type = sibling.type().element;
    const auto term = [&]<class Held>(const Held& held) -> Term {
      if constexpr (std::is_same_v<Held, Tensor>) {
        return (*this)[held];
      } else {
        const auto exact = static_cast<long double>(held);
        if (ir::is_float(type) || std::is_same_v<Held, double>) {
          const ir::Scalar value = ir::Scalar::of_float(type, static_cast<double>(held));
          if (ir::is_float(type) || value.to_float() == exact)
            return {*builder, builder->scalar(value)};
        } else if (const auto value = ir::Scalar::of_int(type, static_cast<int64_t>(held));
                   exact ==
                   (ir::is_signed(type) ? static_cast<long double>(value.to_int()) : value.bits)) {
          return {*builder, builder->scalar(value)};
        }
        fail("{} is not a value of {}", held, ir::name(type));
      }
    };
    return std::visit(term, given.held);
  }

  Tensor tensor(ir::Value value) const { return {builder, Builder::Value{value}}; }
  Tensor tensor(Term term) const { return tensor(term.value()); }

  /// Of one tensor.
  template <class Make>
  static Tensor map(const Tensor& x, Make make) {
    const TensorTerms terms(x);
    return terms.tensor(make(terms[x]));
  }

  static const Tensor& tensor_among(const TensorOrNumber& a, const TensorOrNumber& b) {
    const Tensor* found =
        std::get_if<Tensor>(std::holds_alternative<Tensor>(a.held) ? &a.held : &b.held);
    if (found == nullptr) fail("two numbers have no element type; make one of them a tensor");
    return *found;
  }

  static Tensor apply(ir::ScalarOp op, const TensorOrNumber& a, const TensorOrNumber& b) {
    const Tensor& x = tensor_among(a, b);
    const TensorTerms terms(x);
    return terms.tensor(terms.beside(x, a).apply(op, terms.beside(x, b)));
  }

  static Tensor apply(ir::ScalarOp op, const Tensor& x) {
    return map(x, [&](Term t) { return t.apply(op); });
  }

  static Tensor reduce(ir::ScalarOp op, const Tensor& x, const Axes& axes, bool keeps_axes) {
    return map(x, [&](Term t) {
      Shape kept = t.shape();
      for (const int64_t axis : t.axes(axes)) kept[axis] = 1;
      const Term reduced = t.reduce(t.axes(axes), op);
      return keeps_axes ? reduced.reshape(kept) : reduced;
    });
  }

  std::shared_ptr<ir::Builder> builder;
};

Tensor::Tensor(const Builder& builder, Builder::Value value)
    : builder_(builder.ir_), value_(value) {
  builder.type(value);  // Refuses one that is not the builder's.
}

TensorType Tensor::type() const { return driver::to_public(TensorTerms(*this)[*this].type()); }

inline namespace ops {

Tensor argument(Builder& builder, TensorType type, std::string name) {
  return {builder, builder.argument(std::move(type), std::move(name))};
}

Tensor constant(Builder& builder, const Array& value) { return {builder, builder.constant(value)}; }

Tensor iota(Builder& builder, const TensorType& type, int64_t axis) {
  axis = formats::normalize_axis(axis, std::ssize(type.shape));
  return {builder, builder.op("iota", {}, {axis, type.shape, type.element})};
}

Program finish(const std::vector<Tensor>& results) {
  if (results.empty()) fail("a program needs a result");
  const TensorTerms terms(results[0]);
  ir::Values values;
  for (const Tensor& result : results) values.push_back(terms[result].value());
  return Program(ir::make_body(terms.builder->finish(values)));
}

Tensor operator+(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Add, a, b);
}
Tensor operator-(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Subtract, a, b);
}
Tensor operator*(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Multiply, a, b);
}
Tensor operator/(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Divide, a, b);
}
Tensor operator%(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Remainder, a, b);
}
Tensor operator&(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::And, a, b);
}
Tensor operator|(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Or, a, b);
}
Tensor operator^(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Xor, a, b);
}
Tensor operator==(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Eq, a, b);
}
Tensor operator!=(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Ne, a, b);
}
Tensor operator<(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Lt, a, b);
}
Tensor operator<=(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Le, a, b);
}
Tensor operator>(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Gt, a, b);
}
Tensor operator>=(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Ge, a, b);
}

Tensor operator-(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Negate, x); }
Tensor operator~(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Not, x); }
Tensor abs(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Abs, x); }
Tensor sign(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Sign, x); }
Tensor floor(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Floor, x); }
Tensor ceil(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Ceil, x); }
Tensor sqrt(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Sqrt, x); }
Tensor rsqrt(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Rsqrt, x); }
Tensor exp(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Exponential, x); }
Tensor expm1(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::ExponentialMinusOne, x); }
Tensor log(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Log, x); }
Tensor log1p(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::LogPlusOne, x); }
Tensor logistic(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Logistic, x); }
Tensor tanh(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Tanh, x); }
Tensor erf(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Erf, x); }
Tensor sin(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Sine, x); }
Tensor cos(const Tensor& x) { return TensorTerms::apply(ir::ScalarOp::Cosine, x); }

Tensor pow(const Tensor& x, const TensorOrNumber& y) {
  return TensorTerms::apply(ir::ScalarOp::Power, x, y);
}
Tensor maximum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Maximum, a, b);
}
Tensor minimum(const TensorOrNumber& a, const TensorOrNumber& b) {
  return TensorTerms::apply(ir::ScalarOp::Minimum, a, b);
}
Tensor clamp(const TensorOrNumber& low, const Tensor& x, const TensorOrNumber& high) {
  return minimum(maximum(x, low), high);
}

Tensor select(const Tensor& predicate, const TensorOrNumber& a, const TensorOrNumber& b) {
  const TensorTerms terms(predicate);
  const Tensor& x = TensorTerms::tensor_among(a, b);
  return terms.tensor(formats::select(terms[predicate], terms.beside(x, a), terms.beside(x, b)));
}

Tensor convert(const Tensor& x, ElementType type) {
  return TensorTerms::map(x, [&](formats::Term t) { return t.to(type); });
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return TensorTerms::map(x, [&](formats::Term t) { return t.reshape(shape); });
}

Tensor transpose(const Tensor& x, const Axes& order) {
  return TensorTerms::map(x, [&](formats::Term t) { return t.transpose(t.axes(order)); });
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return TensorTerms::map(x, [&](formats::Term t) { return t.broadcast_to(shape); });
}

Tensor slice(const Tensor& x, const Shape& start, const Shape& limit, const Shape& stride) {
  return TensorTerms::map(
      x, [&](formats::Term t) { return t.builder().slice(t.value(), start, limit, stride); });
}

Tensor pad(const Tensor& x, const TensorOrNumber& fill, const Shape& low, const Shape& high,
           const Shape& interior) {
  const TensorTerms terms(x);
  return terms.tensor(
      terms.builder->pad(terms[x].value(), terms.beside(x, fill).value(), low, high, interior));
}

Tensor reverse(const Tensor& x, const Axes& axes) {
  return TensorTerms::map(x, [&](formats::Term t) { return t.reverse(t.axes(axes)); });
}

Tensor concatenate(const std::vector<Tensor>& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  const TensorTerms terms(parts[0]);
  ir::Values values;
  for (const Tensor& part : parts) values.push_back(terms[part].value());
  return terms.tensor(terms.builder->concatenate(values, terms[parts[0]].axis(axis)));
}

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) {
  const TensorTerms terms(x);
  return terms.tensor(terms[x].gather(terms[indices], terms[x].axis(axis)));
}

Tensor pack(const Tensor& x, const Axes& axes, Shape tiles) {
  return TensorTerms::map(x, [&](formats::Term t) {
    return t.builder().add(ir::kPack, {t.value(), t.scalar(0).value()},
                           {t.axes(axes), std::move(tiles), ir::range(0, t.rank())});
  });
}

Tensor unpack(const Tensor& x, const Axes& axes, Shape shape) {
  return TensorTerms::map(x, [&](formats::Term t) {
    const int64_t rank = std::ssize(shape);
    ir::Ints positions;
    for (const int64_t axis : axes) positions.push_back(formats::normalize_axis(axis, rank));
    return t.builder().add(
        ir::kUnpack, {t.value()},
        {positions, t.sizes(rank, t.rank()), ir::range(0, rank), std::move(shape)});
  });
}

Tensor sum(const Tensor& x, const Axes& axes, bool keeps_axes) {
  return TensorTerms::reduce(ir::ScalarOp::Add, x, axes, keeps_axes);
}
Tensor amax(const Tensor& x, const Axes& axes, bool keeps_axes) {
  return TensorTerms::reduce(ir::ScalarOp::Maximum, x, axes, keeps_axes);
}
Tensor amin(const Tensor& x, const Axes& axes, bool keeps_axes) {
  return TensorTerms::reduce(ir::ScalarOp::Minimum, x, axes, keeps_axes);
}

Tensor mean(const Tensor& x, const Axes& axes, bool keeps_axes) {
  const formats::Term t = TensorTerms(x)[x];
  if (!ir::is_float(t.element())) fail("a mean takes floats, not {}", t.type().str());
  const Tensor total = sum(convert(x, ir::accumulator_type(t.element())), axes, keeps_axes);
  return convert(total / ir::product(ir::pick(t.shape(), t.axes(axes))), t.element());
}

Tensor softmax(const Tensor& x, int64_t axis) {
  return TensorTerms::map(x, [&](formats::Term t) {
    return formats::softmax(t.widened(), {t.axis(axis)}).to(t.element());
  });
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  const TensorTerms terms(a);
  return terms.tensor(formats::matmul(terms[a], terms[b]));
}

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  if (operands.empty()) fail("einsum needs an operand");
  const TensorTerms terms(operands[0]);
  formats::Terms inputs;
  for (const Tensor& operand : operands) {
    if (inputs.emplace_back(terms[operand]).element() == inputs[0].element()) continue;
    fail("the operands of einsum must have one element type");
  }
  return terms.tensor(formats::einsum(equation, inputs));
}

Tensor convolution(const Tensor& x, const Tensor& w, const Sliding& sliding) {
  const TensorTerms terms(x);
  const ir::Window window{sliding.stride, sliding.low, sliding.high, {}, sliding.dilation};
  return terms.tensor(terms.builder->convolution(terms[x].value(), terms[w].value(), window,
                                                 sliding.groups, x.type().element));
}

}  // namespace ops
}  // namespace isoform
