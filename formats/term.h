#pragma once

// NumPy's notation over ir::Builder, so that an op's translation reads like its specification.

#include <initializer_list>
#include <optional>
#include <vector>

#include "ir/affine/open.h"
#include "ir/builder.h"

namespace isoform::formats {

using ir::Affine;
using ir::Affines;
using ir::Amounts;
using ir::Ints;
using ir::ScalarOp;

struct Operand;

/// A value of a program that is being built. Elementwise ops broadcast as NumPy's do.
class Term {
 public:
  Term(ir::Builder& builder, ir::Value value) : builder_(&builder), value_(value) {}

  ir::Builder& builder() const { return *builder_; }
  ir::Value value() const { return value_; }
  const ir::Type& type() const { return builder_->type(value_); }
  ElementType element() const { return type().element; }
  int rank() const { return type().rank(); }
  /// These count a negative axis from the end, and refuse one that is out of range.
  int64_t axis(int64_t axis) const;
  Ints axes(const Ints& axes) const;

  /// Sizes that may be open.
  Affine extent(int64_t axis) const { return type().extent(this->axis(axis)); }
  Affines extents() const { return type().extents(); }
  /// Of axes `begin` to `end` - 1.
  Affines extents(int64_t begin, int64_t end) const;
  /// At every size.
  bool is_empty() const { return type().count() == 0; }

  /// The same as numbers. An op that asks for an open one is compiled for each size.
  int64_t size(int64_t axis) const { return extent(axis).constant(); }
  const Ints& shape() const { return type().fixed_shape(); }
  Ints sizes(int64_t begin, int64_t end) const { return ir::to_ints(extents(begin, end)); }
  int64_t count() const { return ir::product(shape()); }

  /// Its elements, if it is a constant or a small splat.
  std::optional<ir::Tensor> literal() const;

  /// Other values of the same program.
  Term sibling(ir::Value value) const { return {*builder_, value}; }
  Term scalar(double value) const;
  /// A size as a scalar of this term's element type.
  Term number(const Affine& value) const;
  Term indices(const Amounts& values) const;
  Term iota(const Amounts& shape, int64_t axis) const;
  /// Splats with this term's shape. A plain number takes its element type too.
  Term like(ir::Scalar number) const;
  Term like(double number) const { return like(ir::Scalar::of_float(element(), number)); }
  Term like_integer(int64_t number) const { return like(ir::Scalar::of_int(element(), number)); }

  Term apply(ScalarOp op) const;
  Term apply(ScalarOp op, Operand y) const;
  Term to(ElementType type) const;
  /// The same bits as another type.
  Term as(ElementType type) const;
  /// In f32 if it is a 16-bit float, so that a formula of several steps rounds once.
  Term widened() const { return to(ir::accumulator_type(element())); }

  Term reshape(Amounts shape) const;
  /// With a further axis of size 1, which is then this one.
  Term unsqueeze(int64_t axis) const;
  /// An axis as two.
  Term split(int64_t axis, const Affine& outer, const Affine& inner) const;
  /// An axis and the next as one.
  Term merge(int64_t axis) const;
  Term flatten() const { return reshape({ir::product(extents())}); }
  Term transpose(Ints perm) const;
  Term move_axis(int64_t from, int64_t to) const;
  Term broadcast_to(Amounts shape) const;
  /// Axis k becomes axis dims[k] of `shape`.
  Term broadcast(Amounts shape, Ints dims) const;
  Term slice(int64_t axis, const Affine& start, const Affine& limit, int64_t stride = 1) const;
  /// One position of an axis, which goes away.
  Term at(int64_t axis, const Affine& position) const;
  Term reverse(Ints axes) const;
  Term pad(int64_t axis, const Affine& low, const Affine& high, Term fill) const;
  Term gather(Term indices, int64_t axis) const;
  /// The given positions of an axis: plain data movement where they are regular, else a gather.
  Term take(const Ints& positions, int64_t axis) const;

  Term reduce(Ints axes, ScalarOp combiner) const;
  Term reduce_all(ScalarOp combiner) const { return reduce(ir::range(0, rank()), combiner); }
  /// Undoes a reduction's loss of `axes`, by broadcasting to the shape of `original`.
  Term spread(const Term& original, const Ints& axes) const;

 private:
  ir::Builder* builder_;
  ir::Value value_;
};

using Terms = std::vector<Term>;

ir::Values values_of(const Terms& terms);
Terms terms_of(ir::Builder& builder, const ir::Values& values);

/// A Term, or a number that takes the element type of the Term beside it.
struct Operand {
  Operand(Term term) : term(term) {}
  Operand(double number) : number(number) {}

