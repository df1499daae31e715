// Arithmetic, comparisons and conversions.

#include <cfloat>

#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

template <ScalarOp op>
Term unary(const Call& call) {
  return call.input(0).apply(op);
}

template <ScalarOp op>
Term binary(const Call& call) {
  return call.input(0).apply(op, call.input(1));
}

template <ScalarOp op>
Term variadic(const Call& call) {
  const Terms inputs = call.inputs();
  Term result = inputs[0];
  for (size_t k = 1; k < inputs.size(); ++k) result = result.apply(op, inputs[k]);
  return result;
}

/// Of all the inputs. 16-bit floats are added in f32, where a partial sum does not overflow.
Term wide_total(const Call& call) {
  call.check_same_element_type();
  const Terms inputs = call.inputs();
  Term total = inputs[0].widened();
  for (size_t k = 1; k < inputs.size(); ++k) total = total + inputs[k].widened();
  return total;
}

Term sum_of_inputs(const Call& call) { return wide_total(call).to(call.input(0).element()); }

Term mean_of_inputs(const Call& call) {
  return (wide_total(call) / call.given.size()).to(call.input(0).element());
}

Term error_function(const Call& call) {
  const Term x = call.input(0);
  if (ir::is_float(x.element())) return x.apply(ScalarOp::Erf);
  return x.to(ElementType::F64).apply(ScalarOp::Erf).to(x.element());
}

Term sign(const Call& call) {
  const Term x = call.input(0);
  return ir::is_unsigned(x.element()) ? minimum(x, 1) : x.apply(ScalarOp::Sign);
}

/// x to a constant power, where plain arithmetic is as accurate as the power function.
std::optional<Term> constant_power(Term x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return square(x);
  if (exponent == 3 || exponent == 4) {
    if (x.element() == ElementType::F64) return std::nullopt;
    // The square of a narrower float is exact in f64.
    const Term wide = ir::is_float(x.element()) ? x.to(ElementType::F64) : x;
    return (square(wide) * (exponent == 3 ? wide : square(wide))).to(x.element());
  }
  if (!ir::is_float(x.element())) return std::nullopt;
  if (exponent == -1) return 1 / x;
  if (exponent == 0.5) return select(x == -kInfinity, kInfinity, abs(sqrt(x)));
  return std::nullopt;
}

Term power(const Call& call) {
  const Term x = call.input(0), y = call.input(1);
  if (const auto exponent = y.literal(); exponent && exponent->is_splat()) {
    if (const auto result = constant_power(x, exponent->at(0).to_float())) {
      return result->broadcast_to(broadcast_shapes(x.shape(), y.shape()));
    }
  }
  ElementType common = x.element();
  if (y.element() != common) {
    common =
        ir::is_float(common) || ir::is_float(y.element()) ? ElementType::F64 : ElementType::I64;
  }
  return x.to(common).apply(ScalarOp::Power, y.to(common)).to(x.element());
}

Term modulo(const Call& call) {
  const Term divisor = call.input(1), rest = call.input(0) % divisor;
  if (call.flag("fmod") || ir::is_unsigned(rest.element())) return rest;
  return select((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest);
}

Term bit_shift(const Call& call) {
  call.require("direction");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? binary<ScalarOp::ShiftLeft>(call) : binary<ScalarOp::ShiftRightLogical>(call);
}

Term clip(const Call& call) {
  Term x = call.input(0);
  if (call.opset() < 11 || call.has("min") || call.has("max")) {
    x = clamp(call.real("min", -FLT_MAX), x, call.real("max", FLT_MAX));
  }
  if (call.has_input(1)) x = maximum(x, call.input(1).reshape({}));
  if (call.has_input(2)) x = minimum(x, call.input(2).reshape({}));
  return x;
}

Term is_infinite(const Call& call) {
  const Term x = call.input(0);
  const bool negative = call.flag("detect_negative", true);
  const bool positive = call.flag("detect_positive", true);
  if (negative && positive) return abs(x) == kInfinity;
  if (negative || positive) return x == (positive ? kInfinity : -kInfinity);
  return x.like(ir::Scalar::of_int(ElementType::I1, 0));
}

Terms dropout(const Call& call) {
  const Term x = call.input(0);
  if (call.has_input(2) && call.constant_scalar(2).to_int() != 0 &&
      (!call.has_input(1) || call.constant_scalar(1).to_float() != 0)) {
    fail("training mode is not supported");
  }
  const ElementType mask = call.opset() < 10 ? x.element() : ElementType::I1;
  return {x, x.like(ir::Scalar::of_int(mask, 1))};
}

}  // namespace

OpTable elementwise_ops() {
  using enum ScalarOp;
  return {
      {"Abs", [](const Call& c) { return abs(c.input(0)); }},
      {"Acos", [](const Call& c) { return acos(c.input(0).widened()).to(c.input(0).element()); }},
      {"Add", binary<Add>},
      {"And", binary<And>},
      {"Asin", [](const Call& c) { return asin(c.input(0).widened()).to(c.input(0).element()); }},
      {"Atan", [](const Call& c) { return atan(c.input(0)); }},
      {"BitShift", bit_shift},
      {"BitwiseAnd", binary<And>},
      {"BitwiseNot", unary<Not>},
      {"BitwiseOr", binary<Or>},
      {"BitwiseXor", binary<Xor>},
      {"Cast", [](const Call& c) { return c.input(0).to(element_type(c.integer("to"))); }},
      {"CastLike", [](const Call& c) { return c.input(0).to(c.input(1).element()); }, {}, 1},
      {"Ceil", unary<Ceil>},
      {"Clip", clip},
      {"Cos", unary<Cosine>},
      {"Div", binary<Divide>},
      {"Dropout", dropout, {{2, "training_mode"}}},
      {"Equal", binary<Eq>},
      {"Erf", error_function},
      {"Exp", unary<Exponential>},
      {"Floor", unary<Floor>},
      {"Greater", binary<Gt>},
      {"GreaterOrEqual", binary<Ge>},
      {"Identity", [](const Call& c) { return c.input(0); }},
      {"IsInf", is_infinite},
      {"IsNaN", [](const Call& c) { return is_nan(c.input(0)); }},
      {"Less", binary<Lt>},
      {"LessOrEqual", binary<Le>},
      {"Log", unary<Log>},
      {"Max", variadic<Maximum>},
      {"Mean", mean_of_inputs},
      {"Min", variadic<Minimum>},
      {"Mod", modulo},
      {"Mul", binary<Multiply>},
      {"Neg", unary<Negate>},
      {"Not", unary<Not>},
      {"Or", binary<Or>},
      {"Pow", power},
      {"Reciprocal", [](const Call& c) { return 1 / c.input(0); }},
      {"Round", unary<RoundNearestEven>},
      {"Sign", sign},
      {"Sin", unary<Sine>},
      {"Sqrt", unary<Sqrt>},
      {"Sub", binary<Subtract>},
      {"Sum", sum_of_inputs},
      {"Tan", unary<Tan>},
      {"Where", [](const Call& c) { return select(c.input(0), c.input(1), c.input(2)); }},
      {"Xor", binary<Xor>},
  };
}

}  // namespace isoform::formats::onnx
