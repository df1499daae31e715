#pragma once

// NumPy's notation over ir::Builder, so that an op's translation reads like its specification.

#include <optional>
#include <vector>

#include "ir/builder.h"

namespace isoform::formats::onnx {

using ir::Ints;
using ir::ScalarOp;

/// A value of a program that is being built.
class Term {
 public:
  Term(ir::Builder& builder, ir::Value value) : builder_(&builder), value_(value) {}

  ir::Builder& builder() const { return *builder_; }
  ir::Value value() const { return value_; }
  const ir::Type& type() const { return builder_->type(value_); }
  const Ints& shape() const { return type().shape; }
  ElementType element() const { return type().element; }
  int rank() const { return type().rank(); }
  int64_t count() const { return type().count(); }
  /// These three count a negative axis from the end, and refuse one that is out of range.
  int64_t axis(int64_t axis) const;
  Ints axes(const Ints& axes) const;
  int64_t size(int64_t axis) const { return shape()[this->axis(axis)]; }
  /// The sizes of axes `begin` to `end` - 1.
  Ints sizes(int64_t begin, int64_t end) const;
  /// Its elements, if it is a constant or a small splat.
  std::optional<ir::Tensor> literal() const;

  /// Other values of the same program.
  Term sibling(ir::Value value) const { return {*builder_, value}; }
  Term scalar(double value) const;
  Term indices(const Ints& values) const;
  Term iota(Ints shape, int64_t axis) const;

  Term to(ElementType type) const;
  /// In f32 if it is a 16-bit float, so that a formula of several steps rounds once.
  Term widened() const { return to(ir::accumulator_type(element())); }

  Term reshape(Ints shape) const;
  Term flatten() const { return reshape({count()}); }
  Term transpose(Ints perm) const;
  Term move_axis(int64_t from, int64_t to) const;
  Term broadcast_to(Ints shape) const;
  /// Axis k becomes axis dims[k] of `shape`.
  Term broadcast(Ints shape, Ints dims) const;
  Term slice(int64_t axis, int64_t start, int64_t limit, int64_t stride = 1) const;
  /// One position of an axis, which goes away.
  Term at(int64_t axis, int64_t position) const;
  Term reverse(Ints axes) const;
  Term pad(int64_t axis, int64_t low, int64_t high, Term fill) const;
  Term gather(Term indices, int64_t axis) const;
  /// The given positions of an axis: plain data movement where they are regular, else a gather.
  Term take(const Ints& positions, int64_t axis) const;

  Term reduce(Ints axes, ScalarOp combiner) const;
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
Ints broadcast_shapes(const Ints& a, const Ints& b);
/// Refuses a table of positions or weights that would take too long to work out while importing.
void check_table_size(int64_t entries);

/// Broadcasts the operands against each other.
Term apply(ScalarOp op, const std::vector<Operand>& operands);
Term concatenate(const Terms& parts, int64_t axis);
/// See ir::kDot.
Term dot(Term a, Ints a_labels, Term b, Ints b_labels);
Term softmax(Term x, const Ints& axes);

inline Term operator+(Operand a, Operand b) { return apply(ScalarOp::Add, {a, b}); }
inline Term operator-(Operand a, Operand b) { return apply(ScalarOp::Subtract, {a, b}); }
inline Term operator*(Operand a, Operand b) { return apply(ScalarOp::Multiply, {a, b}); }
inline Term operator/(Operand a, Operand b) { return apply(ScalarOp::Divide, {a, b}); }
inline Term operator%(Operand a, Operand b) { return apply(ScalarOp::Remainder, {a, b}); }
inline Term operator<(Operand a, Operand b) { return apply(ScalarOp::Lt, {a, b}); }
inline Term operator>(Operand a, Operand b) { return apply(ScalarOp::Gt, {a, b}); }
inline Term operator<=(Operand a, Operand b) { return apply(ScalarOp::Le, {a, b}); }
inline Term operator>=(Operand a, Operand b) { return apply(ScalarOp::Ge, {a, b}); }
inline Term operator&(Term a, Term b) { return apply(ScalarOp::And, {a, b}); }
inline Term operator|(Term a, Term b) { return apply(ScalarOp::Or, {a, b}); }
inline Term operator~(Term x) { return apply(ScalarOp::Not, {x}); }
inline Term operator-(Term x) { return apply(ScalarOp::Negate, {x}); }
inline Term equal(Operand a, Operand b) { return apply(ScalarOp::Eq, {a, b}); }
inline Term unequal(Operand a, Operand b) { return apply(ScalarOp::Ne, {a, b}); }
inline Term maximum(Operand a, Operand b) { return apply(ScalarOp::Maximum, {a, b}); }
inline Term minimum(Operand a, Operand b) { return apply(ScalarOp::Minimum, {a, b}); }
inline Term clamp(Operand low, Term x, Operand high) { return minimum(maximum(x, low), high); }
inline Term select(Term p, Operand a, Operand b) { return apply(ScalarOp::Select, {p, a, b}); }
inline Term abs(Term x) { return ir::is_unsigned(x.element()) ? x : apply(ScalarOp::Abs, {x}); }
inline Term square(Term x) { return x * x; }
inline Term square_root(Term x) { return apply(ScalarOp::Sqrt, {x}); }
inline Term exp(Term x) { return apply(ScalarOp::Exponential, {x}); }
inline Term log(Term x) { return apply(ScalarOp::Log, {x}); }
inline Term tanh(Term x) { return apply(ScalarOp::Tanh, {x}); }
inline Term logistic(Term x) { return apply(ScalarOp::Logistic, {x}); }
inline Term is_nan(Term x) { return unequal(x, x); }

/// Builds the closed body of a loop or a branch out of values of the program around it.
class ClosedBody {
 public:
  /// Nodes of `outer` from `first_inside` on belong to the body, and so are copied into it.
  ClosedBody(ir::Builder& outer, ir::Value first_inside);

  ir::Builder& builder() { return inner_; }
  /// The body's own form of an outer value. Constants are copied, so that they stay constants.
  Term bring(Term outer);
  /// What became an argument of the body, in order: as an outer value, and as the argument.
  const ir::Values& captured() const { return captured_; }
  const ir::Values& captures() const { return captures_; }

 private:
  ir::Builder& outer_;
  ir::Builder inner_;
  std::vector<bool> copied_;
  std::unordered_map<ir::Value, ir::Value> brought_;
  ir::Values captured_, captures_;
};

}  // namespace isoform::formats::onnx