  std::optional<Term> term;
  double number = 0;
};

/// A position in [0, count), given one in [-count, count).
int64_t normalize_axis(int64_t axis, int64_t count);
Affines broadcast_shapes(const Amounts& a, const Amounts& b);

/// At least one operand must be a Term.
Term elementwise(ScalarOp op, std::initializer_list<Operand> operands);
Term concatenate(const Terms& parts, int64_t axis);
/// Along a new axis.
Term stack(const Terms& parts, int64_t axis);
/// See ir::kDot.
Term dot(Term a, Ints a_labels, Term b, Ints b_labels);
Term softmax(Term x, const Ints& axes);

inline Term operator+(Operand a, Operand b) { return elementwise(ScalarOp::Add, {a, b}); }
inline Term operator-(Operand a, Operand b) { return elementwise(ScalarOp::Subtract, {a, b}); }
inline Term operator*(Operand a, Operand b) { return elementwise(ScalarOp::Multiply, {a, b}); }
inline Term operator/(Operand a, Operand b) { return elementwise(ScalarOp::Divide, {a, b}); }
inline Term operator%(Operand a, Operand b) { return elementwise(ScalarOp::Remainder, {a, b}); }
inline Term operator&(Operand a, Operand b) { return elementwise(ScalarOp::And, {a, b}); }
inline Term operator|(Operand a, Operand b) { return elementwise(ScalarOp::Or, {a, b}); }
inline Term operator^(Operand a, Operand b) { return elementwise(ScalarOp::Xor, {a, b}); }
inline Term operator<<(Operand a, Operand b) { return elementwise(ScalarOp::ShiftLeft, {a, b}); }
inline Term operator>>(Operand a, Operand b) {
  return elementwise(ScalarOp::ShiftRightLogical, {a, b});
}
inline Term operator==(Operand a, Operand b) { return elementwise(ScalarOp::Eq, {a, b}); }
inline Term operator!=(Operand a, Operand b) { return elementwise(ScalarOp::Ne, {a, b}); }
inline Term operator<(Operand a, Operand b) { return elementwise(ScalarOp::Lt, {a, b}); }
inline Term operator<=(Operand a, Operand b) { return elementwise(ScalarOp::Le, {a, b}); }
inline Term operator>(Operand a, Operand b) { return elementwise(ScalarOp::Gt, {a, b}); }
inline Term operator>=(Operand a, Operand b) { return elementwise(ScalarOp::Ge, {a, b}); }
inline Term operator~(Term x) { return x.apply(ScalarOp::Not); }
inline Term operator-(Term x) { return x.apply(ScalarOp::Negate); }

inline Term select(Term p, Operand a, Operand b) {
  return elementwise(ScalarOp::Select, {p, a, b});
}
inline Term maximum(Operand a, Operand b) { return elementwise(ScalarOp::Maximum, {a, b}); }
inline Term minimum(Operand a, Operand b) { return elementwise(ScalarOp::Minimum, {a, b}); }
inline Term clamp(Operand low, Term x, Operand high) { return minimum(maximum(x, low), high); }
inline Term abs(Term x) { return ir::is_unsigned(x.element()) ? x : x.apply(ScalarOp::Abs); }
inline Term square(Term x) { return x * x; }
inline Term sqrt(Term x) { return x.apply(ScalarOp::Sqrt); }
inline Term exp(Term x) { return x.apply(ScalarOp::Exponential); }
inline Term expm1(Term x) { return x.apply(ScalarOp::ExponentialMinusOne); }
inline Term log(Term x) { return x.apply(ScalarOp::Log); }
inline Term log1p(Term x) { return x.apply(ScalarOp::LogPlusOne); }
inline Term tanh(Term x) { return x.apply(ScalarOp::Tanh); }
inline Term logistic(Term x) { return x.apply(ScalarOp::Logistic); }
inline Term floor(Term x) { return x.apply(ScalarOp::Floor); }
inline Term round_even(Term x) { return x.apply(ScalarOp::RoundNearestEven); }
inline Term is_nan(Term x) { return x != x; }

/// Functions that frameworks have and isoform spells with several ops. Widen 16-bit floats first.
Term asin(Term x);
Term acos(Term x);
Term atan(Term x);

/// The bits of `x` as an integer of its width.
Term signed_bits(Term x);
Term unsigned_bits(Term x);

}  // namespace isoform::formats
