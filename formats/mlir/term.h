#pragma once

#include <span>

#include "ir/builder.h"

namespace isoform::formats::mlir {

/// A value of a Builder with arithmetic operators, so that a formula reads as one. A number in a
/// formula is a splat with the type of the other operand.
class Term {
 public:
  using Op = ir::ScalarOp;

  Term(ir::Builder& builder, ir::Value value) : builder_(&builder), value_(value) {}

  ir::Value value() const { return value_; }
  ElementType element() const { return builder_->element(value_); }
  const ir::Ints& shape() const { return builder_->shape(value_); }

  /// Splats with this term's type.
  Term like(double number) const { return of(builder_->splat_like(value_, number)); }
  Term like_integer(int64_t number) const { return like(ir::Scalar::of_int(element(), number)); }
  Term like(ir::Scalar number) const { return of(builder_->splat(number, shape())); }

  Term to(ElementType type) const { return of(builder_->convert(value_, type)); }
  /// The same bits as another type.
  Term as(ElementType type) const {
    return type == element() ? *this : of(builder_->bitcast(value_, type));
  }

  Term apply(Op op) const { return of(builder_->apply(op, {value_})); }
  Term apply(Op op, Term y) const { return of(builder_->apply(op, {value_, y.value_})); }
  Term apply(Op op, double y) const { return apply(op, like(y)); }

  friend Term select(Term p, Term x, Term y) {
    return p.of(p.builder_->apply(Op::Select, {p.value_, x.value_, y.value_}));
  }
  friend Term select(Term p, double x, Term y) { return select(p, y.like(x), y); }
  friend Term select(Term p, Term x, double y) { return select(p, x, x.like(y)); }

  Term operator-() const { return apply(Op::Negate); }
  Term operator~() const { return apply(Op::Not); }

#define ISOFORM_TERM_OPERATOR(symbol, op)                                      \
  friend Term operator symbol(Term x, Term y) { return x.apply(Op::op, y); }   \
  friend Term operator symbol(Term x, double y) { return x.apply(Op::op, y); } \
  friend Term operator symbol(double x, Term y) { return y.like(x).apply(Op::op, y); }
  ISOFORM_TERM_OPERATOR(+, Add)
  ISOFORM_TERM_OPERATOR(-, Subtract)
  ISOFORM_TERM_OPERATOR(*, Multiply)
  ISOFORM_TERM_OPERATOR(/, Divide)
  ISOFORM_TERM_OPERATOR(%, Remainder)
  ISOFORM_TERM_OPERATOR(&, And)
  ISOFORM_TERM_OPERATOR(|, Or)
  ISOFORM_TERM_OPERATOR(^, Xor)
  ISOFORM_TERM_OPERATOR(<<, ShiftLeft)
  ISOFORM_TERM_OPERATOR(>>, ShiftRightLogical)
  ISOFORM_TERM_OPERATOR(==, Eq)
  ISOFORM_TERM_OPERATOR(!=, Ne)
  ISOFORM_TERM_OPERATOR(<, Lt)
  ISOFORM_TERM_OPERATOR(<=, Le)
  ISOFORM_TERM_OPERATOR(>, Gt)
  ISOFORM_TERM_OPERATOR(>=, Ge)
#undef ISOFORM_TERM_OPERATOR

 private:
  Term of(ir::Value value) const { return {*builder_, value}; }

  ir::Builder* builder_;
  ir::Value value_;
};

inline Term abs(Term x) { return x.apply(Term::Op::Abs); }
inline Term sqrt(Term x) { return x.apply(Term::Op::Sqrt); }
inline Term exp(Term x) { return x.apply(Term::Op::Exponential); }
inline Term log(Term x) { return x.apply(Term::Op::Log); }
inline Term log1p(Term x) { return x.apply(Term::Op::LogPlusOne); }

/// The bits of `x` as an integer of its width.
inline Term signed_bits(Term x) { return x.as(ir::integer_type(ir::bit_width(x.element()), true)); }
inline Term unsigned_bits(Term x) {
  return x.as(ir::integer_type(ir::bit_width(x.element()), false));
}

}  // namespace isoform::formats::mlir
