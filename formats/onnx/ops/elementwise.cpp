// Arithmetic, comparisons, conversions and activation functions.

#include <cfloat>
#include <cmath>
#include <numbers>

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

/// A function of several steps, which 16-bit floats go through in f32.
template <Term (*function)(const Call&, Term)>
Term formula(const Call& call) {
  return function(call, call.input(0).widened()).to(call.input(0).element());
}

Term softplus(Term x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
Term hard_sigmoid(Term x, double alpha, double beta) { return clamp(0, x * alpha + beta, 1); }
Term elu(Term x, double alpha) { return select(x < 0, expm1(x) * alpha, x); }

Term named_activation(const Call& call, Term x) {
  std::vector<double> alphas, betas;
  if (call.has("alpha")) alphas = {call.real("alpha", 0)};
  if (call.has("beta")) betas = {call.real("beta", 0)};
  return activation(call.node.op_type, alphas, betas)(x);
}

Term celu(const Call& call, Term x) {
  const double alpha = call.real("alpha", 1);
  return maximum(x, 0) + minimum(expm1(x / alpha) * alpha, 0);
}

Term selu(const Call& call, Term x) {
  return elu(x, call.real("alpha", 1.67326319f)) * call.real("gamma", 1.05070102f);
}

Term gelu(const Call& call, Term x) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Term s = call.choice("approximate", {"none", "tanh"}) == "none"
                     ? (x * (1 / sqrt2)).apply(ScalarOp::Erf)
                     : tanh((x + square(x) * x * 0.044715) * (sqrt2 * inv_sqrtpi));
  return x * 0.5 * (s + 1);
}

Term hard_swish(const Call&, Term x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Term mish(const Call&, Term x) { return x * tanh(softplus(x)); }
Term swish(const Call& call, Term x) { return x * logistic(x * call.real("alpha", 1)); }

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
  call.attribute("direction");
  const bool left = call.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? binary<ScalarOp::ShiftLeft>(call) : binary<ScalarOp::ShiftRightLogical>(call);
}

Term clip(const Call& call) {
  Term x = call.input(0);
  if (call.opset < 11) return clamp(call.real("min", -FLT_MAX), x, call.real("max", FLT_MAX));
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
  return x.sibling(call.builder.splat({ElementType::I1, 0}, x.shape()));
}

Terms dropout(const Call& call) {
  const Term x = call.input(0);
  if (call.has_input(2) && call.constant_scalar(2).to_int() != 0 &&
      (!call.has_input(1) || call.constant_scalar(1).to_float() != 0)) {
    fail("training mode is not supported");
  }
  const ElementType mask = call.opset < 10 ? x.element() : ElementType::I1;
  return {x, x.sibling(call.builder.splat(ir::Scalar::of_int(mask, 1), x.shape()))};
}

}  // namespace

std::function<Term(Term)> activation(std::string_view name, std::vector<double>& alphas,
                                     std::vector<double>& betas) {
  const auto next = [](std::vector<double>& values, float fallback) -> double {
    if (values.empty()) return fallback;
    const double value = values.front();
    values.erase(values.begin());
    return value;
  };
  if (name == "Sigmoid") return [](Term x) { return logistic(x); };
  if (name == "Tanh") return [](Term x) { return tanh(x); };
  if (name == "Relu") return [](Term x) { return maximum(x, 0); };
  if (name == "Softplus") return softplus;
  if (name == "Softsign") return [](Term x) { return x / (abs(x) + 1); };
  if (name == "Elu") return [a = next(alphas, 1)](Term x) { return elu(x, a); };
  if (name == "LeakyRelu") {
    return [a = next(alphas, 0.01f)](Term x) { return select(x < 0, x * a, x); };
  }
  if (name == "ThresholdedRelu") {
    return [a = next(alphas, 1)](Term x) { return select(x > a, x, 0); };
  }
  if (name == "HardSigmoid") {
    return
        [a = next(alphas, 0.2f), b = next(betas, 0.5f)](Term x) { return hard_sigmoid(x, a, b); };
  }
  if (name == "Affine") {
    return [a = next(alphas, 1), b = next(betas, 0)](Term x) { return x * a + b; };
  }
  if (name == "ScaledTanh") {
    return [a = next(alphas, 1), b = next(betas, 1)](Term x) { return tanh(x * b) * a; };
  }
  fail("activation '{}' is not supported", name);
}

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
      {"Celu", formula<celu>},
      {"Clip", clip},
      {"Cos", unary<Cosine>},
      {"Div", binary<Divide>},
      {"Dropout", dropout, {{2, "training_mode"}}},
      {"Elu", formula<named_activation>},
      {"Equal", binary<Eq>},
      {"Erf", error_function},
      {"Exp", unary<Exponential>},
      {"Floor", unary<Floor>},
      {"Gelu", formula<gelu>},
      {"Greater", binary<Gt>},
      {"GreaterOrEqual", binary<Ge>},
      {"HardSigmoid", formula<named_activation>},
      {"HardSwish", formula<hard_swish>},
      {"Identity", [](const Call& c) { return c.input(0); }},
      {"IsInf", is_infinite},
      {"IsNaN", [](const Call& c) { return is_nan(c.input(0)); }},
      {"LeakyRelu", formula<named_activation>},
      {"Less", binary<Lt>},
      {"LessOrEqual", binary<Le>},
      {"Log", unary<Log>},
      {"Max", variadic<Maximum>},
      {"Mean", [](const Call& c) { return variadic<Add>(c) / c.given.size(); }},
      {"Min", variadic<Minimum>},
      {"Mish", formula<mish>},
      {"Mod", modulo},
      {"Mul", binary<Multiply>},
      {"Neg", unary<Negate>},
      {"Not", unary<Not>},
      {"Or", binary<Or>},
      {"PRelu",
       [](const Call& c) { return select(c.input(0) < 0, binary<Multiply>(c), c.input(0)); }},
      {"Pow", power},
      {"Reciprocal", [](const Call& c) { return 1 / c.input(0); }},
      {"Relu", [](const Call& c) { return maximum(c.input(0), 0); }},
      {"Round", unary<RoundNearestEven>},
      {"Selu", formula<selu>},
      {"Sigmoid", unary<Logistic>},
      {"Sign", sign},
      {"Sin", unary<Sine>},
      {"Softplus", formula<named_activation>},
      {"Softsign", formula<named_activation>},
      {"Sqrt", unary<Sqrt>},
      {"Sub", binary<Subtract>},
      {"Sum", variadic<Add>},
      {"Swish", formula<swish>},
      {"Tan", unary<Tan>},
      {"Tanh", unary<Tanh>},
      {"Where", [](const Call& c) { return select(c.input(0), c.input(1), c.input(2)); }},
      {"Xor", binary<Xor>},
  };
}

}  // namespace isoform::formats::onnx
