// Arithmetic, comparisons and conversions.

#include <cfloat>

#include "formats/formulas.h"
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
      return result->broadcast_to(broadcast_shapes(x.extents(), y.extents()));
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
  const Term floored = select((rest < 0) != (divisor < 0), rest + divisor, rest);
  const Term zero = select(divisor < 0, rest.scalar(-0.0), 0);  // It too has the divisor's sign.
  return select(rest == 0, zero, floored);
}

Term bit_shift(const Call& call) {
  call.require("direction");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  if (left) return binary<ScalarOp::ShiftLeft>(call);
  return ir::is_signed(call.input(0).element()) ? binary<ScalarOp::ShiftRightArithmetic>(call)
                                                : binary<ScalarOp::ShiftRightLogical>(call);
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

Item cast_to(const Call& call, const NarrowType& type) {
  return {converted(type, call.input(0), call.flag("saturate", true)), &type};
}

Items cast(const Call& call) {
  const NarrowType* narrow = narrow_type(call.integer("to"));
  return {narrow ? cast_to(call, *narrow) : call.input(0).to(element_type(call.integer("to")))};
}

Items cast_like(const Call& call) {
  const NarrowType* narrow = call.item(1).narrow;
  return {narrow ? cast_to(call, *narrow) : call.input(0).to(call.input(1).element())};
}

Term bit_cast(const Call& call) {
  const Term x = call.input(0);
  const ElementType to = element_type(call.integer("to"));
  if (call.item(0).narrow || ir::byte_size(to) != ir::byte_size(x.element()))
    fail("the bits of {} cannot be read as {}",
         call.item(0).narrow ? call.item(0).narrow->name : ir::name(x.element()), ir::name(to));
  return x.element() == ElementType::I1 || to == ElementType::I1 ? x.to(to) : x.as(to);
}

Term hyperbolic(const Call& call) {
  std::string name = call.node.op_type;
  name[0] = static_cast<char>(name[0] - 'A' + 'a');
  return special_function(name)(call.input(0));
}

}  // namespace

OpTable elementwise_ops() {
  using enum ScalarOp;
  return {
      {"Abs", {1}, [](const Call& c) { return abs(c.input(0)); }},
      {"Acos",
       {1},
       [](const Call& c) { return acos(c.input(0).widened()).to(c.input(0).element()); }},
      {"Acosh", {1}, hyperbolic},
      {"Add", {2}, binary<Add>},
      {"And", {2}, binary<And>},
      {"Asin",
       {1},
       [](const Call& c) { return asin(c.input(0).widened()).to(c.input(0).element()); }},
      {"Asinh", {1}, hyperbolic},
      {"Atan", {1}, [](const Call& c) { return atan(c.input(0)); }},
      {"Atanh", {1}, hyperbolic},
      {"BitCast", {1, "to"}, bit_cast},
      {"BitShift", {2, "direction"}, bit_shift},
      {"BitwiseAnd", {2}, binary<And>},
      {"BitwiseNot", {1}, unary<Not>},
      {"BitwiseOr", {2}, binary<Or>},
      {"BitwiseXor", {2}, binary<Xor>},
      {"Cast", {1, "round_mode saturate to"}, cast},
      {"CastLike", {2, "round_mode saturate"}, cast_like},
      {"Ceil", {1}, unary<Ceil>},
      {"Clip", {3, "max min"}, clip},
      {"Cos", {1}, unary<Cosine>},
      {"Cosh", {1}, hyperbolic},
      {"Div", {2}, binary<Divide>},
      {"Equal", {2}, binary<Eq>},
      {"Erf", {1}, error_function},
      {"Exp", {1}, unary<Exponential>},
      {"Floor", {1}, unary<Floor>},
      {"Greater", {2}, binary<Gt>},
      {"GreaterOrEqual", {2}, binary<Ge>},
      {"Identity", {1}, [](const Call& c) { return Items{c.item(0)}; }},
      {"IsInf", {1, "detect_negative detect_positive"}, is_infinite},
      {"IsNaN", {1}, [](const Call& c) { return is_nan(c.input(0)); }},
      {"Less", {2}, binary<Lt>},
      {"LessOrEqual", {2}, binary<Le>},
      {"Log", {1}, unary<Log>},
      {"Max", {kAnyNumber}, variadic<Maximum>},
      {"Mean", {kAnyNumber}, mean_of_inputs},
      {"Min", {kAnyNumber}, variadic<Minimum>},
      {"Mod", {2, "fmod"}, modulo},
      {"Mul", {2}, binary<Multiply>},
      {"Neg", {1}, unary<Negate>},
      {"Not", {1}, unary<Not>},
      {"Or", {2}, binary<Or>},
      {"Pow", {2}, power},
      {"Reciprocal", {1}, [](const Call& c) { return 1 / c.input(0); }},
      {"Round", {1}, unary<RoundNearestEven>},
      {"Sign", {1}, sign},
      {"Sin", {1}, unary<Sine>},
      {"Sinh", {1}, hyperbolic},
      {"Sqrt", {1}, unary<Sqrt>},
      {"Sub", {2}, binary<Subtract>},
      {"Sum", {kAnyNumber}, sum_of_inputs},
      {"Tan", {1}, unary<Tan>},
      {"Where", {3}, [](const Call& c) { return select(c.input(0), c.input(1), c.input(2)); }},
      {"Xor", {2}, binary<Xor>},
  };
}

}  // namespace isoform::formats::onnx
