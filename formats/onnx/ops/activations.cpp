#include "formats/onnx/ops/activations.h"

#include "formats/onnx/call.h"
#include "support/error.h"

namespace isoform::formats::onnx {
namespace {

/// A function of several steps, which 16-bit floats go through in f32.
template <Term (*function)(const Call&, Term)>
Term formula(const Call& call) {
  return function(call, call.input(0).widened()).to(call.input(0).element());
}

Term softplus(Term x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
Term hard_sigmoid(Term x, double alpha, double beta) { return clamp(0, x * alpha + beta, 1); }
Term elu(Term x, double alpha) { return select(x < 0, expm1(x) * alpha, x); }

Term named_activation(const Call& call, Term x) {
  ActivationParameters parameters{call.reals("alpha"), call.reals("beta")};
  return activation(call.node.op_type, parameters)(x);
}

Term celu(const Call& call, Term x) {
  const double alpha = call.real("alpha", 1);
  return maximum(x, 0) + minimum(expm1(x / alpha) * alpha, 0);
}

Term selu(const Call& call, Term x) {
  return elu(x, call.real("alpha", 1.67326319f)) * call.real("gamma", 1.05070102f);
}

Term chosen_gelu(const Call& call, Term x) {
  return gelu(x, call.choice("approximate", {"none", "tanh"}) == "tanh");
}

Term shrink(const Call& call) {
  const Term x = call.input(0);
  const Term real = ir::is_float(x.element()) ? x.widened() : x.to(ElementType::F64);
  const double bias = call.real("bias", 0), limit = call.real("lambd", 0.5f);
  return select(real < -limit, real + bias, select(real > limit, real - bias, 0)).to(x.element());
}

Term hard_swish(const Call&, Term x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
Term mish(const Call&, Term x) { return x * tanh(softplus(x)); }
Term swish(const Call& call, Term x) { return x * logistic(x * call.real("alpha", 1)); }

Term parametric_relu(const Call& call) {
  const Term x = call.input(0);
  return select(x < 0, x * call.input(1), x);
}

}  // namespace

Activation activation(std::string_view name, ActivationParameters& parameters) {
  auto& [alphas, betas] = parameters;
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

OpTable activation_ops() {
  return {
      {"Celu", {1, "alpha"}, formula<celu>},
      {"Elu", {1, "alpha"}, formula<named_activation>},
      {"Gelu", {1, "approximate"}, formula<chosen_gelu>},
      {"HardSigmoid", {1, "alpha beta"}, formula<named_activation>},
      {"HardSwish", {1}, formula<hard_swish>},
      {"LeakyRelu", {1, "alpha"}, formula<named_activation>},
      {"Mish", {1}, formula<mish>},
      {"PRelu", {2}, parametric_relu},
      {"Relu", {1}, [](const Call& c) { return maximum(c.input(0), 0); }},
      {"Selu", {1, "alpha gamma"}, formula<selu>},
      {"Shrink", {1, "bias lambd"}, shrink},
      {"Sigmoid", {1}, [](const Call& c) { return logistic(c.input(0)); }},
      {"Softplus", {1}, formula<named_activation>},
      {"Softsign", {1}, formula<named_activation>},
      {"Swish", {1, "alpha"}, formula<swish>},
      {"Tanh", {1}, [](const Call& c) { return tanh(c.input(0)); }},
      {"ThresholdedRelu", {1, "alpha"}, formula<named_activation>},
  };
}

}  // namespace isoform::formats::onnx
